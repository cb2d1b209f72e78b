"""Learn a shape model from label maps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial import KDTree

from susan.io.volume import Volume
from susan.knee.shape.model import Knee, ShapeModel
from susan.knee.shape.register import find_poses, find_warp, joint_centre, pose_scale
from susan.knee.shape.surfaces import labels_at, measure_thickness, surface_points
from susan.knee.shape.template import (
    BONES,
    CORNER,
    MENISCUS,
    SHAPE,
    TIBIAL_CARTILAGE,
    Bone,
    in_template,
    signed_distance,
)

POINTS = (2500, 2000, 500)  # on each bone
MODES = 80
THICKNESS_WEIGHT = 2.0  # a millimetre of cartilage counts as much as two of bone
MENISCUS_SHARE = 0.35  # of knees must have meniscus in a voxel: half would lose the thin inner rim
COARSE = 4  # warps are inverted on every fourth voxel


@dataclass(eq=False)
class RegisteredKnee:
    """This describes a person's knee in terms of the template. `surfaces` are in world space."""

    surfaces: list[np.ndarray]
    pose: np.ndarray
    knee: Knee
    error_mm: float  # root mean square, of the surfaces from the warped template


def bone_surfaces(labels: Volume) -> list[np.ndarray]:
    """Return world points on the femur, the tibia and the patella."""
    return [surface_points(labels, label, count) for label, count in zip(BONES, POINTS, strict=True)]


def register_knee(bones: Sequence[Bone], labels: Volume) -> RegisteredKnee:
    """Find the pose and the warps that lay a label map on the template's `bones`, and read its cartilage."""
    surfaces = bone_surfaces(labels)
    _, pose = find_poses(bones, surfaces)[0]
    warps = []
    thicknesses = []
    errors = []
    for label, bone, surface in zip(BONES, bones, surfaces, strict=True):
        points = apply_affine(pose, surface)
        points = points[in_template(points)]
        # The patella can lie a good part of its own size away.
        shift = bone.nodes.mean(0) - points.mean(0) if label == BONES[2] else np.zeros(3)
        warp = find_warp(bone, points, shift)
        found = measure_thickness(labels, pose, label + 1, bone.unwarped(bone.nodes, warp), bone.normal(bone.nodes))
        warps.append(warp)
        _, neighbours = KDTree(bone.nodes).query(bone.nodes, 4)
        thicknesses.append(found[neighbours].mean(1))
        errors.append(bone.distance(bone.warped(points, warp)))
    size = 1 / pose_scale(pose)
    error = size * float(np.sqrt(np.mean(np.concatenate(errors) ** 2)))
    return RegisteredKnee(surfaces, pose, Knee(warps, thicknesses, size), error)


def make_template(knees: Sequence[Volume], step: Callable[[], object]) -> tuple[list[Bone], np.ndarray]:
    """Return the mean bones and menisci, and call `step` twice for each knee.

    They are first those of one knee, then the vote of all once posed, and then their vote once warped too.
    """
    voxels = np.moveaxis(np.indices(SHAPE, np.float32), 0, -1) + CORNER
    seen = labels_at(knees[0], _first_pose(knees[0]), voxels)
    bones = [Bone(_vote(seen == label, seen != 255)) for label in BONES]

    surfaces = [bone_surfaces(labels) for labels in knees]
    poses = [find_poses(bones, own)[0][1] for own in surfaces]
    scale = 1 / np.mean([pose_scale(pose) for pose in poses])
    to_mean = np.diag([scale, scale, scale, 1])
    patellas = [apply_affine(to_mean @ pose, own[2].mean(0)) for pose, own in zip(poses, surfaces, strict=True)]
    votes, voters = np.zeros((2, 4, *SHAPE), np.uint8)
    for labels, pose, offset in zip(knees, poses, patellas - np.mean(patellas, 0), strict=True):
        seen = labels_at(labels, to_mean @ pose, voxels)
        votes[:2] += np.stack([seen == label for label in BONES[:2]])
        votes[2] += ndimage.shift(seen == BONES[2], -offset, order=0)
        voters += seen != 255
        step()
    bones = [Bone(_vote(votes[index], voters[index])) for index in range(3)]

    votes, voters = np.zeros((2, 4, *SHAPE), np.uint8)
    for labels in knees:
        found = register_knee(bones, labels)
        for index, (bone, warp) in enumerate(zip(bones, found.knee.warps, strict=True)):
            coarse = voxels[::COARSE, ::COARSE, ::COARSE]
            back = bone.unwarped(coarse.reshape(-1, 3), warp).reshape(coarse.shape)
            seen = labels_at(labels, found.pose, _upsample(back))
            votes[index] += seen == BONES[index]
            voters[index] += seen != 255
            if index == 1 and (seen == MENISCUS).any():
                votes[3] += seen == MENISCUS
                voters[3] += 1
        step()
    bones = [Bone(_vote(votes[index], voters[index])) for index in range(3)]
    return bones, signed_distance(votes[3] > MENISCUS_SHARE * voters[3])


