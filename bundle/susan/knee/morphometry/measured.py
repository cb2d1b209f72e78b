"""One case's measurements, as the tables and the page take them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from susan.knee.morphometry.measures import MeasureRow


@dataclass
class Measured:
    """One case in the tables.

    Attributes:
        rows: Those of measures.csv, without the columns that name the case. `subregions` are those of subregions.csv.
        identity: Its subject, exam and series.
        picture: The address of its maps.
        map_fault: Why the map that it was given could not be used.
        weights: A start of the SHA-256 of the model that made its mask, where that is known.
        is_in_report: Whether report.html, beside the tables, shows its slices.
    """

    case: str
    verdict: str
    rows: list[MeasureRow]
    subregions: list[MeasureRow] = field(default_factory=list)
    identity: Mapping[str, str] = field(default_factory=dict)
    picture: str = ""
    is_oriented: bool = False
    failed: bool = False
    map_fault: str = ""
    weights: str = ""
    is_in_report: bool = False

    def in_table(self, rows: Sequence[MeasureRow]) -> list[MeasureRow]:
        """Return some of its rows with the columns that name the case."""
        return [{"case": self.case, **row, "verdict": self.verdict, **self.identity} for row in rows]
