"""Tell medial from lateral, and divide the cartilage of a knee into regions."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial import KDTree

from susan.io.geometry import Grid
from susan.io.volume import Volume
from susan.knee.prior import LEAST_POINTS, bone_surfaces
from susan.knee.shape.fit import Fit, fit_shape
from susan.knee.shape.model import ShapeModel
from susan.knee.shape.register import find_poses
from susan.knee.verdict import MAX_MISFIT_MM, SIZES

REGIONS = (("medial", "lateral", "trochlea"), ("medial", "lateral"), ())  # of femur, tibia and patella
# In the shipped template: the front of the notch, and between the condyles and between the tibial plates.
NOTCH_Y, MIDDLE_X = 14.5, (-2.0, 1.0)
CLEAR_SIDE = 1.3  # the other side's misfit over this one's; real label maps give 1.4 to 3.5
FIT_MM = 1.0  # the bones are fitted from voxels about this far apart
ON_BED_MM = 10.0
BED_MM = 1.1  # of the mean knee's cartilage: the usual bed
CORE_MM = 5.5  # this far inside the rim of that bed, every sound knee has cartilage
BENEATH_MM = (0, 2, 4, 6)


class NoRegions(Exception):
    """With the reason."""


@dataclass(eq=False)
class Places:
    """Where some points lie on one bone."""

    region: np.ndarray  # an index into the bone's REGIONS, or -1 far from its cartilage bed
    depth_mm: np.ndarray  # inside the rim of the usual bed; 0 outside it


class Regions:
    """`side` and `evidence` say which knee it is, and how that is known. `header_side` may be empty."""

    def __init__(self, model: ShapeModel, mask: Volume, header_side: str = "") -> None:
        steps = np.maximum(np.rint(FIT_MM / mask.grid.spacing), 1).astype(int)
        coarse = mask.array[:: steps[0], :: steps[1], :: steps[2]]
        surfaces = bone_surfaces(Volume(coarse, Grid(coarse.shape, mask.grid.affine @ np.diag([*steps, 1]))))
        if min(map(len, surfaces[:2])) < LEAST_POINTS:
            raise NoRegions("it takes both femur and tibia, with their cartilage")
        (error, pose), (other_error, other_pose) = find_poses(model.bones, surfaces)
        is_clear = other_error >= CLEAR_SIDE * error
        if not is_clear and header_side not in ("", _side(pose)):
            pose = other_pose
        self.fit: Fit = fit_shape(model, surfaces, pose=pose)
        misfits = [np.abs(self.fit.errors_mm(bone, surfaces[bone])) for bone in (0, 1)]
        is_near = all(len(one) and one.mean() <= MAX_MISFIT_MM for one in misfits)
        if not is_near or not SIZES[0] <= self.fit.knee.size <= SIZES[1]:
            raise NoRegions("the bones are not shaped like an upright knee's")
        if not (is_clear or header_side):
            raise NoRegions("the bones fit a left and a right knee about equally, and the header names no side")
        self.side = _side(pose)
        self.grid = mask.grid
        self._labels = mask.array
        self.evidence = "anatomy" if self.side != header_side else "header and anatomy" if is_clear else "header"
        self._nodes = [self.fit.to_world(index, bone.nodes) for index, bone in enumerate(model.bones)]
        self._around_bed = cache(self._find_around_bed)

    def locate(self, bone: int, points: np.ndarray) -> Places:
        tree, region = self._around_bed(bone)
        _, node = tree.query(points, distance_upper_bound=ON_BED_MM)
        return Places(np.append(region, -1)[node], np.append(_depths(self.fit.model, bone), 0)[node])

    def bed(self, bone: int) -> np.ndarray:
        """The voxel of each node in the core of the usual bed."""
        return np.rint(apply_affine(np.linalg.inv(self.grid.affine), self._nodes[bone][self._core(bone)])).astype(int)

    def unseen(self, bone: int) -> np.ndarray:
        """The region of each of those nodes that is out of view, or has no bone beneath it, as in a blank margin."""
        voxels = self.bed(bone)
        template = self.fit.model.bones[bone]
        core = self._core(bone)
        nodes = template.nodes[core]
        normals = template.normal(template.nodes[core])
        points = np.stack([self.fit.to_world(bone, nodes - depth * normals) for depth in BENEATH_MM])
        beneath = np.moveaxis(apply_affine(np.linalg.inv(self.grid.affine), points), -1, 0)
        has_bone = ndimage.map_coordinates(self._labels, beneath, order=0, mode="nearest").any(0)
        return node_regions(self.fit.model, bone)[core][((voxels < 0) | (voxels >= self.grid.shape)).any(1) | ~has_bone]

    def facing_slices(self, bone: int, region: int, least_cosine: float) -> float:
        """The share of a region's usual bed whose normal has less than that part within the slices."""
        template = self.fit.model.bones[bone]
        on_bed = _depths(self.fit.model, bone) > 0
        across = self.fit.pose[:3, :3] @ self.grid.directions[:, 0] * self.fit.knee.size
        normals = template.normal(template.nodes[on_bed & (node_regions(self.fit.model, bone) == region)])
        return float(np.mean(1 - (normals @ across) ** 2 < least_cosine**2))

    def flattened(self, bone: int, points: np.ndarray) -> np.ndarray:
        """Millimetres down and across a map, with medial on the left and anterior or superior on top."""
        x, y, z = (apply_affine(self.fit.pose, points) * self.fit.knee.size).T
        if bone == 0:  # unrolled around an axis through the condyles
            return np.stack([-28 * np.arctan2(y - 8, 27 - z), x], 1)
        return np.stack([-y if bone == 1 else -z, x], 1)

    def _find_around_bed(self, bone: int) -> tuple[KDTree, np.ndarray]:
        on_bed = self.fit.model.mean_knee.thickness[bone] > BED_MM
        nodes = self._nodes[bone]
        _, nearest = KDTree(nodes[on_bed]).query(nodes, distance_upper_bound=ON_BED_MM)
        return KDTree(nodes), np.append(node_regions(self.fit.model, bone)[on_bed], -1)[nearest]

    def _core(self, bone: int) -> np.ndarray:
        return _depths(self.fit.model, bone) > CORE_MM


def node_regions(model: ShapeModel, bone: int) -> np.ndarray:
    """Return the index into the bone's `REGIONS` of each of its nodes."""
    x, y, _ = model.bones[bone].nodes.T
    if not REGIONS[bone]:
        return np.zeros(len(x), int)
    return np.where((y > NOTCH_Y) & (bone == 0), 2, x > MIDDLE_X[bone])


@cache
def _depths(model: ShapeModel, bone: int) -> np.ndarray:
    nodes = model.bones[bone].nodes
    return KDTree(nodes[model.mean_knee.thickness[bone] <= BED_MM]).query(nodes)[0]


def _side(pose: np.ndarray) -> str:
    return "right" if np.linalg.det(pose) > 0 else "left"
