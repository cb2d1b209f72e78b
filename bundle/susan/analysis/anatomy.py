"""Measure the structures of a mask, and remove the specks around them."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from susan.io.geometry import box_around

MAJOR = 0.25  # of a label's largest piece: a second knee or the other tibial cartilage is above it
NEIGHBOURS = np.ones((3, 3, 3), bool)


@dataclass(frozen=True)
class Structure:
    """One label of a mask has this volume, and is in so many major pieces."""

    volume_ml: float
    pieces: int  # major ones


def measure_structure(mask: np.ndarray, spacing: np.ndarray, label: int) -> Structure:
    region = mask == label
    _, sizes = find_pieces(region[box_around(region)])
    if not sizes.any():
        return Structure(0.0, 0)
    return Structure(float(sizes.sum() * np.prod(spacing) / 1000), int((sizes >= MAJOR * sizes.max()).sum()))


def thickness_mm(slices: np.ndarray, pixel_mm: np.ndarray) -> float:
    """Return the in-plane thickness of a structure in slice order, as twice its area over its outline."""
    edges = [np.count_nonzero(np.diff(slices, axis=axis, prepend=False, append=False)) for axis in (1, 2)]
    outline = (edges[0] * pixel_mm[1] + edges[1] * pixel_mm[0]) * np.pi / 4  # pixel edges overstate a curve by 4 / pi
    return float(2 * np.count_nonzero(slices) * np.prod(pixel_mm) / outline)


def remove_specks(mask: np.ndarray) -> np.ndarray:
    """Keep major pieces, and minor ones that touch a major piece of another label, as islands of cartilage do."""
    cleaned = mask.copy("K")
    minor = []
    for label, box in enumerate(ndimage.find_objects(mask), 1):
        if not box:
            continue
        pieces, sizes = find_pieces(mask[box] == label)
        is_minor = (sizes > 0) & (sizes < MAJOR * sizes.max())
        if is_minor.any():
            where = np.nonzero(pieces)
            own = pieces[where]
            chosen = is_minor[own]
            voxels = np.stack([axis[chosen] + part.start for axis, part in zip(where, box, strict=True)])
            cleaned[*voxels] = 0
            minor.append((label, voxels, own[chosen]))
    steps = np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)])[..., None]
    last = np.c_[list(mask.shape)] - 1
    touches = [np.any([cleaned[*(voxels + step).clip(0, last)] for step in steps], 0) for _, voxels, _ in minor]
    for (label, voxels, own), touching in zip(minor, touches, strict=True):
        cleaned[*voxels[:, np.isin(own, own[touching])]] = label
    return cleaned


def likeliest(probabilities: np.ndarray) -> np.ndarray:
    """Return the argmax over the first axis, in a third of numpy's time."""
    ranks = np.arange(len(probabilities), 0, -1, dtype=np.uint8).reshape(-1, *[1] * (probabilities.ndim - 1))
    is_highest = probabilities == probabilities.max(0)
    first_rank = (is_highest * ranks).max(0)
    return (len(probabilities) - first_rank) % len(probabilities)


def find_pieces(region: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbered connected pieces, and the size of each number, which is 0 for the background."""
    pieces, count = ndimage.label(region, NEIGHBOURS)
    return pieces, np.bincount(pieces[region], minlength=count + 1)
