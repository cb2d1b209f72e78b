"""CSV files that are safe to open in a spreadsheet, and can be read back from one."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from susan.errors import UsageError
from susan.io.atomic import write_bytes

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    write_bytes(path, encode_table(columns, rows))


def encode_table(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def read_table(path: Path, required: Sequence[str], keep_case: bool = False) -> list[tuple[int, dict[str, str]]]:
    """Return (line number, row) for each filled row below the one that names the `required` columns.

    The names of columns are put into lower case. With `keep_case`, only the required ones are.

    Raises:
        UsageError: The file is no such table, or a row is broken. The message gives its line.
    """
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise UsageError(f'{path} is not UTF-8 text; save it as "CSV UTF-8"') from None
    for start, line in enumerate(lines):
        for delimiter in ",;\t":
            if set(required) <= {cell.strip().strip('"').strip().lower() for cell in line.split(delimiter)}:
                return _named_rows(path, _split_rows(path, lines, start, delimiter), required, keep_case)
    raise UsageError(f"{path} has no row that names the columns {', '.join(required)}")


def _split_rows(path: Path, lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the cells of each row from the heading at `start` on, with the line on which the row begins."""
    reader = csv.reader(
        (line + "\n" for line in lines[start:]), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    width = lines[start].count(delimiter)
    number = start + 1
    try:
        for cells in reader:
            if any("\n" in cell and cell.count(delimiter) >= width for cell in cells):
                raise csv.Error("it holds the rows below it")
            yield number, [cell.strip() for cell in cells]
            number = start + reader.line_num + 1
    except csv.Error:
        raise UsageError(
            f"{path}, line {number}: a quote is not closed at the end of its cell, or a cell has more than "
            f"{csv.field_size_limit()} characters"
        ) from None


def _named_rows(
    path: Path, rows: Iterable[tuple[int, list[str]]], required: Sequence[str], keep_case: bool
) -> list[tuple[int, dict[str, str]]]:
    columns: list[str] = []
    named = []
    for line, cells in rows:
        names = [cell.lower() for cell in cells]
        if set(required) <= set(names):  # tables that were joined repeat their heading
            columns = [cell if keep_case and cell.lower() not in required else cell.lower() for cell in cells]
        elif any(cells[len(columns) :]):
            raise UsageError(f"{path}, line {line}: more cells than there are columns")
        elif any(cells):
            named.append((line, dict.fromkeys(columns, "") | dict(zip(columns, cells, strict=False))))
    return named


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.6g}"
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value
