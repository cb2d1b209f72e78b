"""Fit the shape model to bones whose header does not say which way they lie."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from susan.knee.shape.fit import Fit, fit_shape
from susan.knee.shape.model import ShapeModel
from susan.knee.shape.register import MIRRORS, find_poses, refine_pose

QUARTER_TURNS = np.rint(Rotation.create_group("O").as_matrix())  # the 24 that take each axis onto an axis
UP = np.array([0, 0, 1])
TOWARDS_CARTILAGE = np.array([[0, 0, -1], [0, 0, 1], [0, -1, 0]])  # from the middle of femur, tibia and patella


def fit_any_way_up(model: ShapeModel, surfaces: Sequence[np.ndarray]) -> Fit:
    """Fit the model to points on femur, tibia and patella, however they are turned."""
    found = []
    for turn in _turns_taking(surfaces[0].mean(0) - surfaces[1].mean(0), UP):
        (error, pose), (other_error, _) = find_poses(model.bones, [surface @ turn.T for surface in surfaces])
        found.append((error, other_error, pose @ from_matvec(turn)))
    error, other_error, pose = min(found, key=lambda one: one[0])
    return replace(fit_shape(model, surfaces, pose=pose), side_margin=other_error / error)


def fit_one_bone(model: ShapeModel, bone: int, surface: np.ndarray, cartilage: np.ndarray) -> Fit:
    """Fit one of the model's bones to points on a bone, however it is turned. Points of its cartilage give a start."""
    template = model.bones[bone]
    bed = np.average(template.nodes, 0, model.mean_knee.thickness[bone])
    centre = cartilage.mean(0)
    found = []
    for turn, mirror in itertools.product(_turns_taking(centre - surface.mean(0), TOWARDS_CARTILAGE[bone]), MIRRORS):
        start = from_matvec(mirror @ turn, bed - mirror @ turn @ centre)
        found.append(refine_pose([template], [surface], start))
    _, pose = min(found, key=lambda one: one[0])
    surfaces = [surface if index == bone else surface[:0] for index in range(len(model.bones))]
    return fit_shape(model, surfaces, pose=pose)


def _turns_taking(direction: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """Return the four quarter turns that take `direction` nearest to `axis`."""
    return QUARTER_TURNS[np.argsort(-QUARTER_TURNS @ direction @ axis)[:4]]
