"""Fit the shape model to bone surfaces, which may be partial or partly wrong."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine

from susan.knee.shape.model import Knee, ShapeModel
from susan.knee.shape.register import find_poses, moved, pose_scale, pose_slopes, robust_step
from susan.knee.shape.template import in_template

TOLERANCES_MM = (6, 4, 3, 2, 1.5, 1.5)
MODE_PRIOR = 3e-3  # the squared millimetres of misfit that one standard deviation of a mode must gain
CLEAR_SIDE = 1.3  # the least margin; real label maps give 1.4 to 3.5
WORST_MM = 10.0  # a point further off counts as this far


@dataclass(eq=False)
class Fit:
    """The shape model, laid on one knee."""

    model: ShapeModel
    pose: np.ndarray
    knee: Knee
    weights: np.ndarray  # of the modes
    surfaces: Sequence[np.ndarray]  # the world points that it was fitted to
    side_margin: float = 1.0  # the other side's misfit over this one's; 1 where the side was given

    @property
    def side(self) -> str:
        """The side that the knee was fitted as. It is true only where the header's axes are."""
        return "right" if np.linalg.det(self.pose) > 0 else "left"

    @property
    def is_side_clear(self) -> bool:
        return self.side_margin >= CLEAR_SIDE

    def to_template(self, bone: int, points: np.ndarray) -> np.ndarray:
        return self.model.bones[bone].warped(apply_affine(self.pose, points), self.knee.warps[bone])

    def to_world(self, bone: int, points: np.ndarray) -> np.ndarray:
        return apply_affine(np.linalg.inv(self.pose), self.model.bones[bone].unwarped(points, self.knee.warps[bone]))

    def errors_mm(self, bone: int, points: np.ndarray) -> np.ndarray:
        """Return the signed distances from the fitted bone, of the world points within the template's length."""
        onto = self.to_template(bone, points)
        return self.model.bones[bone].distance(onto[in_template(onto)]) * self.knee.size

    def misfit_mm(self, bone: int, points: np.ndarray) -> float:
        """Return the mean of those distances, which is infinite where there is none."""
        errors = np.abs(self.errors_mm(bone, points))
        return float(errors.clip(max=WORST_MM).mean()) if len(errors) else np.inf


def fit_shape(
    model: ShapeModel, surfaces: Sequence[np.ndarray], modes: int | None = None, pose: np.ndarray | None = None
) -> Fit:
    """Fit the model to `surfaces`, which are world points on femur, tibia and patella.

    The patella may have none. With a `pose` to start from, any bone may have none.
    """
    weights = np.zeros(len(model.modes[:modes]))
    mode_warps = [part.transpose(1, 2, 0) for part in model.split(model.modes[:modes])[0]]  # feature, axis, mode
    prior = np.array([1e-4, 1e-4, 1e-4, 0.1, 0.1, 0.1, 1, *[MODE_PRIOR] * len(weights)])
    side_margin = 1.0
    if pose is None:
        (error, pose), (other_error, _) = find_poses(model.bones, surfaces)
        side_margin = other_error / error
    for tolerance in TOLERANCES_MM:
        slopes = []
        errors = []
        for bone, surface, warp, by_mode in zip(
            model.bones, surfaces, model.knee(weights).warps, mode_warps, strict=True
        ):
            points = apply_affine(pose, surface)
            points = points[in_template(points)]
            features = bone.features(points)
            onto = points + features @ warp
            normals = bone.normal(onto)
            along_modes = (np.tensordot(features, by_mode, 1) * normals[..., None]).sum(1)
            slopes.append(np.hstack([pose_slopes(points, normals), along_modes]))
            errors.append(bone.distance(onto))
        at = np.concatenate([np.zeros(6), [np.log(pose_scale(pose))], weights])
        step = robust_step(np.vstack(slopes), np.concatenate(errors), tolerance, prior, at)
        pose = moved(pose, step)
        weights = weights + step[7:]
    return Fit(model, pose, model.knee(weights, 1 / pose_scale(pose)), weights, surfaces, side_margin)
