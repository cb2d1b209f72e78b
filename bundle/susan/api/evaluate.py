"""susan evaluate"""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from susan.api.images import SpatialImage, as_path, need_output
from susan.io.outcome import Outcome


def evaluate(
    predicted: Path | str | SpatialImage,
    reference: Path | str | SpatialImage,
    output: Path | str | None = None,
    *,
    label_map: str | None = None,
    labels: str | Sequence[str] | None = None,
    same_voxels: bool = False,
) -> Outcome:
    """Score masks against references: Dice, VOE, ASSD and HD95.

    Example: susan evaluate masks references scores

    Args:
        predicted: A mask, or a folder of masks. In Python, also a nibabel image.
        reference: The same for the references. They pair with masks by name, ignoring _seg.
        output: The folder for metrics.csv and metrics.html. Only nibabel images need none.
        label_map: Renumbers the references' labels, as in 25:0,8:1.
        labels: Names of labels 1 to N, as in myo,lv,rv, by which segments from Slicer are numbered.
        same_voxels: The references have their masks' voxels, but no pose. The notes say how each was laid.

    Returns:
        The `rows` of metrics.csv.

    Raises:
        UsageError: Where an option is wrong, or several files pair by one name.
    """
    need_output(output, predicted, reference)
    from susan.evaluation.scoring import pair_masks, score_pairs
    from susan.io.labels import label_names, parse_label_map

    names = label_names(labels) if labels else ()
    with tempfile.TemporaryDirectory() as temporary:
        masks = as_path(predicted, Path(temporary, "image.nii"))
        references = as_path(reference, Path(temporary, "reference.nii"))
        folder = Path(output or Path(temporary, "scores"))
        outcome = score_pairs(pair_masks(masks, references), folder, parse_label_map(label_map), names, same_voxels)
    return outcome if output else replace(outcome, report=None)
