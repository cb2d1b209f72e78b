"""Masks of the shape model's knees, as series in any plane would show them."""

from functools import cache

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from builders import knee_labels
from susan.io.geometry import PLANES, Grid
from susan.io.volume import Volume


@cache
def fine_knee(shapes, seed=0):
    return knee_labels(shapes, shapes.sample(np.random.default_rng(seed)), spacing=0.8)


def motion(degrees=(0, 0, 0), shift=(0, 0, 0)):
    return from_matvec(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), shift)


def labels_on(mask, grid):
    matrix = np.linalg.inv(mask.grid.affine) @ grid.affine
    return ndimage.affine_transform(mask.array, matrix, output_shape=grid.shape, order=0, mode="grid-constant")


def cut(knee, plane, slice_mm=4.0, moved=None, pixel_mm=0.6):
    """The labels in the middle of thick slices, after the knee has `moved`."""
    spacing = np.where(np.array(PLANES) == plane, slice_mm, pixel_mm)
    shape = (np.array([100, 110, 104]) / spacing).astype(int)
    grid = Grid(tuple(shape.tolist()), from_matvec(np.diag(spacing), (-48.0, -35.6, -46.4)))
    return Volume(labels_on(knee if moved is None else knee.moved(moved), grid), grid)


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())
