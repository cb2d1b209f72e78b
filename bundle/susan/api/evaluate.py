"""susan evaluate"""

from pathlib import Path

from susan.io.outcome import Outcome


def evaluate(
    predicted: Path | str, reference: Path | str, output: Path | str, *, label_map: str | None = None
) -> Outcome:
    """Score masks against references: Dice, VOE, ASSD and HD95.

    Args:
        predicted: A mask, or a folder of masks.
        reference: A reference, or a folder of references. They pair by name, ignoring _seg.
        output: The folder for metrics.csv and metrics.html.
        label_map: Renumbers the references' labels, as in 25:0,8:1.
    """
    from susan.engines.scoring import pair_masks, score_pairs
    from susan.io.labels import parse_label_map

    return score_pairs(pair_masks(Path(predicted), Path(reference)), Path(output), parse_label_map(label_map))
