"""The tables and the page of measurements."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from susan.io.case import IDENTITY
from susan.io.owned import Table, write_owned
from susan.knee.morphometry import thickness_maps as thickness
from susan.knee.morphometry.exports import REGIONS_SUFFIX
from susan.knee.morphometry.measures import Row
from susan.knee.morphometry.subregions import SUBREGIONS
from susan.reports.page import write_page
from susan.reports.picture_store import picture_source

FILES = TABLE, SUBREGION_TABLE, PAGE = "measures.csv", "subregions.csv", "measures.html"
KEY = ("case", "label", "region")
COLUMNS = (
    *("case", "label", "name", "region", "volume_mm3", "thickness_mm", "thickness_total_mm"),
    *("covered_mm2", "denuded_mm2", "total_mm2", "side", "side_from", "verdict", "cut_off", "slice_mm"),
)
MAP_COLUMNS = ("map_mean", "map_sd", "map_median", "map_voxels", "map_unit", "map_coverage", "map_failed_voxels")
RELAXATION_COLUMNS = {
    quantity: tuple(
        f"{quantity}_{name}"
        for name in ("ms", "deep_ms", "superficial_ms", "voxels", "border_voxels", "failed_voxels", "coverage")
    )
    for quantity in ("t2", "t2star")
}
OPTIONAL = (*MAP_COLUMNS, *(name for names in RELAXATION_COLUMNS.values() for name in names))


@dataclass
class Measured:
    """One case in the tables.

    Attributes:
        rows: Those of measures.csv, without the columns that name the case. `subregions` are those of subregions.csv.
        identity: Its subject, exam and series.
        picture: The address of its maps.
        map_fault: Why the map that it was given could not be used.
    """

    case: str
    verdict: str
    rows: list[Row]
    subregions: list[Row] = field(default_factory=list)
    identity: Mapping[str, str] = field(default_factory=dict)
    picture: str = ""
    is_oriented: bool = False
    failed: bool = False
    map_fault: str = ""

    def in_table(self, rows: Sequence[Row]) -> list[Row]:
        """Return some of its rows with the columns that name the case."""
        return [{"case": self.case, **row, "verdict": self.verdict, **self.identity} for row in rows]


def write_measures(folder: Path, cases: Sequence[Measured], has_maps: bool) -> tuple[list[Row], list[Row], Path]:
    """Write the tables and the page, and return the rows of both tables and the page's path."""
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
    ordered = sorted(cases, key=lambda one: (not one.failed, one.verdict != "check"))
    values = {"cases": ordered, "has_maps": has_maps, "scale": thickness, "source": partial(picture_source, folder)}
    return rows, subregions, write_page(folder / PAGE, "measures.html", **values)


def _keep_table_with_map(folder: Path, name: str) -> None:
    """A call without `--map` would lose the figures of an earlier one with it."""
    path = folder / name
    if path.exists() and MAP_COLUMNS[0].encode() in path.read_bytes().partition(b"\n")[0]:
        write_owned(folder, f"{path.stem}_with_map.csv", path.read_bytes())
