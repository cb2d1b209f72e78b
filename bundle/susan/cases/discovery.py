"""Find the cases in a file or folder tree, and give each a name of its own."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from susan.cases.dicom_cases import dicom_cases, folder_name
from susan.cases.identity import identify_file
from susan.cases.image_files import file_cases
from susan.cases.other_files import other_cases
from susan.cases.studies import studies_cases, studies_root
from susan.errors import ScanError
from susan.io.case import Case, image_stem, image_suffix
from susan.io.dicom.headers import read_instance

NOT_USER_FOLDERS = ("__MACOSX", "$RECYCLE.BIN", "System Volume Information")
MAX_DEPTH = 40  # folders below the input
PAIR_PARTS = (".img", ".img.gz", ".mat")  # what lies beside an .hdr


def discover(root: Path, *exclude: Path) -> list[Case]:
    """Return all cases at or below `root` and outside the folders `exclude`, sorted by name."""
    root = _header_of(Path(os.path.abspath(root)))  # noqa: PTH100 - resolve() would rename a linked file
    base = root if root.is_dir() else root.parent
    paths, cases = _walk(root, exclude)
    images = [path for path in paths if image_suffix(path)]
    parts = {str(path.with_name(image_stem(path) + suffix)).lower() for path in images for suffix in PAIR_PARTS}
    instances = []
    others = []
    for path in paths:
        if image_suffix(path) or str(path).lower() in parts:
            continue
        try:
            if instance := read_instance(path):
                instances.append(instance)
            else:
                others.append(path)
        except (ScanError, OSError) as error:
            fault = f"a file cannot be opened: {error.strerror}" if isinstance(error, OSError) else str(error)
            cases.append(Case(f"{folder_name(path.parent, base)}_damaged", path, fault=fault))
    cases += file_cases(images, base) + dicom_cases(instances, root, base) + other_cases(others, root, base)
    cases = list(_distinct(cases))
    if studies := studies_root(root):
        cases = studies_cases(studies, cases)
    return sorted((case if case.person else identify_file(case, base) for case in cases), key=lambda case: case.name)


def _header_of(path: Path) -> Path:
    """Return the .hdr of a pair whose .img was given, and any other path as it is."""
    header = path.parent / path.name.replace(".img", ".hdr").replace(".IMG", ".HDR")
    return header if path.is_file() and image_suffix(header) and header.is_file() else path


def _walk(root: Path, exclude: Sequence[Path]) -> tuple[list[Path], list[Case]]:
    """Return the files, and a failed case for each folder that is not searched."""
    if not root.is_dir():
        return [root], []
    paths: list[Path] = []
    failed = []

    def refuse(folder: Path, fault: str) -> None:
        failed.append(Case(folder.relative_to(root).as_posix(), folder, fault=fault))

    def refuse_unreadable(error: OSError) -> None:
        refuse(Path(error.filename), "the folder cannot be read")

    for top, folders, files in os.walk(root, followlinks=True, onerror=refuse_unreadable):
        here = Path(top)
        if len(here.parts) - len(root.parts) > MAX_DEPTH:
            refuse(here, f"folders are nested too deeply: the limit is {MAX_DEPTH} below the input")
            folders.clear()
            continue
        closed = {path.resolve() for path in (here, *here.parents, *exclude)}  # a link upwards never ends
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".") and name not in NOT_USER_FOLDERS and (here / name).resolve() not in closed
        )
        visible = (here / name for name in sorted(files) if not name.startswith("."))
        paths += (path for path in visible if path.is_file() or image_suffix(path))
    return paths, failed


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
