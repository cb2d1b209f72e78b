"""The table and page of measurements."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from susan.io.tables import write_table
from susan.knee.morphometry import thickness_maps as thickness
from susan.knee.morphometry.measures import Row
from susan.reports.page import write_page
from susan.reports.picture_store import picture_source

FILES = TABLE, PAGE = "measures.csv", "measures.html"
COLUMNS = (
    *("case", "label", "name", "region", "volume_mm3", "thickness_mm", "thickness_total_mm"),
    *("covered_mm2", "denuded_mm2", "total_mm2", "side", "side_from", "verdict", "cut_off", "slice_mm"),
)
MAP_COLUMNS = ("map_mean", "map_sd", "map_median", "map_voxels")


@dataclass
class Measured:
    case: str
    verdict: str
    rows: list[Row]
    picture: str = ""
    is_oriented: bool = False
    failed: bool = False
    lacks_map: bool = False


def write_measures(folder: Path, cases: Sequence[Measured], has_maps: bool) -> tuple[list[Row], Path]:
    rows = [row | {"case": one.case, "verdict": one.verdict} for one in cases for row in one.rows]
    if (
        not has_maps
        and (folder / TABLE).exists()
        and MAP_COLUMNS[0].encode() in (folder / TABLE).read_bytes().partition(b"\n")[0]
    ):
        (folder / TABLE).replace(folder / "measures_with_map.csv")
    write_table(folder / TABLE, (*COLUMNS, *MAP_COLUMNS * has_maps, "notes"), rows)
    ordered = sorted(cases, key=lambda one: (not one.failed, one.verdict != "check"))
    values = {"cases": ordered, "has_maps": has_maps, "scale": thickness, "source": partial(picture_source, folder)}
    return rows, write_page(folder / PAGE, "measures.html", **values)
