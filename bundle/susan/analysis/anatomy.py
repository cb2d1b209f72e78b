"""Measure the structures of a mask, and remove the specks around them."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

MAJOR = 0.25  # of a label's largest piece: a second knee or the other tibial cartilage is above it
NEIGHBOURS = np.ones((3, 3, 3), bool)


@dataclass(frozen=True)
class Structure:
    volume_ml: float
    pieces: int  # major ones


def measure(mask: np.ndarray, spacing: np.ndarray, label: int) -> Structure:
    _, sizes = pieces_of(mask == label)
    if not sizes.any():
        return Structure(0.0, 0)
    return Structure(float(sizes.sum() * np.prod(spacing) / 1000), int((sizes >= MAJOR * sizes.max()).sum()))


def thickness_mm(slices: np.ndarray, pixel_mm: np.ndarray) -> float:
    """In-plane thickness of a structure in slice order, as twice its area over its outline."""
    edges = [np.count_nonzero(np.diff(slices, axis=axis, prepend=False, append=False)) for axis in (1, 2)]
    outline = (edges[0] * pixel_mm[1] + edges[1] * pixel_mm[0]) * np.pi / 4  # pixel edges overstate a curve by 4 / pi
    return float(2 * np.count_nonzero(slices) * np.prod(pixel_mm) / outline)


def remove_specks(mask: np.ndarray) -> np.ndarray:
    """Keep major pieces, and minor ones that touch a major piece of another label, as islands of cartilage do."""
    labels = [label for label, box in enumerate(ndimage.find_objects(mask), 1) if box]
    major = np.zeros(mask.shape, bool)
    for label in labels:
        pieces, sizes = pieces_of(mask == label)
        major |= (sizes >= MAJOR * sizes.max())[pieces]
    minor = (mask > 0) & ~major
    beside_major = ndimage.binary_dilation(major, mask=minor)
    cleaned = np.where(major, mask, 0)
    for label in labels:
        pieces, _ = ndimage.label(minor & (mask == label), NEIGHBOURS)
        touching = np.unique(pieces[beside_major])
        cleaned[np.isin(pieces, touching[touching > 0])] = label
    return cleaned


def pieces_of(region: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Numbered connected pieces, and the size of each number (0 for the background)."""
    pieces, count = ndimage.label(region, NEIGHBOURS)
    return pieces, np.bincount(pieces[region], minlength=count + 1)