def read_at_nodes(model: ShapeModel, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return how far (knee, value) `vectors` move each node outward, and the cartilage's thickness there."""
    warps, thicknesses = model.split(vectors)
    moves = [
        -((bone.features(bone.nodes) @ warp) * bone.normal(bone.nodes)).sum(-1)
        for bone, warp in zip(model.bones, warps, strict=True)
    ]
    return np.hstack(moves), np.hstack(thicknesses)


def learn_modes(bones: list[Bone], menisci: np.ndarray, knees: Sequence[Knee]) -> tuple[ShapeModel, np.ndarray]:
    """Return the model, and the share of the variance in each mode. Sliding along a surface is no variance."""
    vectors = np.stack([knee.vector() for knee in knees]).astype(np.float32)
    mean = vectors.mean(0)
    model = ShapeModel(bones, menisci, mean, vectors[:0], float(np.log([knee.size for knee in knees]).std()))
    moves, thicknesses = read_at_nodes(model, vectors - mean)
    people, spreads, _ = np.linalg.svd(np.hstack([moves, THICKNESS_WEIGHT * thicknesses]), full_matrices=False)
    count = min(MODES, len(knees) - 1)
    model.modes = people[:, :count].T @ (vectors - mean) / np.sqrt(len(knees) - 1)
    return model, (spreads**2 / (spreads**2).sum())[:count]


def _first_pose(labels: Volume) -> np.ndarray:
    """Mirrors a left knee, known by its plateau: the medial cartilage is the longer from front to back."""
    cartilage = surface_points(labels, TIBIAL_CARTILAGE, 4000)
    right = cartilage[:, 0] > (cartilage[:, 0].min() + cartilage[:, 0].max()) / 2
    mirror = np.diag([np.sign(cartilage[~right, 1].std() - cartilage[right, 1].std()), 1, 1])
    return from_matvec(mirror, -mirror @ joint_centre(bone_surfaces(labels)[1]))


def _vote(votes: np.ndarray, voters: np.ndarray) -> np.ndarray:
    """A voxel that no field of view holds takes the result of the nearest that one does."""
    nearest = ndimage.distance_transform_edt(voters == 0, return_distances=False, return_indices=True)
    return signed_distance((votes > voters / 2)[tuple(nearest)])


def _upsample(coarse: np.ndarray) -> np.ndarray:
    """Interpolate linearly back to every voxel, an axis at a time."""
    for size in SHAPE:
        weights = (1 - np.abs(np.arange(size)[:, None] / COARSE - np.arange(len(coarse)))).clip(min=0)
        coarse = np.tensordot(coarse.astype(np.float32), weights.astype(np.float32), (0, 1))
    return np.moveaxis(coarse, 0, -1)
