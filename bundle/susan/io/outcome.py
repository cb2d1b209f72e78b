"""What every command returns."""

import html
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import nibabel
    import pandas

SHOWN_ROWS = 40  # in a notebook


class Row(dict[str, Any]):
    """One row of a command's table. Its cells are both items and attributes: `row["case"]` is `row.case`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"this row has no {name!r}; it has {', '.join(self)}")
        return self[name]


def as_rows(rows: Iterable[Mapping[str, Any]]) -> list[Row]:
    """Return rows as every command gives them."""
    return [Row(row) for row in rows]


@dataclass
class Outcome:
    """How a command ended.

    Attributes:
        summary: What the command line prints.
        report: The page that was written, if there is one.
        exit_code: 0, or 1 where a case failed.
        rows: Those of the command's main table. `pandas.DataFrame(outcome.rows)` takes them as they are.
        mask: For `segment` of a nibabel image, the mask as one too.
        subregions: For `measure`, the rows of subregions.csv.
        surfaces: For `measure` of a nibabel image, each cartilage by its name, with arrays of points and thickness.
        picture: For a nibabel image, a data URI that a notebook shows.
    """

    summary: str
    report: Path | None = None
    exit_code: int = 0
    rows: list[Any] = field(default_factory=list, repr=False)
    warnings: list[str] = field(default_factory=list)
    mask: "nibabel.Nifti1Image | None" = field(default=None, repr=False)
    subregions: list[Any] = field(default_factory=list, repr=False)
    surfaces: dict[str, Any] = field(default_factory=dict, repr=False)
    picture: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        self.rows = as_rows(self.rows)
        self.subregions = as_rows(self.subregions)

    def __str__(self) -> str:
        return "\n".join([self.summary, *([f"Report: {self.report}"] if self.report else []), *self.warnings])

    def to_frame(self) -> "pandas.DataFrame":
        """Return `rows` as a data frame. That needs pandas, which SUSAN does not install."""
        import pandas

        return pandas.DataFrame(self.rows)

    def _repr_html_(self) -> str:
        """Show the summary, any picture and the first rows in a notebook."""
        rows = self.rows[:SHOWN_ROWS]
        columns = list(dict.fromkeys(name for row in rows for name, value in row.items() if value not in ("", None)))
        lines = [_html_row("th", columns), *(_html_row("td", [row.get(name) for name in columns]) for row in rows)]
        picture = f'<img src="{html.escape(self.picture)}" alt="The result">' if self.picture else ""
        more = f"<p>and {len(self.rows) - len(rows)} more rows</p>" if len(self.rows) > len(rows) else ""
        return f"<pre>{html.escape(str(self))}</pre>{picture}<table>{''.join(lines)}</table>{more}"


def _html_row(tag: str, values: Iterable[object]) -> str:
    texts = (f"{value:.4g}" if isinstance(value, float) else "" if value is None else str(value) for value in values)
    return "<tr>" + "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts) + "</tr>"
