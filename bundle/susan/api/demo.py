"""susan demo"""

import logging
from pathlib import Path
from statistics import fmean

from susan.api.adapt import adapt
from susan.api.segment import segment
from susan.io.outcome import Outcome

SEEDS = range(900, 903)
logger = logging.getLogger(__name__)


def demo(output: Path | str, *, max_steps: int = 200, device: str | None = None) -> Outcome:
    """Segment simulated knees, adapt to them briefly, and show Dice before and after.

    Args:
        output: The folder for the simulated scans, the run, the masks and the report.
        max_steps: Of the adapting, which also ends after 6 minutes.
        device: cpu, cuda or cuda:N. The default is CUDA where present.
    """
    from susan.evaluation.scoring import pair_masks, score_pairs
    from susan.knee.shape.template import NAMES
    from susan.knee.simulation.scans import Protocol, write_cohort
    from susan.runtime.installation import shipped

    output = Path(output)
    data = output / "simulated"
    run = output / "run"
    before = output / "simulated" / "before"
    logger.info("Simulating %d knees in a noisy, fat-suppressed sequence.", len(SEEDS))
    write_cohort(data, shipped("shape.npz"), Protocol("pd-fs", noise=(0.25, 0.3), sequence=1), SEEDS)
    logger.info("Shipped model: %s", segment(data / "images", before, device=device).summary)
    logger.info("%s", adapt(data / "images", run, max_steps=max_steps, max_minutes=6, device=device))
    masks = segment(data / "images", output, model=run, device=device)
    scores = [score_pairs(pair_masks(before, data / "labels"), before)]
    scores.append(score_pairs(pair_masks(output, data / "labels", exclude=data), output))
    lines = [f"Dice on {len(SEEDS)} simulated knees, which is no measure of accuracy on real ones:"]
    lines += [f"{'':18} before  after"]
    for label, name in enumerate(NAMES[:4], 1):
        old, new = (fmean([row["dice"] for row in one.rows if row["label"] == label]) for one in scores)
        lines.append(f"{name:18} {old:6.3f} {new:6.3f}")
    lines.append(f"Masks: {masks.summary}")
    return Outcome("\n".join(lines), masks.report, max(masks.exit_code, scores[1].exit_code), scores[1].rows)
