"""Find how far a knee's bones are out of proportion along the axes of their grid."""

from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine, from_matvec

from susan.knee.shape.fit import Fit
from susan.knee.shape.register import POSE_POINTS, moved, pose_scale, pose_slopes, robust_step

TOLERANCES_MM = (8, 6, 4, 4, 3, 3, 3, 3)
PRIOR = np.array([1e-3, 1e-3, 1e-3, 1, 1, 1, 1, 1, 1])  # against a shift, a turn and each stretch


@dataclass(frozen=True)
class Stretch:
    """The axis along which the bones are most out of proportion.

    Attributes:
        axis: Its index.
        factor: Their length along it over the mean knee's, divided by the same for the other two axes.
        error_mm: Their mean distance from the mean knee, once all three stretches are undone.
    """

    axis: int
    factor: float
    error_mm: float


def find_stretch(fit: Fit, directions: np.ndarray) -> Stretch:
    """Lay the mean femur and tibia on those of `fit`, with a scale of its own along each column of `directions`."""
    bones = fit.model.bones[:2]
    scales = np.zeros(3)  # logarithms
    centre = np.linalg.inv(fit.pose)[:3, 3]
    along_axes = [(surface[:POSE_POINTS] - centre) @ directions for surface in fit.surfaces[:2]]
    pose = fit.pose @ from_matvec(directions, centre)
    for tolerance in TOLERANCES_MM:
        stretched = [points * np.exp(scales) for points in along_axes]
        points = [apply_affine(pose, part) for part in stretched]
        errors = np.concatenate([bone.distance(part) for bone, part in zip(bones, points, strict=True)])
        normals = np.concatenate([bone.normal(part) for bone, part in zip(bones, points, strict=True)])
        by_scale = np.concatenate(stretched) * (normals @ pose[:3, :3])
        slopes = np.hstack([pose_slopes(np.concatenate(points), normals)[:, :6], by_scale])
        step = robust_step(slopes, errors, tolerance, PRIOR, np.append(np.zeros(6), scales))
        pose = moved(pose, np.append(step[:6], 0))
        scales = scales + step[6:]
    excess = (scales.sum() - scales) / 2 - scales  # bones that must be shrunk are too long
    axis = int(np.abs(excess).argmax())
    return Stretch(axis, float(np.exp(excess[axis])), float(np.abs(errors).mean()) / pose_scale(pose))
