"""susan measure"""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from susan.api.images import SpatialImage, as_path, need_output
from susan.io.outcome import Outcome


def measure(
    masks: Path | str | SpatialImage,
    output: Path | str | None = None,
    *,
    map: Path | str | SpatialImage | None = None,
    labels: str | Sequence[str] | None = None,
    label_map: str | None = None,
    formats: str | Sequence[str] | None = None,
    orientation: str | None = None,
) -> Outcome:
    """Measure volumes, and the thickness, area and T2 of knee cartilage by region.

    Example: susan measure masks measures --map t2 --formats regions

    Args:
        masks: A mask, a folder of masks from any tool, or a studies folder. In Python, also a nibabel image.
        output: The folder for measures.csv, subregions.csv and measures.html. Only a nibabel image needs none.
        map: A T2 or similar map, or a folder of them. Each finds its masks by its name or by its exam.
        labels: Names of labels 1 to N, as in myo,lv,rv. The default is what `segment` recorded, or the anatomy shows.
        label_map: Renumbers the masks' labels, as in 8:1,9:3.
        formats: Any of regions and surface, separated by commas.
        orientation: The true axes of files whose headers are wrong or empty, as in PIR.

    Returns:
        The `rows` and `subregions` of both tables. A nibabel image also gives the `surfaces` of its cartilages.

    Raises:
        UsageError: Where an option is wrong, there is no mask, or no mask has a map.
    """
    need_output(output, masks)
    from susan.batch.formats import MEASURED, check_formats, parse_formats
    from susan.io.labels import KNEE_NAMES, label_names, parse_label_map
    from susan.knee.morphometry.folder import find_masks, measure_masks
    from susan.knee.morphometry.measuring import Measures
    from susan.knee.morphometry.thickness_maps import thickness_maps

    check_formats(parse_formats(formats), MEASURED)
    names = label_names(labels) if labels else []
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(output or Path(temporary, "measures"))
        maps = None if map is None else as_path(map, Path(temporary, "map.nii"))
        source = as_path(masks, Path(temporary, "image.nii"))
        cases = find_masks(source, *filter(None, [maps]), names=names, orientation=orientation)
        outcome = measure_masks(cases, folder, maps, parse_label_map(label_map), parse_formats(formats))
        if isinstance(masks, SpatialImage) and "label" in outcome.rows[0]:
            surface = Measures(folder).surface(cases[0])
            outcome.surfaces = {KNEE_NAMES[label - 1]: own for label, own in surface.cartilages.items()}
            outcome.picture = thickness_maps(surface, outcome.rows)
    return outcome if output else replace(outcome, report=None)
