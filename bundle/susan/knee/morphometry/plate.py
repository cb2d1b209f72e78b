"""A plate of cartilage: its thickness along the normals of its bone, and the holes in it."""

from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial import KDTree

from susan.analysis.anatomy import NEIGHBOURS
from susan.io.volume import Volume
from susan.knee.morphometry.faces import Faces, are_thick, bone_faces, measure_slopes

STEP_MM = 0.1
GAP_MM = 1.0  # masks often leave a line of background between bone and cartilage
LONGEST_MM = 14.0
LEAST_COSINE = 0.5  # a slice that cuts more obliquely shows over twice the thickness, and mostly partial volume
MAX_HOLE = 1 / 3  # of the covered area; a larger patch of bare bone is the rest of the bone


@dataclass(eq=False)
class Plate:
    """Each array has one entry for each face of the bone. `points` are in world space."""

    points: np.ndarray
    areas: np.ndarray
    covered: np.ndarray
    thickness: np.ndarray  # NaN where the bone is bare, or the slices cut the cartilage too obliquely
    in_hole: np.ndarray  # bare, with cartilage all around


def measure_plate(mask: Volume, bone: int) -> Plate:
    """Measure the cartilage on `bone`, which is the next label, in a mask in slice order."""
    spacing = mask.grid.spacing
    is_bone = mask.array == bone
    faces = bone_faces(is_bone, spacing)
    runs = _measure_runs(mask.array, bone, faces, spacing)
    covered = runs > 0
    cosines = np.ones(len(runs))
    if are_thick(spacing):
        for chosen in (part for part in (covered, ~covered) if part.any()):
            cosines[chosen] = 1 / np.hypot(1, measure_slopes(faces, chosen, spacing[0]))
    areas = faces.areas / np.nan_to_num(cosines, nan=1).clip(min=LEAST_COSINE / 2)
    thickness = np.where(covered & (cosines >= LEAST_COSINE), runs * cosines, np.nan)
    points = apply_affine(mask.grid.affine, faces.points / spacing)
    return Plate(points, areas, covered, thickness, _find_holes(is_bone, faces, covered, areas, spacing))


def _measure_runs(labels: np.ndarray, bone: int, faces: Faces, spacing: np.ndarray) -> np.ndarray:
    """Return the length of the first stretch of cartilage on a ray from each face."""
    runs = np.zeros(len(faces.points))
    alive = np.arange(len(faces.points))
    starts = faces.points / spacing + 0.5
    steps = faces.directions / spacing
    starts = starts + steps * STEP_MM * np.random.default_rng(0).random((len(runs), 1))  # or all would round alike
    for distance in np.arange(0, LONGEST_MM, STEP_MM):
        voxels = np.floor(starts[alive] + distance * steps[alive]).astype(int)
        inside = ((voxels >= 0) & (voxels < labels.shape)).all(1)
        found = labels[*(voxels * inside[:, None]).T] * inside
        runs[alive[found == bone + 1]] += STEP_MM
        is_near = (distance < GAP_MM) & ((runs[alive] == 0) | (found == bone))
        alive = alive[(found == bone + 1) | is_near]
        if not len(alive):
            break
    return runs


def _find_holes(
    bone: np.ndarray, faces: Faces, covered: np.ndarray, areas: np.ndarray, spacing: np.ndarray
) -> np.ndarray:
    """Say which faces lie in a small patch of bare bone that borders on cartilage and is wholly in view."""
    if not covered.any():
        return covered
    bare = np.zeros_like(bone)
    if are_thick(spacing):  # between thick slices the surface goes on, as bare as the nearest face is
        steps = np.diff(bone, axis=0)
        bare[1:] |= steps & bone[1:]
        bare[:-1] |= steps & bone[:-1]
        between = np.argwhere(bare)
        apart = np.array([3.0, 1, 1])
        tree = KDTree(faces.points * apart, balanced_tree=False)
        bare[*between.T] = ~covered[tree.query(between * spacing * apart, eps=0.5)[1]]
    bare[*faces.voxels[~covered].T] = True
    bare[*faces.voxels[covered].T] = False
    pieces, count = ndimage.label(bare, NEIGHBOURS)
    own = pieces[*faces.voxels.T]
    is_hole = np.bincount(own, areas * ~covered, count + 1) < MAX_HOLE * areas[covered].sum()
    last = np.array(bone.shape) - 1
    is_at_edge = ((faces.voxels == 0) | (faces.voxels == last)).any(1)
    is_hole[own[is_at_edge]] = False
    around = (faces.voxels[covered][:, None] + np.argwhere(NEIGHBOURS) - 1).clip(0, last)
    is_hole &= np.bincount(pieces[*around.reshape(-1, 3).T], minlength=count + 1) > 0
    is_hole[0] = False
    return is_hole[own] & ~covered
