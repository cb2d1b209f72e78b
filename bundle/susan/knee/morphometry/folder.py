"""Find the masks in a folder, and measure them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from susan.cases.pairing import pair_key
from susan.cases.provenance import only_one, with_provenance, with_ratings
from susan.cases.ratings import read_ratings
from susan.cases.selection import find_cases, is_file, label_maps
from susan.errors import UsageError
from susan.io.atomic import locked
from susan.io.case import Case
from susan.io.geometry import parse_orientation
from susan.io.outcome import Outcome
from susan.knee.morphometry.given_maps import find_maps
from susan.knee.morphometry.measuring import Measures


def find_masks(folder: Path, *exclude: Path, names: Sequence[str] = (), orientation: str | None = None) -> list[Case]:
    """Return one mask a case, sorted, with its rating and all that its batch recorded.

    Args:
        folder: A mask, a folder of masks from any tool, a case list, or a studies folder.
        exclude: Files and folders to leave out.
        names: Those of labels 1 to N, in place of what was recorded.
        orientation: The true axes of masks whose batch recorded none.

    Raises:
        UsageError: Where there is no mask.
    """
    axes = parse_orientation(orientation)
    excluded = {path.absolute() for path in exclude}
    by_scan = defaultdict(list)
    for case in label_maps([case for case in find_cases(folder, *exclude) if case.path not in excluded]):
        if not case.name.endswith("_synthetic"):
            mask = with_provenance(case)
            scan = mask.scan or pair_key(mask.name) or mask.name
            mask = mask if mask.batch else replace(mask, series=scan.rpartition("/")[2])
            mask = replace(mask, scan=scan, label_names=tuple(names) or mask.label_names)
            by_scan[scan].append(replace(mask, orientation=mask.orientation or (axes if is_file(mask) else "")))
    if not by_scan:
        raise UsageError(f"no mask in {folder}")
    masks = [only_one(by_scan[name]) for name in sorted(by_scan)]
    if folder.is_dir():
        read_ratings(folder).warn_of_unknown(by_scan)
    return with_ratings(masks, folder if folder.is_dir() else folder.parent)


def measure_masks(
    masks: Sequence[Case], output: Path, maps: Path | None, label_map: Mapping[int, int], formats: Collection[str]
) -> Outcome:
    """Write the tables and the page of `masks` into `output`, with the statistics of the maps in `maps`."""
    paired = find_maps(masks, maps) if maps else None
    with locked(output):
        return Measures(output, label_map, formats).write(masks, paired)
