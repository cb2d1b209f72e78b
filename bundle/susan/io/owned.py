"""The one rule for the tables and pages in an output folder: nothing that a person put there is lost.

A file of that name that SUSAN did not write is refused. One that was edited since is first copied to NAME.edited-N,
and the columns that were added to a table stay in it, beside their rows.
"""

import hashlib
import itertools
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from susan.errors import UsageError
from susan.io.atomic import STATE_FOLDER, write_bytes, write_text
from susan.io.case import file_digest
from susan.io.tables import encode_table, read_table

PAGE_MARK = b"<title>SUSAN:"
# Releases before 0.7.0 kept no digests. Their tables are known by these columns.
OLDER_TABLES = {
    "results.csv": ("case", "status", "notes", "mask", "weights"),
    "measures.csv": ("case", "label", "region", "volume_mm3", "side_from"),
    "measures_with_map.csv": ("case", "label", "region", "volume_mm3", "side_from"),
    "metrics.csv": ("case", "label", "dice", "voe", "assd_mm", "hd95_mm", "notes"),
    "comparison_cases.csv": ("method", "case", "trained_on"),
    "comparison_summary.csv": ("metric", "method", "median_high"),
    "comparison_tests.csv": ("metric", "first", "p_holm"),
    "comparison_measures.csv": ("measure", "slice_mm", "reference", "mask"),
    "comparison_agreement.csv": ("measure", "unmeasured", "icc"),
}
Cells = Mapping[str, object]
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Table:
    """A CSV file in an output folder.

    Args:
        key: The columns that tell its rows apart.
        optional: SUSAN's own columns that this call does not write. They are not taken for a user's.
    """

    name: str
    columns: Sequence[str]
    key: Sequence[str]
    optional: Sequence[str] = ()

    def write(self, folder: Path, rows: Iterable[Cells]) -> None:
        """Replace the table, and keep the columns that a user added."""
        added = self._read_added_cells(folder / self.name)
        names = list(dict.fromkeys(name for cells in added.values() for name in cells))
        merged = [{**added.pop(self._key_of(row), {}), **row} for row in rows]
        loses_cells = any(any(cells.values()) for cells in added.values())
        write_owned(folder, self.name, encode_table([*self.columns, *names], merged), keep_old=loses_cells)

    def _key_of(self, row: Cells) -> tuple[str, ...]:
        return tuple("" if row.get(name) is None else str(row[name]).removeprefix("'") for name in self.key)

    def _read_added_cells(self, path: Path) -> dict[tuple[str, ...], dict[str, str]]:
        try:
            rows = [row for _, row in read_table(path, self.key, keep_case=True)]
        except (FileNotFoundError, UsageError):  # one that cannot be read was edited, and is kept whole
            return {}
        own = {*self.columns, *self.optional}
        return {self._key_of(row): {name: row[name] for name in row if name not in own} for row in rows}


def refuse_foreign(folder: Path, names: Iterable[str]) -> None:
    """Raise a `UsageError` where one of these files is there, and SUSAN never wrote it."""
    for name in names:
        path = folder / name
        if path.exists() and not _ledger(folder, name).exists() and not _is_from_older_release(path):
            raise UsageError(f"{path} is not from SUSAN, and would be lost; move it, or choose another OUTPUT")


def is_as_written(folder: Path, name: str) -> bool:
    """Say whether a file is absent, or stands as `write_owned` left it."""
    if not (folder / name).exists():
        return True
    ledger = _ledger(folder, name)
    return ledger.exists() and file_digest(folder / name) in ledger.read_text().split()


def write_owned(folder: Path, name: str, content: bytes, keep_old: bool = False) -> Path:
    """Write a file by the rule above, and return its path. With `keep_old`, the one that was there is always kept."""
    refuse_foreign(folder, [name])
    path = folder / name
    ledger = _ledger(folder, name)
    digests = [hashlib.sha256(content).hexdigest()]
    if path.exists():
        if keep_old or (ledger.exists() and not is_as_written(folder, name)):
            _keep_copy(path)
        digests.append(file_digest(path))
    write_text(ledger, "\n".join(digests))  # first, and with the old digest, so that a kill leaves the file ours
    write_bytes(path, content)
    return path


def _keep_copy(path: Path) -> None:
    names = (path.with_stem(f"{path.stem}.edited-{number}") for number in itertools.count(1))
    copy = next(name for name in names if not name.exists())
    write_bytes(copy, path.read_bytes())
    logger.warning(
        "%s is written anew, with any columns that you added. Your edited one is kept as %s", path.name, copy.name
    )


def _ledger(folder: Path, name: str) -> Path:
    return folder / STATE_FOLDER / "written" / hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()


def _is_from_older_release(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(2000)
    if path.suffix == ".html":
        return PAGE_MARK in start
    columns = set(re.findall(r"\w+", start.partition(b"\n")[0].decode(errors="replace")))
    return path.name in OLDER_TABLES and columns.issuperset(OLDER_TABLES[path.name])
