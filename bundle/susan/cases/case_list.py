"""The editable CSV of cases that `inspect` writes and any command takes in place of a folder."""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from pathlib import Path

from susan.cases.discovery import discover
from susan.doubts import Verdict
from susan.errors import ScanError, SkippedScan, UsageError
from susan.io.case import Case
from susan.io.geometry import parse_orientation
from susan.io.read import open_case, read_scan
from susan.io.tables import read_table, write_table

COLUMNS = (
    *("case", "use", "subject", "exam", "side", "series", "description"),
    *("plane", "spacing", "echo", "orientation", "notes", "input"),
)
USE = dict.fromkeys(("yes", "y", "true", "1", "x"), True) | dict.fromkeys(("no", "n", "false", "0", ""), False)
SIDES = dict.fromkeys(("left", "l", "lt", "links", "li", "gauche", "izquierda", "sinistra"), "left")
SIDES |= dict.fromkeys(("right", "r", "rt", "rechts", "re", "droit", "droite", "derecha", "destra"), "right")
NAME_START = "./"  # keeps a spreadsheet from turning a case named 007 or 3-1 into a number or a date


class Finding(Enum):
    USABLE = auto()
    SKIPPED = auto()
    REFUSED = auto()


@dataclass(frozen=True)
class ListedCase:
    """A case as it was found, with the user's choices, and the cells of its row that say whose it is."""

    case: Case
    root: str
    subject: str
    exam: str


def inspect_case(case: Case) -> tuple[Finding, dict[str, str]]:
    """Return whether the case can be used, and its row. Its voxels are read, since some faults show only there."""
    row = {"case": case.name, "use": "no", "subject": case.subject, "exam": case.exam, "side": case.side}
    row |= {"series": case.series, "description": case.description, "orientation": case.orientation}
    if case.skipped:
        return Finding.SKIPPED, row | {"notes": f"skipped: {case.skipped}"}
    try:
        volumes = open_case(case)
        grid = volumes[0].grid
        row |= {"plane": grid.plane, "spacing": " x ".join(f"{size:.3g}" for size in grid.spacing)}
        if len(volumes) > 1:
            row |= {"use": "yes", "echo": str(case.echo or "")}  # filling in the echo is then enough
        scan = read_scan(case)
    except SkippedScan as reason:
        return Finding.SKIPPED, row | {"use": "no", "notes": f"skipped: {reason}"}
    except ScanError as error:
        return Finding.REFUSED, row | {"notes": f"refused: {error}"}
    return Finding.USABLE, row | {"use": "yes", "notes": Verdict([*case.doubts, *scan.doubts], scan.notes).notes}


def write_case_list(path: Path, root: Path, rows: Iterable[dict[str, str]]) -> None:
    where = os.path.abspath(root)  # noqa: PTH100 - case names follow the path as typed, not where it links to
    write_table(path, COLUMNS, (row | {"case": NAME_START + row["case"], "input": where} for row in rows))


def read_case_list(path: Path, *exclude: Path) -> list[Case]:
    """Return the cases that the table lists, outside the folders `exclude`.

    Raises:
        UsageError: Rows cannot be used. The message gives the line of each.
    """

    @cache
    def found_in(root: Path) -> dict[str, Case]:
        return {_composed(case.name): case for case in discover(root, *exclude)} if root.exists() else {}

    listed: dict[str, ListedCase] = {}
    faults = []
    for line, row in read_table(path, ("case", "use", "input")):
        name = _composed(row["case"].removeprefix(NAME_START))
        use = USE.get(row["use"].lower())
        case = found_in(path.parent / row["input"]).get(name) if row["input"] else None
        if use is None:
            faults.append(f"line {line}: use is yes or no, not {row['use']!r}")
        elif case is None:
            faults += [f"line {line}: no case {name!r} in the input {row['input']!r}"] if use else []
        elif name in listed:
            faults.append(f"line {line}: the case {name!r} is listed twice")
        else:
            try:
                case = _with_choices(case, row, use)
            except UsageError as error:
                faults.append(f"line {line}: {error}")
            listed[name] = ListedCase(
                case, row["input"], row.get("subject") or case.subject, row.get("exam") or case.exam
            )
    if faults:
        raise UsageError("\n  ".join([f"{path} cannot be used:", *faults]))
    return _with_identities(list(listed.values()))


def _composed(name: str) -> str:
    """macOS and other systems store the accents of one name differently."""
    return unicodedata.normalize("NFC", name)


def _with_choices(case: Case, row: dict[str, str], use: bool) -> Case:
    if not use:
        return replace(case, skipped=case.skipped or "not chosen in the case list", can_be_chosen=False)
    echo = row.get("echo", "")
    if echo and not (echo.removesuffix(".0").isdecimal() and 1 <= float(echo) < float("inf")):
        raise UsageError(f"echo is a whole number from 1, not {echo!r}")
    side = row.get("side", "").lower().removesuffix(".")
    if side and side not in SIDES:
        raise UsageError(f"side is left, right or empty, not {row['side']!r}")
    orientation = parse_orientation(row.get("orientation"))
    if orientation and case.frames:
        raise UsageError("orientation is for files whose header is wrong; a DICOM series is read as its tags say")
    return replace(
        case,
        side=SIDES.get(side, case.side),
        echo=int(float(echo)) if echo else None,
        orientation=orientation,
        skipped="" if case.can_be_chosen else case.skipped,
        is_chosen=True,
    )


def _with_identities(listed: Sequence[ListedCase]) -> list[Case]:
    """Rows with one subject are one person, and those of that person with one exam are one visit.

    A row that was given the text of an unchanged row joins that row's person or visit. Other text stands for itself.
    """
    people = {(one.root, one.subject): one.case for one in listed if one.subject == one.case.subject}
    visits = {(one.root, one.subject, one.exam): one.case for one in listed if one.exam == one.case.exam}
    cases = []
    for one in listed:
        person = people.get((one.root, one.subject))
        visit = visits.get((one.root, one.subject, one.exam))
        case = replace(
            one.case,
            subject=one.subject,
            person=person.person if person else one.subject,
            subject_is_numbered=bool(person and person.subject_is_numbered),
            exam=one.exam,
            visit=visit.visit if visit else one.exam.lower(),
            exam_is_numbered=bool(visit and visit.exam_is_numbered),
        )
        cases.append(case)
    return cases
