"""CSV files that are safe to open in a spreadsheet, and can be read back from one."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from susan.errors import UsageError
from susan.io.atomic import write_text

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    write_text(path, text.getvalue())


def read_table(path: Path, required: Sequence[str]) -> list[tuple[int, dict[str, str]]]:
    """(line number, row) for each filled row below the one that names the `required` columns."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f'{path} is not UTF-8 text; save it as "CSV UTF-8"') from None
    for delimiter in ",;\t":
        columns: list[str] = []
        rows = []
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for cells in ([cell.strip() for cell in line] for line in reader):
            names = [cell.lower() for cell in cells]
            if set(required) <= set(names):
                columns = names
            elif columns and any(cells):
                if any(cells[len(columns) :]):
                    raise UsageError(f"{path}, line {reader.line_num}: more cells than there are columns")
                rows.append((reader.line_num, dict.fromkeys(columns, "") | dict(zip(columns, cells, strict=False))))
        if columns:
            return rows
    raise UsageError(f"{path} has no row that names the columns {', '.join(required)}")


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.6g}"
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value
