"""Strips of slices, as data URIs."""

import io
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from susan.io.geometry import PLANES
from susan.io.volume import Volume
from susan.reports.picture_store import data_uri

SLICES = 5
HEIGHT = 256  # pixels
# Okabe and Ito's colours, which colour-blind readers can tell apart, with white in place of their black.
COLOURS = ((230, 159, 0), (86, 180, 233), (0, 158, 115), (240, 228, 66), (204, 121, 167), (213, 94, 0), (0, 114, 178),
           (255, 255, 255))  # fmt: skip
TINT = 0.15


def colour(label: int) -> tuple[int, int, int]:
    return COLOURS[(label - 1) % len(COLOURS)]


def figure_uri(figure: Any) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=96)
    return data_uri(buffer.getvalue(), "png")


def overlay(scan: Volume, mask: Volume, guide: Volume | None = None) -> str:
    """Outlines on slices from one end of the mask to the other, then on a cut in each of the other two planes.

    With a `guide`, slices and cuts are chosen by that mask instead.
    """
    filled = np.flatnonzero((guide or mask).in_slice_order().any((1, 2)))
    indices = spread_evenly(filled if len(filled) >= SLICES else np.arange(len(mask.in_slice_order())))
    strips = [(scan.grid.plane, indices)]
    strips += [(plane, _fullest(guide or mask, plane)) for plane in PLANES if plane != scan.grid.plane]
    labels = np.hstack([_strip(mask, plane, own, Image.Resampling.NEAREST) for plane, own in strips])
    grey = _windowed(np.hstack([_strip(scan, plane, own, Image.Resampling.BILINEAR) for plane, own in strips]))
    picture = np.stack([grey] * 3, -1)
    for label in np.unique(labels[labels > 0]).astype(int):
        region = labels == label
        picture[region] += TINT * (np.array(colour(label)) - picture[region])
        picture[region & ~ndimage.binary_erosion(region, border_value=1)] = colour(label)
    return _jpeg(picture)


def comparison(scan: Volume, *others: Volume) -> str:
    """The scan above its translation and any further volumes, which cover the same field of view."""
    plane = scan.grid.plane
    count = len(scan.in_slice_order())
    strips = []
    for volume in (scan, *others):
        indices = ((spread_evenly(np.arange(count)) + 0.5) * len(volume.in_slice_order(plane)) / count).astype(int)
        strips.append(_windowed(_strip(volume, plane, indices, Image.Resampling.BILINEAR, scan)))
    return _jpeg(np.vstack(strips))


def spread_evenly(indices: np.ndarray) -> np.ndarray:
    """Return those of the slices that a picture shows."""
    count = min(SLICES, len(indices))
    return indices[((np.arange(count) + 0.5) * len(indices) / count).astype(int)]


def _fullest(mask: Volume, plane: str) -> np.ndarray:
    """The cut that shows most of the labels, counting a small label as much as a large one."""
    cuts = mask.in_slice_order(plane)
    areas = np.stack([np.bincount(cut[::2, ::2].ravel(), minlength=256)[1:] for cut in cuts])
    fullness = np.sqrt(areas / areas.max(0).clip(min=1)).sum(1)
    return np.array([fullness.argmax() if fullness.any() else len(cuts) // 2])


def _strip(
    volume: Volume, plane: str, indices: np.ndarray, resampling: Image.Resampling, sized_as: Volume | None = None
) -> np.ndarray:
    grid = (sized_as or volume).grid
    grid = grid.sliced(plane)
    _, height_mm, width_mm = grid.spacing * grid.shape
    size = (int(np.clip(HEIGHT * width_mm / height_mm, 1, 4 * HEIGHT)), HEIGHT)
    slices = volume.in_slice_order(plane)[indices].astype(np.float32)
    return np.hstack([np.asarray(Image.fromarray(one).resize(size, resampling)) for one in slices])


def _windowed(strip: np.ndarray) -> np.ndarray:
    low, high = np.percentile(strip, [0.5, 99.5])
    return 255 * np.clip((strip - low) / ((high - low) or 1), 0, 1)


def _jpeg(picture: np.ndarray) -> str:
    buffer = io.BytesIO()
    Image.fromarray(picture.astype(np.uint8)).save(buffer, "JPEG", quality=85, subsampling=0)
    return data_uri(buffer.getvalue(), "jpeg")
