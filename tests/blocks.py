"""A scan of two bright blocks and its mask, whose places in the patient are known, for testing pictures."""

import nibabel as nib
import numpy as np

from susan.io.geometry import Grid
from susan.io.volume import Volume

LABELS = ("bone", "cartilage")
SPACINGS = {"sagittal": (3, 1, 1.2), "coronal": (1, 3, 1.2), "axial": (1, 1.2, 3)}
SIZE_MM = 72
# The least and the greatest corner, to the right, anterior and superior. They lie on the voxels' edges in every plane.
BONE_MM = ((6, 6, 6), (66, 66, 24))
CARTILAGE_MM = ((30, 36, 30), (54, 60, 60))
LANDMARK_MM = ((42, 48, 42), (48, 54, 54))  # brighter, and right of, before and above the middle of the cartilage


def blocks(plane="sagittal", order=((0, 1), (1, 1), (2, 1)), is_posed=True):
    spacing = np.array(SPACINGS[plane])
    shape = np.rint(SIZE_MM / spacing).astype(int)
    image = np.zeros(shape, np.float32)
    labels = np.zeros(shape, np.uint8)
    for corners, label, signal in ((BONE_MM, 1, 30), (CARTILAGE_MM, 2, 600), (LANDMARK_MM, 2, 1000)):
        box = tuple(map(slice, *np.rint(corners / spacing).astype(int)))
        image[box] = signal
        labels[box] = label
    order = np.array(order)
    grid = Grid(image.shape, nib.affines.from_matvec(np.diag(spacing), spacing / 2)).reordered(order)
    image, labels = (nib.orientations.apply_orientation(array, order) for array in (image, labels))
    return Volume(image, grid, is_posed=is_posed), Volume(labels, grid)


def extent(region):
    """Return the first and last row and column of a picture's true pixels."""
    pixels = np.argwhere(region)
    return np.concatenate([pixels.min(0), pixels.max(0)])


def outline_and_block(picture):
    """Return the extents of the cartilage's pink outline and of its bright block, in an RGB picture."""
    red, green, blue = np.moveaxis(np.asarray(picture)[..., :3].astype(int), -1, 0)
    return extent((red - green > 100) & (blue > green)), extent((green > 80) & (abs(red - green) < 10))
