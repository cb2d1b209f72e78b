"""Read surfaces and cartilage thickness off a label map."""

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from susan.io.geometry import box_around
from susan.io.volume import Volume

FINEST_MM = 0.7  # voxels finer than this are skipped over
RAY_MM = np.arange(-2.5, 7.5, 0.25)  # along a bone's normal: starts inside, so that a small misfit loses no cartilage


def surface_points(labels: Volume, label: int, count: int) -> np.ndarray:
    """Return up to `count` world points, spread over a label's surface except where the field of view cuts it."""
    steps = np.maximum(np.rint(FINEST_MM / labels.grid.spacing), 1).astype(int)
    inside = labels.array[:: steps[0], :: steps[1], :: steps[2]] == label
    box = box_around(inside, 1)
    faces = []
    for axis in range(3):
        edges = np.diff(inside[box], axis=axis)
        voxels = np.stack(np.unravel_index(np.flatnonzero(edges), edges.shape), 1)
        faces.append(voxels + np.eye(3)[axis] / 2 + [part.start for part in box])
    areas = np.repeat(1 / (steps * labels.grid.spacing), [len(part) for part in faces])
    if not len(areas):
        return np.zeros((0, 3))
    chosen = np.random.default_rng(0).choice(len(areas), min(count, len(areas)), p=areas / areas.sum())
    return apply_affine(labels.grid.affine, np.concatenate(faces)[chosen] * steps)


def labels_at(labels: Volume, pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the labels at (..., 3) points of the knee frame, and 255 outside the field of view."""
    indices = np.moveaxis(apply_affine(np.linalg.inv(pose @ labels.grid.affine), points), -1, 0)
    return ndimage.map_coordinates(labels.array, indices, order=0, mode="grid-constant", cval=255)


def measure_thickness(
    labels: Volume, pose: np.ndarray, label: int, points: np.ndarray, normals: np.ndarray
) -> np.ndarray:
    """Return how far a label reaches along the normals, in millimetres of the knee frame."""
    rays = points[:, None] + RAY_MM[:, None] * normals[:, None]
    return (labels_at(labels, pose, rays) == label).sum(1) * (RAY_MM[1] - RAY_MM[0])
