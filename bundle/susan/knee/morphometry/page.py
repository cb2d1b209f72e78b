"""The page of measurements, for a reader who has not used SUSAN."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from susan.knee.morphometry.accuracy import ERRORS
from susan.knee.morphometry.measured import Measured
from susan.knee.morphometry.measures import ALL, MeasureRow
from susan.reports.distributions import Axis, Distribution, common_axis, summarise
from susan.reports.page import write_page
from susan.reports.picture_store import picture_source


@dataclass(frozen=True)
class Figure:
    """A column of the tables, as the page shows it.

    Args:
        digits: How many decimals are shown. None gives four significant digits, for a quantity of unknown size.
        error: Its key in `ERRORS`. A figure with one is also plotted over the cohort.
    """

    column: str
    title: str
    digits: int | None
    error: str = ""

    def format(self, value: float | None) -> str:
        """Return a value as the page shows it, which is as nothing where there is none."""
        if value is None:
            return ""
        return f"{value:.4g}" if self.digits is None else f"{value:.{self.digits}f}"


@dataclass(frozen=True)
class Chart:
    """The distributions of one figure over the cohort, by region and by subregion, on one axis."""

    figure: Figure
    regions: Sequence[Distribution]
    subregions: Sequence[Distribution]
    axis: Axis


FIGURES = (
    Figure("thickness_mm", "Thickness, mm", 2, "thickness"),
    Figure("volume_mm3", "Volume, mm³", 0, "volume"),
    Figure("covered_mm2", "Covered area, mm²", 0),
    Figure("denuded_mm2", "Denuded area, mm²", 0, "denuded area"),
    Figure("t2_ms", "T2, ms", 1, "relaxation"),
    Figure("t2_deep_ms", "Deep T2, ms", 1),
    Figure("t2_superficial_ms", "Superficial T2, ms", 1),
    Figure("t2star_ms", "T2*, ms", 1, "relaxation"),
    Figure("t2star_deep_ms", "Deep T2*, ms", 1),
    Figure("t2star_superficial_ms", "Superficial T2*, ms", 1),
    Figure("map_mean", "Map mean", None, "map"),
    Figure("map_sd", "Map SD", None),
)


def write_measures_page(path: Path, cases: Sequence[Measured], rejected: int) -> Path:
    """Write the page, and return its path. `rejected` is how many masks a person has left out."""
    measured = [one for one in cases if not one.failed]
    columns = {column for one in measured for row in (*one.rows, *one.subregions) for column in row}
    figures = [figure for figure in FIGURES if figure.column in columns]
    charts = [_chart(figure, measured) for figure in figures if figure.error and len(measured) > 1]
    return write_page(
        path,
        "measures.html",
        cases=sorted(cases, key=lambda one: (not one.failed, one.verdict != "check")),
        verdicts=Counter(one.verdict for one in measured),
        rejected=rejected,
        model_weights=sorted({one.weights for one in measured if one.weights}),
        columns=columns,
        has_subregions=any("volume_mm3" in row for one in measured for row in one.subregions),
        figures=figures,
        charts=[chart for chart in charts if chart],
        # The errors are those of a knee's cartilage, and say nothing of other anatomy.
        errors=ERRORS if any(one.subregions for one in measured) else {},
        source=partial(picture_source, path.parent, case_count=len(cases)),
    )


def _chart(figure: Figure, cases: Sequence[Measured]) -> Chart | None:
    regions = _distributions(figure, [(one.case, row) for one in cases for row in one.rows])
    subregions = _distributions(figure, [(one.case, row) for one in cases for row in one.subregions])
    if not regions and not subregions:
        return None
    return Chart(figure, regions, subregions, common_axis([*regions, *subregions]))


def _distributions(figure: Figure, rows: Sequence[tuple[str, MeasureRow]]) -> list[Distribution]:
    """Return one for each region. A volume that the field of view cuts off, as a femur's always is, is left out."""
    by_region: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for case, row in rows:
        values = by_region[row["name"], row["region"]]
        if figure.column in row and not (figure.column == "volume_mm3" and row.get("cut_off")):
            values[case] = float(figure.format(row[figure.column]))  # a difference too small to show is no outlier
    return [
        summarise(name if region == ALL else f"{name}, {region}", values)
        for (name, region), values in by_region.items()
        if values
    ]
