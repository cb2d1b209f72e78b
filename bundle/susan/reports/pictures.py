"""Strips of slices, as data URIs."""

import base64
import io

import numpy as np
from PIL import Image
from scipy import ndimage

from susan.io.volume import Volume

SLICES = 6
HEIGHT = 192  # pixels
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ((230, 159, 0), (86, 180, 233), (0, 158, 115), (240, 228, 66), (204, 121, 167), (213, 94, 0), (0, 114, 178))
TINT = 0.15


def colour(label: int) -> tuple[int, int, int]:
    return COLOURS[(label - 1) % len(COLOURS)]


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def overlay(scan: Volume, mask: Volume) -> str:
    """Outlines on slices from one end of the mask to the other."""
    filled = np.flatnonzero(mask.in_slice_order().any((1, 2)))
    indices = _spread(filled if len(filled) >= SLICES else np.arange(len(mask.in_slice_order())))
    labels = _strip(mask, indices, Image.Resampling.NEAREST)
    picture = np.stack([_grey(scan, indices)] * 3, -1)
    for label in np.unique(labels[labels > 0]).astype(int):
        region = labels == label
        picture[region] += TINT * (np.array(colour(label)) - picture[region])
        picture[region & ~ndimage.binary_erosion(region, border_value=1)] = colour(label)
    return _jpeg(picture)


def comparison(scan: Volume, translation: Volume) -> str:
    """The scan above its translation."""
    indices = _spread(np.arange(len(scan.in_slice_order())))
    return _jpeg(np.vstack([_grey(scan, indices), _grey(translation, indices)]))


def _spread(indices: np.ndarray) -> np.ndarray:
    count = min(SLICES, len(indices))
    return indices[((np.arange(count) + 0.5) * len(indices) / count).astype(int)]


def _strip(volume: Volume, indices: np.ndarray, resampling: Image.Resampling) -> np.ndarray:
    grid = volume.grid.reordered(volume.grid.slice_order())
    _, height_mm, width_mm = grid.spacing * grid.shape
    size = (int(np.clip(HEIGHT * width_mm / height_mm, 1, 4 * HEIGHT)), HEIGHT)
    slices = volume.in_slice_order()[indices].astype(np.float32)
    return np.hstack([np.asarray(Image.fromarray(one).resize(size, resampling)) for one in slices])


def _grey(volume: Volume, indices: np.ndarray) -> np.ndarray:
    strip = _strip(volume, indices, Image.Resampling.BILINEAR)
    low, high = np.percentile(strip, [0.5, 99.5])
    return 255 * np.clip((strip - low) / ((high - low) or 1), 0, 1)


def _jpeg(picture: np.ndarray) -> str:
    buffer = io.BytesIO()
    Image.fromarray(picture.astype(np.uint8)).save(buffer, "JPEG", quality=85, subsampling=0)
    return data_uri(buffer.getvalue(), "jpeg")
