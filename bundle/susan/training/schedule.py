"""How far a run has come, by steps or by the clock."""

import math
import time

from susan.errors import UsageError

WARM_UP_STEPS = 30
LEAST_RATE = 0.01


class Schedule:
    """Ends a run at the first of its limits, and sets its learning rate. The clock starts when this is made.

    Args:
        max_steps: A limit on the steps, or None.
        max_minutes: A limit on the time, which is counted across resumes, or None.
        default_steps: The length of a run that has no limit.
        decay: The last share of the run, over which the learning rate falls to near zero. 0 keeps the rate fixed.
        reserve_seconds: The part of `max_minutes` that is kept for starting Python and for what follows the last step.
            It shrinks in runs of under 7.5 minutes.

    Raises:
        UsageError: A limit is not a number above zero.
    """

    def __init__(
        self,
        max_steps: int | None,
        max_minutes: float | None,
        default_steps: int,
        decay: float,
        reserve_seconds: float = 45,
    ) -> None:
        if max_steps is not None and (type(max_steps) is not int or max_steps < 1):
            raise UsageError(f"--max_steps is a whole number from 1; got {max_steps!r}")
        if max_minutes is not None and not (type(max_minutes) in (int, float) and 0 < max_minutes < math.inf):
            raise UsageError(f"--max_minutes is a number above zero; got {max_minutes!r}")
        self.max_steps = max_steps
        self.steps: float = max_steps or math.inf
        self.seconds = max_minutes * 60 - reserve_seconds * min(1, max_minutes / 7.5) if max_minutes else math.inf
        self.default_steps = default_steps
        self.decay = decay
        self.restart_clock()

    def restart_clock(self) -> None:
        """Leave the time so far out of the count."""
        self._zero = time.monotonic()

    @property
    def elapsed(self) -> float:
        """The seconds that the run has taken, with those before a resume."""
        return time.monotonic() - self._zero

    def start(self, epoch_steps: int, earlier_seconds: float) -> None:
        """Take in the limit that a number of epochs sets, or 0 for none, and the time spent before a resume."""
        self.limit_steps(epoch_steps)
        self._zero -= earlier_seconds

    def limit_steps(self, epoch_steps: int) -> None:
        """Take in the limit that a number of epochs sets, or 0 for none."""
        self.steps = min(self.max_steps or math.inf, epoch_steps or math.inf)
        if self.steps == self.seconds == math.inf:
            self.steps = self.default_steps

    def progress(self, step: int) -> float:
        """Return how far the run is after `step` steps, from 0 to 1."""
        return min(1.0, max(step / self.steps, self.elapsed / self.seconds))

    def rate(self, step: int, progress: float) -> float:
        """Return the factor on every learning rate."""
        if not self.decay:
            return 1.0
        return min(1.0, (step + 1) / WARM_UP_STEPS) * min(1.0, (1 - progress) / self.decay + LEAST_RATE)
