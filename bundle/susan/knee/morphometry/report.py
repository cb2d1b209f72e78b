"""The tables and the page of measurements."""

from collections.abc import Sequence
from pathlib import Path

from susan.io.case import IDENTITY
from susan.io.owned import Table, write_owned
from susan.knee.morphometry.exports import REGIONS_SUFFIX
from susan.knee.morphometry.measured import Measured
from susan.knee.morphometry.measures import MeasureRow
from susan.knee.morphometry.page import write_measures_page
from susan.knee.morphometry.subregions import SUBREGIONS

FILES = TABLE, SUBREGION_TABLE, PAGE = "measures.csv", "subregions.csv", "measures.html"
KEY = ("case", "label", "region")
COLUMNS = (
    *("case", "label", "name", "region", "volume_mm3", "thickness_mm", "thickness_total_mm"),
    *("covered_mm2", "denuded_mm2", "total_mm2", "side", "side_from", "verdict", "cut_off", "slice_mm"),
)
MAP_COLUMNS = (
    "map_mean",
    "map_sd",
    "map_median",
    "map_voxels",
    "map_unit",
    "map_coverage",
    "map_failed_voxels",
    "map_source",
)
RELAXATION_COLUMNS = {
    quantity: tuple(
        f"{quantity}_{name}"
        for name in ("ms", "deep_ms", "superficial_ms", "voxels", "border_voxels", "failed_voxels", "coverage")
    )
    for quantity in ("t2", "t2star")
}
OPTIONAL = (*MAP_COLUMNS, *(name for names in RELAXATION_COLUMNS.values() for name in names))


def write_measures(
    folder: Path, cases: Sequence[Measured], has_maps: bool, rejected: int = 0
) -> tuple[list[MeasureRow], list[MeasureRow], Path]:
    """Write the tables and the page, and return the rows of both tables and the page's path.

    Args:
        has_maps: Whether the call was given maps, so that the tables get their columns.
        rejected: How many further masks a person has rejected, which the page states.
    """
    rows = [row for one in cases for row in one.in_table(one.rows)]
    subregions = [row for one in cases for row in one.in_table(one.subregions)]
    fitted = [names for names in RELAXATION_COLUMNS.values() if any(names[-1] in row for row in rows)]
    optional = [*(MAP_COLUMNS if has_maps else ()), *(name for names in fitted for name in names)]
    for name, own in ((TABLE, rows), (SUBREGION_TABLE, subregions)):
        if not has_maps:
            _keep_table_with_map(folder, name)
        Table(name, (*COLUMNS, *optional, "notes", *IDENTITY), KEY, OPTIONAL).write(folder, own)
    if any((folder / (one.case + REGIONS_SUFFIX)).exists() for one in cases):
        names = [{"value": value, "name": name} for value, name in enumerate(sum(SUBREGIONS, ()), 1)]
        Table("regions.csv", ("value", "name"), key=("value",)).write(folder, names)
    return rows, subregions, write_measures_page(folder / PAGE, cases, rejected)


def _keep_table_with_map(folder: Path, name: str) -> None:
    """A call without `--map` would lose the figures of an earlier one with it."""
    path = folder / name
    if path.exists() and MAP_COLUMNS[0].encode() in path.read_bytes().partition(b"\n")[0]:
        write_owned(folder, f"{path.stem}_with_map.csv", path.read_bytes())
