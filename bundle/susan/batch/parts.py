"""Let several processes, on any machines, each work on a part of the cases of one output folder."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from susan.errors import UsageError
from susan.io.atomic import STATE_FOLDER, gate_lock, held_locks, locked


@dataclass(frozen=True)
class Part:
    """A process works on every `count`th case, beginning with case `number`, counted from 1."""

    number: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: object) -> "Part":
        """Return the part that K/N stands for, or all the cases where there is no text."""
        found = re.fullmatch(r"(\d+)/(\d+)", str(text or "1/1"))
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise UsageError(f"--part takes K/N, with K from 1 to N, as in 3/10; got {str(text)!r}")
        return cls(int(found[1]), int(found[2]))

    def divide(self, index: int, count: int) -> "Part":
        """Divide this part into `count` parts, and return the one at `index`, counted from 0."""
        return Part(self.number + index * self.count, self.count * count)

    def takes(self, position: int) -> bool:
        """Say whether the case at `position`, counted from 0, belongs to this part."""
        return position % self.count == self.number - 1


class FolderLease:
    """Holds a folder for one part. The other parts of as many may hold it too, and nothing else may."""

    def __init__(self, folder: Path, part: Part) -> None:
        self.folder = folder
        self._kind = f"-of-{part.count}"
        self._name = f"lock-{part.number}{self._kind}" if part.count > 1 else "lock"

    @contextmanager
    def held(self) -> Iterator[None]:
        with locked(self.folder, self._name, self._kind) as self._lock:
            yield

    def alone(self) -> FileLock:
        """Return a lock within which no other part starts or ends."""
        return gate_lock(self.folder)

    def end(self) -> bool:
        """Release the folder, and say whether this was the last part at work. Call it within `alone`."""
        self._lock.release()
        return not held_locks(self.folder / STATE_FOLDER)
