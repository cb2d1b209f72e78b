"""susan demo"""

import logging
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

from susan.api.adapt import adapt as adapt_model
from susan.api.segment import segment
from susan.io.outcome import Outcome

SEEDS = range(900, 903)
ADAPTING_STEPS = 200
ADAPTING_MINUTES = 6
logger = logging.getLogger(__name__)


def demo(
    output: Path | str, *, adapt: bool = False, max_steps: int | None = None, device: str | None = None
) -> Outcome:
    """Segment and measure three simulated knees, and name the report.

    Args:
        output: The folder for the simulated scans, the masks, the measurements and the report.
        adapt: Also adapt the model to these scans, for up to 6 minutes, and show Dice before and after.
        max_steps: How many steps to adapt for. The default is 200, and giving a number implies --adapt.
        device: cpu, cuda or cuda:N. The default is CUDA where present.

    Returns:
        The outcome, whose rows hold the scores of the masks against the simulated truth.

    Raises:
        UsageError: The output holds results that would be lost, or an option is out of range.
    """
    from susan.evaluation.scoring import pair_masks, score_pairs

    output = Path(output)
    simulated = output / "simulated"
    images = simulated / "images"
    truth = simulated / "labels"
    logger.info("Simulating %d knees in a fat-suppressed sequence.", len(SEEDS))
    _simulate(simulated)
    model = None
    scores = {}
    if adapt or max_steps is not None:
        before = simulated / "before"
        logger.info("Shipped model: %s", segment(images, before, device=device).summary)
        scores["before"] = score_pairs(pair_masks(before, truth), before)
        model = output / "run"
        steps = ADAPTING_STEPS if max_steps is None else max_steps
        logger.info("%s", adapt_model(images, model, max_steps=steps, max_minutes=ADAPTING_MINUTES, device=device))
    logger.info("Segmenting and measuring them.")
    masks = segment(images, output, model=model, device=device)
    final = score_pairs(pair_masks(output, truth, exclude=simulated), output)
    scores["after" if model else "Dice"] = final
    lines = [*_tabulate_dice(scores), f"Masks: {masks.summary}. Measurements: {output / 'measures.html'}"]
    return Outcome("\n".join(lines), masks.report, max(masks.exit_code, final.exit_code), final.rows)


def _simulate(folder: Path) -> None:
    """Write the scans to folder/images, and their true masks to folder/labels."""
    from susan.knee.simulation.fine_scans import scan_finely
    from susan.knee.simulation.scans import Protocol, draw_knee, write_scan
    from susan.runtime.installation import shipped

    protocol = Protocol("pd-fs", field_mm=130, sequence=1)
    for seed in SEEDS:
        knee = draw_knee(shipped("shape.npz"), seed, protocol.plane, [], layers=True)
        scan = scan_finely(knee, protocol, seed)
        write_scan(folder, f"knee{seed}", scan.image, scan.codes)


def _tabulate_dice(scores: Mapping[str, Outcome]) -> list[str]:
    """Return the lines of a table of mean Dice, with a column for each set of scores."""
    from susan.io.labels import DEFAULT_LABELS, KNEE_NAMES

    lines = [f"Dice on {len(SEEDS)} simulated knees, which is no measure of accuracy on real ones:"]
    lines.append(" " * 18 + "".join(f"{heading:>7}" for heading in scores))
    for label, name in enumerate(KNEE_NAMES[:DEFAULT_LABELS], 1):
        means = [fmean(row["dice"] for row in one.rows if row["label"] == label) for one in scores.values()]
        lines.append(f"{name:18}" + "".join(f"{mean:7.3f}" for mean in means))
    return lines
