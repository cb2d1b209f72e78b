"""Register every atlas to a scan: in parallel, and each only once."""

import hashlib
import io
import time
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
    image: Volume  # a working copy
    read_labels: Callable[[], Volume]

    @cached_property
    def region(self) -> np.ndarray:
        return surroundings(self.read_labels(), self.image.grid)


class Registered(NamedTuple):
    atlas: Atlas
    warp: Warp | None  # None where it failed
    seconds: float


class Registrations:
    """Keeps its results in `folder`. With `mirror`, an atlas may be of the other side of the body."""

    def __init__(self, atlases: Sequence[Atlas], folder: Path, mirror: bool, jobs: int | None = None) -> None:
        if jobs is not None and (type(jobs) is not int or jobs < 1):
            raise UsageError(f"--jobs is a whole number from 1; got {jobs!r}")
        self.atlases = atlases
        self.folder = folder
        self.mirror = mirror
        self.jobs = min(jobs or min(cpu_count(), DEFAULT_JOBS), len(atlases))

    def onto(self, fixed: Volume) -> list[Registered]:
        """`fixed` is a working copy."""
        paths = [self._path(atlas, fixed) for atlas in self.atlases]
        due = {
            path: (atlas.image, atlas.region)
            for path, atlas in zip(paths, self.atlases, strict=True)
            if not path.exists()
        }
        Parallel(self.jobs, max_nbytes=None)(delayed(_register)(*due[path], fixed, self.mirror, path) for path in due)
        return [_loaded(atlas, path) for atlas, path in zip(self.atlases, paths, strict=True)]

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


def _loaded(atlas: Atlas, path: Path) -> Registered:
    with np.load(path) as stored:
        parts = [stored[field.name] for field in fields(Warp) if field.name in stored]
        return Registered(atlas, Warp(*parts) if parts else None, float(stored["seconds"]))
