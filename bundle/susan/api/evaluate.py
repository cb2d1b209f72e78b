"""susan evaluate"""

from collections.abc import Sequence
from pathlib import Path

from susan.io.outcome import Outcome


def evaluate(
    predicted: Path | str,
    reference: Path | str,
    output: Path | str,
    *,
    label_map: str | None = None,
    labels: str | Sequence[str] | None = None,
) -> Outcome:
    """Score masks against references: Dice, VOE, ASSD and HD95.

    Args:
        predicted: A mask, or a folder of masks.
        reference: A reference, or a folder of references. They pair by name, ignoring _seg.
        output: The folder for metrics.csv and metrics.html.
        label_map: Renumbers the references' labels, as in 25:0,8:1.
        labels: Names of labels 1 to N, as in myo,lv,rv, by which segments from Slicer are numbered.
    """
    from susan.evaluation.scoring import pair_masks, score_pairs
    from susan.io.labels import label_names, parse_label_map

    pairing = pair_masks(Path(predicted), Path(reference))
    names = label_names(labels) if labels else ()
    return score_pairs(pairing, Path(output), parse_label_map(label_map), names)
