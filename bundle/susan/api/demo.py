"""susan demo"""

import logging
from pathlib import Path

from susan.api.segment import segment
from susan.api.train import train
from susan.io.outcome import Outcome

logger = logging.getLogger(__name__)


def demo(output: Path | str, *, max_steps: int = 1000, device: str | None = None) -> Outcome:
    """Train, segment and evaluate on simulated knees, in a few minutes.

    Args:
        output: The folder for the simulated scans, the run, the masks and the report.
        max_steps: Of the training, which also ends after 7 minutes.
        device: cpu, cuda or cuda:N. The default is CUDA where present.
    """
    from susan.engines.scoring import pair_masks, score_pairs
    from susan.transforms.simulation.phantom import write_cohort

    output = Path(output)
    data, run = output / "simulated", output / "run"
    logger.info("Simulating knees: 12 with labels, 12 without in another contrast, and 4 more of those to test on.")
    write_cohort(data / "source", "source", range(12))
    write_cohort(data / "target", "target", range(100, 112), labelled=False)
    write_cohort(data / "test", "target", range(200, 204))
    logger.info("%s", train(data / "source", data / "target", run, max_steps=max_steps, max_minutes=7, device=device))
    masks = segment(data / "test" / "images", output, model=run, device=device)
    scores = score_pairs(pair_masks(output, data / "test" / "labels", exclude=data), output)
    summary = f"Simulated knees, so no measure of accuracy on real ones.\nMasks: {masks.summary}\n{scores.summary}"
    return Outcome(summary, masks.report, max(masks.exit_code, scores.exit_code), scores.rows)
