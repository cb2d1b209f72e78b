"""Find the cases in a file or folder tree, and give each a name of its own."""

import hashlib
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from susan.cases.studies import studies_cases, studies_root
from susan.doubts import Cause, Doubt
from susan.errors import ScanError
from susan.io.case import Case, image_suffix
from susan.io.dicom.headers import NAMED_LOCALISER, Instance, read_instance

SUBJECT_IN_NAME = re.compile(r"(?<![a-z])(sub-[a-z0-9]+|(subject|patient)[_-]?\d+)", re.I)
NOT_USER_FOLDERS = ("__MACOSX", "$RECYCLE.BIN", "System Volume Information")


def discover(root: Path, *exclude: Path) -> list[Case]:
    """All cases at or below `root` and outside the folders `exclude`, sorted by name."""
    root = Path(os.path.abspath(root))  # noqa: PTH100 - resolve() would rename a linked file
    base = root if root.is_dir() else root.parent
    cases = []
    instances = []
    unreadable: list[Path] = []
    for path in _walk(root, exclude, unreadable):
        relative = path.relative_to(base).as_posix()
        if suffix := image_suffix(path):
            name = relative[: -len(suffix)]
            subject = SUBJECT_IN_NAME.search(name)
            cases.append(Case(name, path, subject=subject[0].lower() if subject else ""))
            continue
        try:
            if instance := read_instance(path):
                instances.append(instance)
        except (ScanError, OSError) as error:
            fault = f"a file cannot be opened: {error.strerror}" if isinstance(error, OSError) else str(error)
            cases.append(Case(f"{_folder_name(path.parent, base)}_damaged", path, fault=fault))
    cases += [Case(path.relative_to(base).as_posix(), path, fault="the folder cannot be read") for path in unreadable]
    cases = list(_distinct(cases + _series_cases(instances, root, base)))
    return sorted(studies_cases(studies, cases) if (studies := studies_root(root)) else cases, key=lambda one: one.name)


def _walk(root: Path, exclude: tuple[Path, ...], unreadable: list[Path]) -> Iterator[Path]:
    if not root.is_dir():
        yield root
        return
    for top, folders, files in os.walk(root, followlinks=True, onerror=lambda e: unreadable.append(Path(e.filename))):
        here = Path(top)
        closed = {path.resolve() for path in (here, *here.parents, *exclude)}  # a link upwards never ends
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".") and name not in NOT_USER_FOLDERS and (here / name).resolve() not in closed
        )
        paths = (here / name for name in sorted(files) if not name.startswith("."))
        yield from (path for path in paths if path.is_file() or image_suffix(path))


def _series_cases(instances: list[Instance], root: Path, base: Path) -> list[Case]:
    series: dict[tuple[str, ...], dict[Path, list[Instance]]] = defaultdict(lambda: defaultdict(list))
    for instance in instances:
        series[instance.person, instance.study, instance.series][instance.path.parent].append(instance)
    groups = [group for _, by_folder in sorted(series.items()) for group in _join_folders(by_folder)]
    groups.sort(key=lambda group: (group[0], group[1][0].number or 0))
    per_folder = Counter(folder for folder, _ in groups)
    per_number = Counter((folder, members[0].number) for folder, members in groups)
    beside_others = root != base and any(path != root and path.suffix == root.suffix for path in base.iterdir())
    people: dict[str, int] = {}
    exams: dict[tuple[str, str], int] = {}
    cases = []
    for folder, members in groups:
        scans = [member for member in members if member.skipped in ("", NAMED_LOCALISER)]
        first = (scans or members)[0]
        name = _folder_name(folder, base)
        if per_folder[folder] > 1 or beside_others:
            name += f"_{first.number or 0}"
        if per_number[folder, first.number] > 1:  # a count would pass to another series when one is added
            name += "_" + hashlib.sha256((first.study + first.series).encode()).hexdigest()[:8]
        case = Case(
            name,
            folder if root == base else root,
            frames=tuple(frame for member in scans for frame in member.frames),
            subject=f"subject-{people.setdefault(first.person, len(people) + 1):03}",
            exam=f"exam-{exams.setdefault((first.person, first.study), len(exams) + 1):03}",
            side=first.side,
            number=first.number,
            description=first.description,
            skipped=first.skipped,
            fault=next((member.fault for member in scans if member.fault), ""),
            doubts=()
            if first.modality in ("MR", "")
            else (
                Doubt(
                    Cause.MODALITY,
                    f"the modality is {first.modality}, not MR",
                ),
            ),
        )
        cases.append(case)
    return cases


def _folder_name(folder: Path, base: Path) -> str:
    return (base.name or "series") if folder == base else folder.relative_to(base).as_posix()


def _join_folders(by_folder: dict[Path, list[Instance]]) -> list[tuple[Path, list[Instance]]]:
    """Folders that hold different slices of one series are one case; copies of a series stay apart."""
    positions = [{frame.position for member in members for frame in member.frames} for members in by_folder.values()]
    if sum(map(len, positions)) > len(set().union(*positions)):
        return list(by_folder.items())
    return [(Path(os.path.commonpath(list(by_folder))), [one for members in by_folder.values() for one in members])]


def _distinct(cases: list[Case]) -> Iterator[Case]:
    """Add the extension, then a count, to names that any file system would take for the same."""

    def folded(name: str) -> str:
        return unicodedata.normalize("NFC", name).casefold()

    counts = Counter(folded(case.name) for case in cases)
    taken = {name for name, count in counts.items() if count == 1}
    for case in cases:
        if counts[folded(case.name)] > 1:
            stem = name = case.name + image_suffix(case.path).replace(".", "_")
            copies = 1
            while folded(name) in taken:
                copies += 1
                name = f"{stem}_{copies}"
            taken.add(folded(name))
            case = replace(case, name=name)
        yield case
