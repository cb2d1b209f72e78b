"""Neutral names for the cases of a batch, with their key beside its folder."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from susan.batch.identities import seal
from susan.batch.runner import CaseRow
from susan.cases.case_list import NAME_START
from susan.errors import UsageError
from susan.io.atomic import STATE_FOLDER
from susan.io.case import Case
from susan.io.tables import read_table, write_table

REQUIRED = ("case", "original", "input", "notes")
COLUMNS = (*REQUIRED, "secret")
MARK = Path(STATE_FOLDER, "anonymised")
WITHHELD = "the reason is in the key, since it may name a file"


class Key:
    """The table that leads from neutral names back to scans. A case keeps its name from call to call.

    It also holds the secret with which the batch's records are sealed. Columns that a user adds stay in it.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.path = self.folder.parent / f"{self.folder.name}-key.csv"
        self.mark = folder / MARK
        self.rows = self._read() if self.mark.exists() else {}
        self._notes: dict[str, str] = {}

    @property
    def secret(self) -> str:
        """It is empty where the batch is not anonymised, or its key is not in place."""
        return next(filter(None, (row.get("secret") for row in self.rows.values())), "")

    def seal(self, digest: str) -> str:
        """Return a digest as the batch's records hold it."""
        return seal(self.secret, digest) if self.secret else digest

    def refuse_names(self) -> None:
        """Raise a `UsageError` where a call that does not anonymise would write to an anonymised folder."""
        if self.mark.exists():
            raise UsageError("OUTPUT is anonymised, and would get names; give --anonymise, or choose another")

    def rename(self, cases: Sequence[Case]) -> list[Case]:
        """Return the cases under their neutral names, and save the key. The batch's folder must be locked."""
        if not self.folder.name:
            raise UsageError("--anonymise puts the key beside OUTPUT, so that cannot be the top of a drive")
        if not self.mark.exists() and (self.path.exists() or any(self.folder.glob("[!.]*"))):
            raise UsageError(f"--anonymise takes an empty OUTPUT, with no {self.path.name} beside it")
        if not self.path.exists() and any(self.folder.glob("[!.]*")):
            raise UsageError(f"to go on with an anonymised batch, put its key back as {self.path}")
        self.rows = self._read()
        known = {(row["original"], row["input"]): name for name, row in self.rows.items()}
        last = max((int(name.rpartition("-")[2]) for name in self.rows), default=0)
        renamed = []
        for case in cases:
            origin = (NAME_START + case.name).strip(), str(case.path.resolve()).strip()
            if origin not in known:
                last += 1
                known[origin] = name = f"case-{last:04}"
                self.rows[name] = {"case": name, "original": origin[0], "input": origin[1]}
            renamed.append(replace(case, name=known[origin]))
        secret = self.secret or f"key-{secrets.token_hex(16)}"
        for row in self.rows.values():
            row["secret"] = secret
        self.mark.touch()  # first, so that a kill in between leaves no key that seems to be another batch's
        self._write()
        return renamed

    def column(self, name: str) -> dict[str, str]:
        """Return a column by case. It is empty unless the batch is anonymised and its key is in place."""
        return {case: row[name].removeprefix(NAME_START) for case, row in self.rows.items()}

    def withhold(self, row: CaseRow) -> CaseRow:
        """Move the notes of a case without a mask into the key. Only those can quote its files."""
        self._notes[row.case] = row.notes
        return row if row.mask else replace(row, notes=WITHHELD)

    def save(self) -> None:
        """Write this call's notes, beside what other parts of the batch or the user have saved meanwhile."""
        self.rows |= self._read()
        for case, notes in self._notes.items():
            self.rows[case]["notes"] = notes
        self._write()

    def _read(self) -> dict[str, dict[str, str]]:
        rows = read_table(self.path, REQUIRED, keep_case=True) if self.path.exists() else []
        return {row["case"]: row for _, row in rows}

    def _write(self) -> None:
        columns = dict.fromkeys([*COLUMNS, *(name for row in self.rows.values() for name in row)])
        write_table(self.path, list(columns), self.rows.values())
