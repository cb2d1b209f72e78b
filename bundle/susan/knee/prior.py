"""Where the shape model, once fitted to a mask, allows each label."""

from functools import cache

import numpy as np
from nibabel.affines import apply_affine
from scipy.spatial import KDTree

from susan.analysis.anatomy import MAJOR, find_pieces
from susan.io.geometry import box_around
from susan.io.volume import Volume
from susan.knee.shape.fit import Fit, fit_shape
from susan.knee.shape.model import ShapeModel
from susan.knee.shape.surfaces import surface_points
from susan.knee.shape.template import BONES, CORNER, SHAPE

POINTS = (1200, 900, 200)  # on each bone
LEAST_POINTS = 100  # on femur and tibia
KNEE_WIDTH_MM = 70.0  # pieces further apart from side to side belong to two knees
BONE_SLACK_MM = 6.0  # how far a bone may reach beyond the fitted one, or fall short of it: more than osteophytes do
SHAFT_SLACK = 0.4  # more for each millimetre past the template's ends, where the shafts are only extrapolated
CARTILAGE_SLACK_MM = 8.0  # from where the mean knee has cartilage
COVERED_MM = 0.8  # of cartilage in the mean knee


def fit_mask(model: ShapeModel, mask: Volume) -> Fit | None:
    """None where femur or tibia is missing."""
    surfaces = bone_surfaces(mask)
    return fit_shape(model, surfaces) if min(map(len, surfaces[:2])) >= LEAST_POINTS else None


def bone_surfaces(mask: Volume) -> list[np.ndarray]:
    """Points on the pieces of bone that touch their cartilage most, of one knee."""
    chosen = np.zeros_like(mask.array)
    middle = None
    for label in BONES:
        box = box_around(mask.array == label, 1)
        pieces, sizes = find_pieces(mask.array[box] == label)
        cartilage = mask.array[box] == label + 1
        touching = np.concatenate([pieces[np.roll(cartilage, step, axis)] for axis in (1, 2) for step in (-1, 1)])
        contact = np.bincount(touching, minlength=len(sizes)) * (sizes > 0)
        for piece in np.argsort(-contact)[: np.count_nonzero(contact > MAJOR * contact.max())]:
            region = pieces == piece
            counts = region.sum((1, 2)), (shadow := region.sum(0)).sum(1), shadow.sum(0)
            centre = [part.start + np.average(range(len(n)), weights=n) for part, n in zip(box, counts, strict=True)]
            sideways = apply_affine(mask.grid.affine, centre)[0]
            middle = sideways if middle is None else middle
            if abs(sideways - middle) < KNEE_WIDTH_MM:
                chosen[box][region] = label
    return [surface_points(Volume(chosen, mask.grid), *pair) for pair in zip(BONES, POINTS, strict=True)]


@cache
def cartilage_nodes(model: ShapeModel, bone: int) -> np.ndarray:
    return model.bones[bone].nodes[model.mean_knee.thickness[bone] > COVERED_MM]


def excess_mm(fit: Fit, affine: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """For the background and labels 1 to 6, how far each voxel of a grid lies outside where it is allowed."""
    points = apply_affine(affine, np.indices(shape).reshape(3, -1).T)
    fields = []
    depth = np.full(len(points), -np.inf)
    for index, bone in enumerate(fit.model.bones):
        onto = fit.to_template(index, points)
        distance = bone.distance_beside(onto)
        beyond = np.abs(onto - onto.clip(CORNER, CORNER + SHAPE))
        slack = BONE_SLACK_MM + SHAFT_SLACK * beyond[:, 2]
        bed, _ = KDTree(cartilage_nodes(fit.model, index)).query(onto, distance_upper_bound=3 * CARTILAGE_SLACK_MM)
        fields += [distance - slack, bed.clip(max=3 * CARTILAGE_SLACK_MM) - CARTILAGE_SLACK_MM]
        depth = np.maximum(depth, -distance - slack)
    return np.stack([depth, *fields]).reshape(-1, *shape).astype(np.float32)
