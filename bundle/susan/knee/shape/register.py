"""Bring a knee's surface points onto the template, by Gauss-Newton steps on its signed distances."""

from collections.abc import Sequence

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy.linalg import solve
from scipy.spatial.transform import Rotation

from susan.knee.shape.template import Bone

JOINT_MM = 6.0  # the tibia's top slab, whose middle is near the joint's centre
# Each step's tolerance in mm, beyond which a point counts less and less.
POSE_STEPS = (20, 20, 12, 8, 6, 4, 4, 3, 3, 3)
# The same, and the weight against bending: stiff at first, so that a bone moves as a whole before it changes form.
WARP_STEPS = ((8, 1), (4, 0.1), (3, 3e-3), (2, 3e-4), (1.5, 1e-4), (1, 6e-5))
LINEAR_STIFFNESS = 1e-3
POSE_POINTS = 600  # on each bone
MIRRORS = (np.eye(3), np.diag([-1.0, 1, 1]))  # that make a right knee of a right one, and of a left one


def robust_step(
    slopes: np.ndarray, errors: np.ndarray, tolerance: float, prior: np.ndarray, at: np.ndarray
) -> np.ndarray:
    """The change of parameters `at` that lowers the mean Cauchy loss of `errors`, plus `prior` times their squares."""
    weighted = slopes / (len(errors) * (1 + (errors / tolerance) ** 2))[:, None].astype(slopes.dtype)
    return -solve(weighted.T @ slopes + np.diag(prior), weighted.T @ errors + prior * at, assume_a="pos")


def pose_slopes(points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """How distances change with a shift, a turn and a scale."""
    return np.hstack([normals, np.cross(points, normals), (points * normals).sum(1, keepdims=True)])


def moved(pose: np.ndarray, step: np.ndarray) -> np.ndarray:
    return from_matvec(Rotation.from_rotvec(step[3:6]).as_matrix() * np.exp(step[6]), step[:3]) @ pose


def pose_scale(pose: np.ndarray) -> float:
    return float(np.abs(np.linalg.det(pose[:3, :3])) ** (1 / 3))


def joint_centre(tibia: np.ndarray) -> np.ndarray:
    return tibia[tibia[:, 2] >= np.percentile(tibia[:, 2], 97) - JOINT_MM].mean(0)


def find_poses(bones: Sequence[Bone], surfaces: Sequence[np.ndarray]) -> list[tuple[float, np.ndarray]]:
    """Return the error and pose as a right and as a left knee, the better first. Femur and tibia alone decide."""
    centre = joint_centre(surfaces[1])
    found = [refine_pose(bones[:2], surfaces[:2], from_matvec(mirror, -mirror @ centre)) for mirror in MIRRORS]
    return sorted(found, key=lambda one: one[0])


def refine_pose(bones: Sequence[Bone], surfaces: Sequence[np.ndarray], pose: np.ndarray) -> tuple[float, np.ndarray]:
    """Move `pose` until each surface lies on its bone. Return the mean error in millimetres, and the pose."""
    prior = np.array([1e-3, 1e-3, 1e-3, 1, 1, 1, 20])
    for tolerance in POSE_STEPS:
        points = [apply_affine(pose, surface[:POSE_POINTS]) for surface in surfaces]
        errors = np.concatenate([bone.distance(part) for bone, part in zip(bones, points, strict=True)])
        normals = np.concatenate([bone.normal(part) for bone, part in zip(bones, points, strict=True)])
        at = np.append(np.zeros(6), np.log(pose_scale(pose)))
        pose = moved(pose, robust_step(pose_slopes(np.concatenate(points), normals), errors, tolerance, prior, at))
    return float(np.abs(errors).mean()) / pose_scale(pose), pose


def find_warp(bone: Bone, points: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """The smooth warp that takes `points`, in the knee frame, onto `bone`. It starts as a `shift`."""
    features = bone.features(points)
    warp = np.zeros((features.shape[1], 3))
    warp[0] = shift
    for tolerance, stiffness in WARP_STEPS:
        onto = points + features @ warp
        slopes = (features[:, :, None] * bone.normal(onto)[:, None].astype(np.float32)).reshape(len(points), -1)
        prior = np.repeat([1e-5, *[LINEAR_STIFFNESS] * 3, *[stiffness] * len(bone.knots)], 3)
        warp += robust_step(slopes, bone.distance(onto), tolerance, prior, warp.ravel()).reshape(-1, 3)
    return warp
