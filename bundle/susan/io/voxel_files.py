"""The files that hold the voxels of a detached header: .mhd, .nhdr or .hdr."""

import re
import shutil
from pathlib import Path

from susan.errors import ScanError

DATA_LINE = re.compile(rb"^(ElementDataFile\s*=|data ?file:)[ \t]*(.+?)[ \t\r]*$", re.M)
NUMBERED = re.compile(r"([^%]*%\d{0,2}d[^%]*?)\s+(\d+)\s+(\d+)(?:\s+(-?[1-9]\d*))?(?:\s+\d+)?")
MAX_FILES = 65536


def voxel_files(path: Path) -> list[Path]:
    """Return none for a file that holds its own voxels.

    Raises:
        ScanError: One of them is missing.
    """
    if found := re.fullmatch(r"(.*\.)(hdr)(\.gz)?", path.name, re.I):
        names = [found[1] + ("IMG" if found[2].isupper() else "img") + (found[3] or "")]
    else:
        names = _named_in(path.read_bytes()) if path.suffix.lower() in (".mhd", ".nhdr") else []
    for name in names:
        if not (path.parent / name).is_file():
            raise ScanError(f"its voxels are in {Path(name).name}, which is missing")
    return [path.parent / name for name in names]


def copy_with_plain_names(path: Path, folder: Path) -> Path:
    """Copy a file and its voxel files into `folder`, under names in ASCII, and return the copy of `path`."""
    copy = folder / ("image" + path.suffix if path.suffix.isascii() else "image")
    sources = voxel_files(path) if path.suffix.lower() in (".mhd", ".nhdr") else []
    if not sources:
        return shutil.copyfile(path, copy)
    names = [shutil.copyfile(source, folder / f"{index}.raw").name for index, source in enumerate(sources)]
    listed = "\n".join(["LIST", *names] if len(names) > 1 else names).encode()
    before, key, value, after = DATA_LINE.split(path.read_bytes(), 1)
    copy.write_bytes(before + key + b" " + listed + (b"\n" if value.startswith(b"LIST") or names[1:] else after))
    return copy


def _named_in(header: bytes) -> list[str]:
    line = DATA_LINE.search(header)
    value = line[2].decode(errors="surrogateescape") if line else "LOCAL"
    if not line or value.upper() == "LOCAL":
        return []
    if re.fullmatch(r"LIST(\s+\d[dD]?)?", value):
        lines = header[line.end() :].decode(errors="surrogateescape").splitlines()
        return [name.strip() for name in lines if name.strip()]
    if numbered := NUMBERED.fullmatch(value):
        step = int(numbered[4] or 1)
        numbers = range(int(numbered[2]), int(numbered[3]) + (1 if step > 0 else -1), step)
        return [numbered[1] % number for number in numbers[:MAX_FILES]]
    return [value]
