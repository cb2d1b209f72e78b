"""Read a case of any format as a clean volume, or refuse it with the cause."""

import hashlib
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from susan.doubts import Cause, Doubt
from susan.errors import ScanError, SkippedScan
from susan.io.appearance import apparent_content
from susan.io.broken_voxels import mend_voxels
from susan.io.case import ITK_SUFFIXES, Case, file_digest, image_suffix
from susan.io.content import Content, why_skipped
from susan.io.dicom.read_seg import open_dicom_seg
from susan.io.dicom.series import open_series
from susan.io.geometry import Grid
from susan.io.nifti import open_nifti
from susan.io.sidecar import sidecar_path
from susan.io.volume import Stored, Volume
from susan.io.voxel_files import voxel_files

READ_ERRORS = (OSError, EOFError, ValueError, RuntimeError, zlib.error, ImageFileError, HeaderDataError)
LEAST_ECHOES = 3  # of a decay that can be fitted
SHORTEST_SPIN_ECHO_MS = 5.0  # a refocusing pulse leaves no time for an earlier echo, or for a closer pair
LISTED_VOLUMES = 32


@dataclass(frozen=True, eq=False)
class Echoes:
    """The magnitude images of a multi-echo scan.

    Args:
        times_ms: The echo times, rising.
        signal: (echo, *grid.shape) in float32, on one common scale.
        is_gradient_echo: As the headers say. Where they do not, it is true if the first echo time, or the gap between
            two, is under 5 ms.
    """

    times_ms: np.ndarray
    signal: np.ndarray
    grid: Grid
    is_gradient_echo: bool


def open_case(case: Case) -> list[Stored]:
    """Return every volume that the case holds, from headers alone: magnitude images first, and maps last."""
    if case.fault:
        raise ScanError(case.fault)
    if case.frames:
        return open_series(case.frames)
    with reading():
        if case.is_dicom_seg:
            return open_dicom_seg(case.path)
        if image_suffix(case.path) in ITK_SUFFIXES:
            from susan.io.itk import open_itk

            volumes = open_itk(case.path)
        else:
            volumes = [volume for path in case.files for volume in open_nifti(path)]
    if len(volumes) > 1 and not any(volume.unit for volume in volumes):  # then they are what a map is made from
        volumes = [replace(one, content=Content.MAGNITUDE) if one.content is Content.MAP else one for one in volumes]
    volumes.sort(key=lambda volume: (volume.content, volume.echo_ms))
    return [volume.restated(case.orientation) for volume in volumes]


def chosen_volume(case: Case) -> tuple[Stored, int]:
    """Return the volume that is read as the case's scan, and how many the case has."""
    volumes = open_case(case)
    return volumes[_chosen_index(volumes, case.echo)], len(volumes)


def read_volume(case: Case) -> Volume:
    """Return the voxels of the chosen volume as they are stored."""
    volumes = open_case(case)
    return _read(volumes, _chosen_index(volumes, case.echo))


def read_scan(case: Case) -> Volume:
    """Return a float32 image in which non-finite and hot voxels have their neighbours' value.

    Raises:
        SkippedScan: It is a parameter map or a phase image, and was not chosen as one. If it was, it has a doubt.
        ScanError: It cannot be read.
    """
    volumes = open_case(case)
    index = _chosen_index(volumes, case.echo)
    scan = _read(volumes, index)
    with _enough_memory(), np.errstate(over="ignore"):
        scan.array = np.require(scan.array, np.float32, "W")
        content = volumes[index].content
        is_chosen = case.is_chosen or (index > 0 and not content.is_anatomy)
        noun = content.noun
        if content.is_anatomy:
            content = apparent_content(scan.array, scan.grid.slice_axis)
            noun = f"by its voxels {content.noun}"
        if not content.is_anatomy:
            if not is_chosen:
                raise SkippedScan(why_skipped(noun))
            scan.doubts.append(Doubt(Cause.MODALITY, f"it is {noun}, not an anatomical scan"))
        scan.notes += mend_voxels(scan.array)
    return scan


