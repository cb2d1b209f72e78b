"""Register every atlas to a scan: in parallel, and each only once."""

import hashlib
import io
import time
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from joblib import Parallel, cpu_count, delayed

from susan import __version__
from susan.baselines.deformable import Warp, deform, surroundings
from susan.errors import ScanError, UsageError
from susan.io.atomic import write_bytes
from susan.io.volume import Volume
from susan.registration.elastix import load_itk

DEFAULT_JOBS = 4  # at most: each process takes over 1 GB for ITK alone


@dataclass(eq=False)
class Atlas:
    """A labelled scan. Its labels are read when they are needed, so that they take no memory in between."""

    image: Volume  # a working copy
    read_labels: Callable[[], Volume]

    @cached_property
    def region(self) -> np.ndarray:
        """The part of `image` that registration compares."""
        return surroundings(self.read_labels(), self.image.grid)


class Registration(NamedTuple):
    """The result of registering one atlas to one scan."""

    atlas: Atlas
    warp: Warp | None  # None where it failed
    seconds: float


class Registrations:
    """Registers atlases to scans, and keeps each result on disk.

    Args:
        atlases: The atlases.
        folder: Where the results are kept.
        mirror: Whether an atlas may be of the other side of the body.
        jobs: How many registrations run at a time, or None for up to four.

    Raises:
        UsageError: `jobs` is not a whole number from 1.
    """

    def __init__(self, atlases: Sequence[Atlas], folder: Path, mirror: bool, jobs: int | None = None) -> None:
        if jobs is not None and (type(jobs) is not int or jobs < 1):
            raise UsageError(f"--jobs is a whole number from 1; got {jobs!r}")
        self.atlases = atlases
        self.folder = folder
        self.mirror = mirror
        self.jobs = min(jobs or min(cpu_count(), DEFAULT_JOBS), len(atlases))

    def onto(self, fixed: Volume) -> list[Registration]:
        """Return each atlas's registration to the working copy `fixed`. Those that are missing or damaged are made."""
        paths = [self._path(atlas, fixed) for atlas in self.atlases]
        due = {path: atlas for path, atlas in zip(paths, self.atlases, strict=True) if not _is_whole(path)}
        Parallel(self.jobs, max_nbytes=None)(
            delayed(_register)(atlas.image, atlas.region, fixed, self.mirror, path) for path, atlas in due.items()
        )
        return [_read_registration(atlas, path) for atlas, path in zip(self.atlases, paths, strict=True)]

    def _path(self, atlas: Atlas, fixed: Volume) -> Path:
        digest = hashlib.sha256(repr([__version__, self.mirror]).encode() + atlas.region.tobytes())
        for volume in (atlas.image, fixed):
            digest.update(volume.array.tobytes() + volume.grid.affine.tobytes())
        return self.folder.absolute() / f"{digest.hexdigest()}.npz"


def _register(moving: Volume, region: np.ndarray, fixed: Volume, mirror: bool, path: Path) -> None:
    load_itk()  # its many seconds are not the registration's
    start = time.perf_counter()
    buffer = io.BytesIO()
    try:
        parts = vars(deform(moving, region, fixed, mirror))
    except ScanError:
        parts = {}
    np.savez(buffer, seconds=time.perf_counter() - start, **parts)
    write_bytes(path, buffer.getvalue())


def _is_whole(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (FileNotFoundError, zipfile.BadZipFile):
        return False


def _read_registration(atlas: Atlas, path: Path) -> Registration:
    with np.load(path) as stored:
        parts = [stored[field.name] for field in fields(Warp) if field.name in stored]
        return Registration(atlas, Warp(*parts) if parts else None, float(stored["seconds"]))
