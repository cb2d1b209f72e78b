"""The editable CSV of cases that `inspect` writes and any command takes in place of a folder."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from susan.cases.discovery import discover
from susan.doubts import Verdict
from susan.errors import ScanError, UsageError
from susan.io.case import Case
from susan.io.dicom.headers import NAMED_LOCALISER
from susan.io.read import open_case, read_scan
from susan.io.tables import read_table, write_table

COLUMNS = (
    *("case", "use", "subject", "exam", "side", "series", "description"),
    *("plane", "spacing", "echo", "notes", "input"),
)
USE = dict.fromkeys(("yes", "y", "true", "1", "x"), True) | dict.fromkeys(("no", "n", "false", "0", ""), False)
SIDES = {"left": "left", "l": "left", "right": "right", "r": "right"}
NAME_START = "./"  # keeps a spreadsheet from turning a case named 007 or 3-1 into a number or a date


def describe(case: Case) -> dict[str, str]:
    """The case's row. Its voxels are read, since some faults show only there."""
    row = {"case": case.name, "use": "no", "subject": case.subject, "exam": case.exam, "side": case.side}
    row |= {"series": "" if case.number is None else str(case.number), "description": case.description}
    if case.skipped:
        return row | {"notes": f"skipped: {case.skipped}"}
    try:
        volumes = open_case(case)
        grid = volumes[0].grid
        row |= {"plane": grid.plane, "spacing": " x ".join(f"{size:.3g}" for size in grid.spacing)}
        if len(volumes) > 1:
            row |= {"use": "yes", "echo": str(case.echo or "")}  # filling in the echo is then enough
        return row | {"use": "yes", "notes": Verdict(case.doubts, read_scan(case).notes).notes}
    except ScanError as error:
        return row | {"notes": f"refused: {error}"}


def write_case_list(path: Path, root: Path, rows: Iterable[dict[str, str]]) -> None:
    where = os.path.abspath(root)  # noqa: PTH100 - case names follow the path as typed, not where it links to
    write_table(path, COLUMNS, (row | {"case": NAME_START + row["case"], "input": where} for row in rows))


def read_case_list(path: Path, *exclude: Path) -> list[Case]:
    @cache
    def found_in(root: Path) -> dict[str, Case]:
        return {case.name: case for case in discover(root, *exclude)} if root.exists() else {}

    cases: dict[str, Case] = {}
    faults = []
    for line, row in read_table(path, ("case", "use", "input")):
        name = row["case"].removeprefix(NAME_START)
        use = USE.get(row["use"].lower())
        echo = row.get("echo", "")
        case = found_in(path.parent / row["input"]).get(name) if row["input"] else None
        if use is None:
            faults.append(f"line {line}: use is yes or no, not {row['use']!r}")
        elif case is None:
            faults += [f"line {line}: no case {name!r} in the input {row['input']!r}"] if use else []
        elif name in cases:
            faults.append(f"line {line}: the case {name!r} is listed twice")
        elif echo and not (echo.removesuffix(".0").isdecimal() and float(echo) >= 1):
            faults.append(f"line {line}: echo is a whole number from 1, not {echo!r}")
        else:
            cases[name] = replace(
                case,
                subject=row.get("subject") or case.subject,
                side=SIDES.get(row.get("side", "").lower(), case.side),
                echo=int(float(echo)) if echo else None,
                skipped=_why_skipped(case, use),
            )
    if faults:
        raise UsageError("\n  ".join([f"{path} cannot be used:", *faults]))
    return list(cases.values())


def _why_skipped(case: Case, use: bool) -> str:
    if not use:
        return case.skipped or "not chosen in the case list"
    return "" if case.skipped == NAMED_LOCALISER else case.skipped