def read_echoes(case: Case) -> Echoes | None:
    """Return the case's echoes, whichever of them is chosen. With fewer than three, return None and read no voxel."""
    echoes = _timed_echoes(open_case(case))
    if len(echoes) < LEAST_ECHOES:
        return None
    grid = echoes[0].grid
    times_ms = np.array([echo.echo_ms for echo in echoes])
    with reading():
        signal = np.empty((len(echoes), *grid.shape), np.float32)
        for index, echo in enumerate(echoes):
            array = echo.read()
            try:
                signal[index] = Volume(array, echo.grid).on(grid)
            except ScanError as error:
                raise ScanError(f"its echoes are {error}") from None
    is_gradient_echo = echoes[0].is_gradient_echo
    if is_gradient_echo is None:
        is_gradient_echo = bool(np.diff(times_ms, prepend=0).min() < SHORTEST_SPIN_ECHO_MS)
    return Echoes(times_ms, signal, grid, is_gradient_echo)


def read_map(case: Case) -> Volume:
    """Return the true values of a parameter map in float32, with their unit. It may lie inside an echo series.

    Raises:
        ScanError: It cannot be read, or the case holds several volumes, of which not just one is a map.
    """
    volumes = open_case(case)
    maps = [volume for volume in volumes if volume.content is Content.MAP] or volumes
    if len(maps) > 1 and case.echo:
        maps = [volumes[_chosen_index(volumes, case.echo)]]
    if len(maps) > 1:
        raise ScanError(f"holds {_listed(volumes)}, not one map")
    with reading():
        return maps[0].as_volume(np.asarray(maps[0].read(), np.float32))


def fingerprint(case: Case) -> str:
    """Return a digest of the case's bytes, with those of its sidecars, whatever its files are called."""
    with reading():
        paths = set(case.files)
        for path in () if case.frames else case.files:
            paths.update(voxel_files(path), filter(Path.is_file, [sidecar_path(path)]))
        digests = sorted(map(file_digest, paths))
    return hashlib.sha256(repr(digests).encode()).hexdigest()


def scan_hash(scan: Volume) -> "hashlib._Hash":
    """Return a hash of the scan's voxels and their size, whatever its format and axis order."""
    return hashlib.sha256(scan.in_slice_order().tobytes() + repr(scan.grid.sliced().spacing.round(3).tolist()).encode())


@contextmanager
def reading() -> Iterator[None]:
    """Turn what the readers' libraries raise into a `ScanError`."""
    try:
        with _enough_memory():
            yield
    except (FileNotFoundError, PermissionError) as error:
        raise ScanError(f"cannot be opened: {error.strerror or error}") from error
    except READ_ERRORS as error:
        raise ScanError("the file is damaged or cut off") from error  # libraries' messages hold whole paths


@contextmanager
def _enough_memory() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise ScanError("too large for the memory that is free on this computer") from None


def _timed_echoes(volumes: Sequence[Stored]) -> list[Stored]:
    """Return the magnitude images if each has an echo time of its own, and else none."""
    images = [volume for volume in volumes if volume.content is Content.MAGNITUDE]
    times = {round(volume.echo_ms, 1) for volume in images} - {0}
    return images if len(times) == len(images) else []


def _chosen_index(volumes: Sequence[Stored], echo: int | None) -> int:
    if len(volumes) == 1:
        return 0
    if echo is None:
        images = sum(volume.content <= Content.SEPARATED for volume in volumes)
        if images == 1 or 0 < images == len(_timed_echoes(volumes)):
            return 0
    elif echo <= len(volumes):
        return echo - 1
    raise ScanError(f"holds {_listed(volumes)}; choose one with --echo N")


def _listed(volumes: Sequence[Stored]) -> str:
    names = (f"{n}: {volume.description or f'volume {n}'}" for n, volume in enumerate(volumes[:LISTED_VOLUMES], 1))
    return f"{len(volumes)} echoes or volumes ({', '.join(names)})"


def _read(volumes: Sequence[Stored], index: int) -> Volume:
    stored = volumes[index]
    with reading():
        volume = stored.as_volume(stored.read())
    header = stored.header
    if not (stored.is_posed or header is None or header["qform_code"] or header["sform_code"]):
        volume.notes.append("the header has no orientation, so axes were taken as left, anterior, superior")
    if len(volumes) > 1:
        which = f" ({stored.description})" if stored.description else ""
        volume.notes.append(f"echo {index + 1} of {len(volumes)}{which}")
    return volume
