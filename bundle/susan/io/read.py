"""Read a case of any format as a clean volume, or refuse it with the cause."""

import hashlib
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from susan.errors import ScanError
from susan.io.case import NIFTI_SUFFIXES, Case, file_digest, image_suffix
from susan.io.dicom.series import open_series
from susan.io.nifti import open_nifti
from susan.io.percentiles import end_percentiles
from susan.io.volume import Stored, Volume

HOT = 3.0  # ranges of the other voxels; further out than this, a voxel is a fault and not tissue
READ_ERRORS = (OSError, EOFError, ValueError, RuntimeError, zlib.error, ImageFileError, HeaderDataError)


def open_case(case: Case) -> list[Stored]:
    """Every volume that the case holds, from headers alone."""
    if case.fault:
        raise ScanError(case.fault)
    if case.frames:
        return open_series(case.frames)
    with reading():
        if image_suffix(case.path) in NIFTI_SUFFIXES:
            return open_nifti(case.path)
        from susan.io.itk import open_itk

        return open_itk(case.path)


def chosen_volume(case: Case) -> tuple[Stored, int]:
    """The case's echo, and how many it has."""
    volumes = open_case(case)
    index = 0 if len(volumes) == 1 else (case.echo or 0) - 1
    if not 0 <= index < len(volumes):
        listed = ", ".join(f"{n}: {volume.description or f'volume {n}'}" for n, volume in enumerate(volumes[:32], 1))
        raise ScanError(f"holds {len(volumes)} echoes or volumes ({listed}); choose one with --echo N")
    return volumes[index], len(volumes)


def read_volume(case: Case) -> Volume:
    """The voxels as stored."""
    stored, count = chosen_volume(case)
    with reading():
        volume = Volume(stored.read(), stored.grid, stored.header)
    if stored.header is not None and not (stored.header["qform_code"] or stored.header["sform_code"]):
        volume.notes.append("the header has no orientation, so axes were taken as left, anterior, superior")
    if case.echo and (count > 1 or case.echo > 1):
        volume.notes.append(f"echo {min(case.echo, count)} of {count}")
    return volume


def read_scan(case: Case) -> Volume:
    """A float32 image in which non-finite and hot voxels have their neighbours' value."""
    volume = read_volume(case)
    with np.errstate(over="ignore"):
        array = volume.array = np.require(volume.array, np.float32, "W")
    broken = ~np.isfinite(array)
    if broken.all():
        raise ScanError("no voxel is a finite number")
    if count := np.count_nonzero(broken):
        volume.notes.append(f"{count} non-finite voxels (NaN or infinite) were filled in")
    low, high = end_percentiles(array[~broken] if count else array, 0.1)
    least = low - HOT * (high - low)
    most = high + HOT * (high - low)
    if high > low and (count or array.min() < least or array.max() > most):
        broken |= (array > most) | (array < least)
        if hot := np.count_nonzero(broken) - count:
            volume.notes.append(f"{hot} voxels far outside the intensity range were filled in")
    if broken.any():
        _fill(array, broken, low)
    if array.min() == array.max():
        raise ScanError(f"a constant volume: every voxel is {array.min():g}")
    return volume


def fingerprint(case: Case) -> str:
    """A digest of the case's bytes, whatever its files are called."""
    paths: set[Path | None] = {frame.path for frame in case.frames} or {case.path}
    if case.path.suffix.lower() in (".mhd", ".nhdr"):
        from susan.io.itk import voxel_file

        paths.add(voxel_file(case.path))
    with reading():
        digests = sorted(file_digest(path) for path in paths if path)
    return hashlib.sha256(repr(digests).encode()).hexdigest()


def scan_hash(scan: Volume) -> "hashlib._Hash":
    """Of its voxels and their size, whatever its format and axis order."""
    return hashlib.sha256(scan.in_slice_order().tobytes() + repr(scan.grid.sliced().spacing.round(3).tolist()).encode())


def _fill(array: np.ndarray, broken: np.ndarray, background: float) -> None:
    """Give each broken voxel the mean of its sound neighbours, or the background value where it has none."""
    where = np.nonzero(broken)
    array[where] = 0
    total = np.zeros(len(where[0]))
    count = np.zeros(len(where[0]))
    for axis in range(3):
        for step in (-1, 1):
            moved = np.clip(where[axis] + step, 0, array.shape[axis] - 1)
            neighbour = (*where[:axis], moved, *where[axis + 1 :])
            total += array[neighbour]
            count += ~broken[neighbour]
    array[where] = np.where(count > 0, total / np.maximum(count, 1), background)


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, PermissionError) as error:
        raise ScanError(f"cannot be opened: {error.strerror or error}") from error
    except READ_ERRORS as error:
        raise ScanError("the file is damaged or cut off") from error  # libraries' messages hold whole paths
