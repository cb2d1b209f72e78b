"""Segment a knee with the shape model alone."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine

from susan.io.geometry import Grid
from susan.io.volume import Volume
from susan.knee.shape.active import ActiveBone, Stage, pooling_matrix
from susan.knee.shape.fit import Fit
from susan.knee.shape.model import ShapeModel
from susan.knee.shape.profiles import Profiles, prepare_image
from susan.knee.shape.register import pose_scale
from susan.knee.shape.search import find_joint_candidates
from susan.knee.shape.template import BONES, CORNER
from susan.knee.shape.trilinear import trilinear
from susan.registration.resample import interpolation_matrix

CANDIDATES = 3  # places where the joint may be
FINALISTS = 3  # knees that go on after the rough stages
ROUGH = [Stage(12, 10, 5, 3)] * 3 + [Stage(12, 7, 5, 0.3)] * 3 + [Stage(12, 5, 5, 0.05)] * 2
CLOSER = [Stage(5, 8, 5, 0.02)] * 3 + [Stage(5, 6, 4, 0.008)] * 3 + [Stage(5, 4, 4, 0.004)] * 2
FINE = [Stage(2, 4, 3, 0.002)] * 3
RELAXING_MM = ((3, 4), (2, 3), (1.5, 2.2))  # reach and smoothing
LATTICE_MM = 4.0  # warps are worked out this far apart
THINNEST_MM = 0.4
MAX_TWIST_DEGREES = 15.0  # a knee bends, but turns little in any other way
MIRRORS = (np.eye(4), np.diag([-1.0, 1, 1, 1]))


class Segmentation(NamedTuple):
    mask: Volume
    support: list[float]  # of femur and tibia; see ActiveBone
    twist_degrees: float


def segment_knee(model: ShapeModel, forms: Profiles, scan: Volume) -> Segmentation:
    """Try a few places, as a left and a right knee with dark and bright marrow, and segment from the best."""
    image = prepare_image(scan)
    knees = [
        [
            ActiveBone(model, index, marrow, mirror @ pose, np.zeros(len(model.modes)))
            for index, pose in enumerate(poses)
        ]
        for poses, mirror, marrow in product(find_joint_candidates(model, image, CANDIDATES), MIRRORS, (0, 1))
    ]
    knees = _fit_in_rounds(knees, forms, image, ((ROUGH, FINALISTS), (CLOSER, 1)))
    if _twist_degrees(knees[0]) > MAX_TWIST_DEGREES:  # one bone went astray, so both start again where the other lies
        again = [[ActiveBone(model, i, one.marrow, one.pose, one.weights) for i in (0, 1)] for one in knees[0]]
        knees += _fit_in_rounds(again, forms, image, ((ROUGH[3:] + CLOSER, 1),))
    (best,) = _fit_in_rounds(knees, forms, image, ((FINE, 1),))
    return _finish(best, forms, image, scan.grid)


def refine_knee(fit: Fit, forms: Profiles, scan: Volume) -> Segmentation:
    """Segment a scan from a `fit` that is nearly right."""
    knees = [[ActiveBone(fit.model, index, marrow, fit.pose, fit.weights) for index in (0, 1)] for marrow in (0, 1)]
    image = prepare_image(scan)
    (best,) = _fit_in_rounds(knees, forms, image, ((CLOSER[-1:], 1), (FINE[:2], 1)))
    return _finish(best, forms, image, scan.grid)


def prepare_refining(model: ShapeModel) -> None:
    """Work out the tables that `refine_knee` keeps for a model. That takes a second, which can be spent early."""
    for index, bone in enumerate(model.bones[:2]):
        bone.spread(np.zeros(len(bone.nodes)))
        for _, smoothing_mm in RELAXING_MM:
            pooling_matrix(model, index, 1, smoothing_mm)


def _twist_degrees(knee: list[ActiveBone]) -> float:
    """Return the angle between the left-right axes of femur and tibia."""
    femur, tibia = (bone.pose[0, :3] / pose_scale(bone.pose) for bone in knee)
    return float(np.degrees(np.arccos(np.clip(femur @ tibia, -1, 1))))


def _fit_in_rounds(
    knees: list[list[ActiveBone]], forms: Profiles, image: Volume, rounds: Sequence[tuple[list[Stage], int]]
) -> list[list[ActiveBone]]:
    """Return the best knees. Each round has its stages, and the number of knees that go on."""
    for stages, kept in rounds:
        for knee, stage, index in product(knees, stages, (0, 1)):
            knee[index].step(image, forms, stage)
        knees = sorted(knees, key=lambda knee: -sum(bone.support for bone in knee))[:kept]
    return knees


def _finish(knee: list[ActiveBone], forms: Profiles, image: Volume, grid: Grid) -> Segmentation:
    for bone, (reach, smoothing) in product(knee, RELAXING_MM):
        bone.relax(image, forms, reach, smoothing)
    mask = _draw_mask(knee, [bone.cartilage_mm(image, forms) for bone in knee], grid)
    return Segmentation(Volume(mask, grid), [bone.support for bone in knee], _twist_degrees(knee))


def _draw_mask(bones: list[ActiveBone], cartilages: list[np.ndarray], grid: Grid) -> np.ndarray:
    """Draw the bones and their cartilage on `grid`. Where two cartilages overlap they meet half way."""
    shape = np.array(grid.shape)
    counts = np.minimum(np.ceil(shape * grid.spacing / LATTICE_MM), shape).clip(2, 64).astype(int)
    steps = (shape - 1) / (counts - 1)
    world = apply_affine(grid.affine, np.indices(counts).reshape(3, -1).T * steps)
    across, rows, columns = map(interpolation_matrix, shape, counts)
    mask = np.zeros(grid.shape, np.uint8)
    depth = np.zeros(grid.shape, np.float16)
    for label, one, cartilage in zip(BONES, bones, cartilages, strict=False):
        onto = one.bone.warped(apply_affine(one.pose, world), one.warp)
        scale = pose_scale(one.pose)
        coarse = np.vstack([(onto - CORNER).T, one.bone.distance_beside(onto)]).reshape(4, *counts).astype(np.float32)
        inner = one.bone.field / scale - one.bone.spread(one.offsets)
        thickness = one.bone.spread(cartilage)
        for index, row in enumerate(across):
            fine = rows @ np.tensordot(row, coarse, (0, 1)) @ columns.T
            near = fine[3] < 10
            where = np.stack([axis[near] for axis in fine[:3]])
            bone = trilinear(inner, where)
            thick = trilinear(thickness, where)
            score = np.where(bone < 0, bone - 100, np.where(thick > THINNEST_MM, bone - thick, 1))
            wins = score < depth[index][near]
            near[near] = wins
            mask[index][near] = label + (bone[wins] >= 0)
            depth[index][near] = score[wins]
    return mask
