"""Neutral names for the cases of a batch, with their key beside its folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from susan.batch.runner import Row
from susan.cases.case_list import NAME_START
from susan.errors import UsageError
from susan.io.atomic import STATE_FOLDER
from susan.io.case import Case
from susan.io.tables import read_table, write_table

COLUMNS = ("case", "original", "input", "notes")
WITHHELD = "the reason is in the key, since it may name a file"


class Key:
    """A case keeps its name from call to call. The batch's folder must be open."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.path = self.folder.parent / f"{self.folder.name}-key.csv"
        self.mark = folder / STATE_FOLDER / "anonymised"
        self.rows: dict[str, dict[str, str]] = {}
        self._notes: dict[str, str] = {}

    def refuse_names(self) -> None:
        if self.mark.exists():
            raise UsageError("OUTPUT is anonymised, and would get names; give --anonymise, or choose another")

    def renamed(self, cases: Sequence[Case]) -> list[Case]:
        if not self.folder.name:
            raise UsageError("--anonymise puts the key beside OUTPUT, so that cannot be the top of a drive")
        if not self.mark.exists() and (self.path.exists() or any(self.folder.glob("[!.]*"))):
            raise UsageError(f"--anonymise takes an empty OUTPUT, with no {self.path.name} beside it")
        if not self.path.exists() and any(self.folder.glob("[!.]*")):
            raise UsageError(f"to go on with an anonymised batch, put its key back as {self.path}")
        if self.path.exists():
            self.rows = {row["case"]: row for _, row in read_table(self.path, COLUMNS)}
        known = {(row["original"], row["input"]): name for name, row in self.rows.items()}
        renamed = []
        last = max((int(name.rpartition("-")[2]) for name in self.rows), default=0)
        for case in cases:
            origin = (NAME_START + case.name).strip(), str(case.path.resolve()).strip()
            if origin not in known:
                last += 1
                known[origin] = name = f"case-{last:04}"
                self.rows[name] = {"case": name, "original": origin[0], "input": origin[1]}
            renamed.append(replace(case, name=known[origin]))
        self.mark.touch()  # first, so that a kill in between leaves no key that seems to be another batch's
        self.save()
        return renamed

    def column(self, name: str) -> dict[str, str]:
        """By case, if the batch is anonymised and its key is in place."""
        rows = read_table(self.path, COLUMNS) if self.mark.exists() and self.path.exists() else []
        return {row["case"]: row[name].removeprefix(NAME_START) for _, row in rows}

    def withheld(self, row: Row) -> Row:
        """Only the notes of a case without a mask can quote its files."""
        self._notes[row.case] = row.notes
        return row if row.mask else replace(row, notes=WITHHELD)

    def save(self) -> None:
        """With the notes that other parts of the batch have saved meanwhile."""
        saved = read_table(self.path, COLUMNS) if self.path.exists() else []
        self.rows |= {row["case"]: row for _, row in saved}
        for case, notes in self._notes.items():
            self.rows[case]["notes"] = notes
        write_table(self.path, COLUMNS, self.rows.values())
