"""susan measure"""

from collections.abc import Sequence
from pathlib import Path

from susan.io.outcome import Outcome


def measure(
    masks: Path | str,
    output: Path | str,
    *,
    map: Path | str | None = None,
    labels: str | Sequence[str] | None = None,
    label_map: str | None = None,
) -> Outcome:
    """Measure volumes, and the thickness and area of knee cartilage by region.

    Args:
        masks: A mask, a folder of masks from any tool, or a studies folder of MONAI Label.
        output: The folder for measures.csv and measures.html.
        map: A T2 or similar map for regional statistics, or a folder of maps that are named as their masks are.
        labels: Names of labels 1 to N, as in myo,lv,rv. The default is those that `segment` recorded, or the knee's.
        label_map: Renumbers the masks' labels, as in 8:1,9:3.
    """
    from susan.io.labels import label_names, parse_label_map
    from susan.knee.morphometry.measuring import measure_folder

    maps = Path(map) if map else None
    names = label_names(labels) if labels else []
    return measure_folder(Path(masks), Path(output), maps, names, parse_label_map(label_map))
