"""The shape model: a template, and the principal modes in which people differ from it."""

import io
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from susan.errors import UsageError
from susan.io.atomic import write_bytes
from susan.knee.shape.template import Bone

FORMAT = 1
MAX_DEVIATIONS = 2.5  # of a sampled mode
STEPS_PER_ROOT_MM = 32  # distances are stored as whole steps of their square root, which are finest at the surface


@dataclass(eq=False)
class Knee:
    """A knee has a warp for each bone, and its cartilage's thickness at each node. `size` is 1 for the mean knee.

    `menisci` are a person's own, as a signed distance in the template. By default a knee has the model's.
    """

    warps: list[np.ndarray]
    thickness: list[np.ndarray]
    size: float = 1.0
    menisci: np.ndarray | None = None

    def vector(self) -> np.ndarray:
        """Return all the warps, then all the thicknesses, in one row."""
        return np.concatenate([part.ravel() for part in (*self.warps, *self.thickness)])


@dataclass(eq=False)
class ShapeModel:
    """`mean` and each row of `modes`, one standard deviation long, are laid out as `Knee.vector`.

    The `menisci` are a signed distance in the template, and follow the tibia's warp.
    """

    bones: list[Bone]
    menisci: np.ndarray
    mean: np.ndarray
    modes: np.ndarray
    size_spread: float  # the standard deviation of the logarithm of size

    def split(self, vectors: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Return each bone's warp, and each bone's thicknesses, from the last axis of `vectors`."""
        sizes = [3 * (4 + len(bone.knots)) for bone in self.bones] + [len(bone.nodes) for bone in self.bones]
        parts = np.split(vectors, np.cumsum(sizes)[:-1], -1)
        return [part.reshape(*part.shape[:-1], part.shape[-1] // 3, 3) for part in parts[:3]], parts[3:]

    def knee(self, weights: np.ndarray, size: float = 1.0) -> Knee:
        """Return the knee that lies `weights` standard deviations along the first modes."""
        warps, thickness = self.split(self.mean + weights @ self.modes[: len(weights)])
        return Knee(warps, [part.clip(min=0) for part in thickness], size)

    def sample(self, random: np.random.Generator) -> Knee:
        """Draw a knee of random shape and size."""
        size, *weights = random.normal(size=len(self.modes) + 1).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)
        return self.knee(np.array(weights), float(np.exp(size * self.size_spread)))

    @cached_property
    def mean_knee(self) -> Knee:
        return self.knee(np.zeros(0))

    def save(self, path: Path) -> None:
        fields = np.stack([*(bone.field for bone in self.bones), self.menisci])
        arrays = {"format": FORMAT, "fields": _pack(fields), "size_spread": self.size_spread}
        arrays |= {"mean": self.mean.astype(np.float32), "modes": self.modes.astype(np.float16)}
        for index, bone in enumerate(self.bones):
            arrays |= {f"nodes{index}": bone.nodes.astype(np.float32), f"knots{index}": bone.knots}
        buffer = io.BytesIO()
        np.savez_compressed(buffer, **arrays)  # type: ignore[arg-type]
        write_bytes(path, buffer.getvalue())


def load_shape_model(path: Path) -> ShapeModel:
    """Return the model in a file. It is read again only once it has changed."""
    try:
        return _read_model(path, path.stat().st_mtime_ns)
    except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile):
        raise UsageError(f"{path} is missing or damaged, or is not a file from `susan shape build`") from None


@cache
def _read_model(path: Path, changed_ns: int) -> ShapeModel:
    with np.load(path) as stored:
        if stored["format"] != FORMAT:
            raise UsageError(f"{path} has format {stored['format']}, and this release reads {FORMAT}; upgrade SUSAN")
        roots = stored["fields"].astype(np.float32) / STEPS_PER_ROOT_MM
        *fields, menisci = roots * np.abs(roots)
        bones = [Bone(field) for field in fields]
        for index, bone in enumerate(bones):
            bone.nodes = stored[f"nodes{index}"]
            bone.knots = stored[f"knots{index}"]
        modes = stored["modes"].astype(np.float32)
        return ShapeModel(bones, menisci, stored["mean"], modes, float(stored["size_spread"]))


def _pack(distances: np.ndarray) -> np.ndarray:
    return np.rint(np.sign(distances) * np.sqrt(np.abs(distances)) * STEPS_PER_ROOT_MM).astype(np.int16)
