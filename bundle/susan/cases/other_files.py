"""Give a row to archives, and to images in formats that SUSAN does not read, so that none goes unmentioned."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from susan.io.atomic import STATE_FOLDER
from susan.io.case import Case
from susan.io.geometry import MIN_SLICES

ARCHIVES = (".zip", ".7z", ".rar", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".iso", ".mrb")
COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
NOT_SCANS = (".raw.gz", ".csv.gz", ".tsv.gz", ".json.gz", ".txt.gz", ".log.gz")
VOLUMES = {
    "a Philips PAR/REC image": (".par",),
    "a FreeSurfer image": (".mgz", ".mgh"),
    "a MINC image": (".mnc",),
    "an AFNI image": (".head",),
    "an MRtrix image": (".mif",),
    "a GIPL image": (".gipl",),
    "a VTK image": (".vti",),
    "a Scanco image": (".aim", ".isq"),
    "an HDF5 file": (".h5", ".hdf5", ".im"),
    "a MATLAB file": (".mat",),
    "a NumPy array": (".npy", ".npz"),
    "an .img file without its .hdr": (".img",),
}
PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".jp2", ".webp")
STACKS = (".tif", ".tiff")  # pictures of which one can hold a whole volume
CONVERT = "which SUSAN does not read; convert it to NIfTI"


def other_cases(paths: Sequence[Path], root: Path, base: Path) -> list[Case]:
    """Return skipped cases for those of `paths` that may hold a scan. Their names keep the extension.

    Files that hold one slice each share a row for their folder. A few pictures are no scan, and get none.
    """
    cases = []
    slices = defaultdict(list)
    for path in paths:
        name = path.name.lower()
        kind = next((kind for kind, suffixes in VOLUMES.items() if name.endswith(suffixes)), "")
        if name.endswith(NOT_SCANS):
            continue
        if name.endswith(ARCHIVES):
            cases.append(Case(_name(path, base), path, skipped=f"an archive ({path.suffix.lower()}); unpack it first"))
        elif kind:
            cases.append(Case(_name(path, base), path, skipped=f"{kind}, {CONVERT}"))
        elif name.endswith(COMPRESSED + PICTURES + STACKS):
            slices[path.parent, path.suffix.lower()].append(path)
    for (folder, suffix), files in slices.items():
        if suffix in PICTURES and root not in files and (len(files) < MIN_SLICES or _is_in_output(folder)):
            continue
        name = _name(files[0] if len(files) == 1 else folder / f"{suffix[1:]} files", base)
        reason = f"compressed ({suffix}); unpack it first" if suffix in COMPRESSED else f"{suffix} pictures, {CONVERT}"
        cases.append(Case(name, files[0], skipped=reason))
    return cases


def _name(path: Path, base: Path) -> str:
    return path.relative_to(base).as_posix()


def _is_in_output(folder: Path) -> bool:
    return any((one / STATE_FOLDER).is_dir() for one in (folder, *folder.parents))
