"""Tell medial from lateral, and divide the cartilage of a knee into regions."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial import KDTree

from susan.io.geometry import Grid, Slicing
from susan.io.volume import Volume
from susan.knee.prior import LEAST_POINTS, bone_surfaces
from susan.knee.shape.fit import Fit, fit_shape
from susan.knee.shape.model import ShapeModel
from susan.knee.shape.register import find_poses
from susan.knee.verdict import MAX_MISFIT_MM, SIZES

REGIONS = (("medial", "lateral", "trochlea"), ("medial", "lateral"), ())  # of femur, tibia and patella
# In the shipped template: the front of the notch, and between the condyles and between the tibial plates.
NOTCH_Y, MIDDLE_X = 14.5, (-2.0, 1.0)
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

    node: np.ndarray  # the nearest of the bone's nodes, or -1 far from all
    region: np.ndarray  # an index into the bone's REGIONS, or -1 far from its cartilage bed
    depth_mm: np.ndarray  # inside the rim of the usual bed; 0 outside it
    in_template: np.ndarray  # (point, axis)


class Regions:
    """The shape model's nodes, laid on the bones of one mask.

    Args:
        stated_side: What DICOM or a case list says, if anything.
        fit: One to the mask's bones, where there is one already.

    Attributes:
        side: Empty where it would be a guess: a header without an orientation may show the mirror image.
        evidence: How the side is known.
        nodes: Those of each bone, in world space.

    Raises:
        NoRegions: Where no knee fits, or medial cannot be told from lateral.
    """

    def __init__(self, model: ShapeModel, mask: Volume, stated_side: str = "", fit: Fit | None = None) -> None:
        self.fit = fit if fit and fit.is_side_clear else _fit_bones(model, mask, stated_side if mask.is_posed else "")
        if not mask.is_posed:
            self.side = stated_side
            self.evidence = "header"
        elif self.fit.side != stated_side:
            self.side = self.fit.side
            self.evidence = "anatomy"
        else:
            self.side = stated_side
            self.evidence = "header and anatomy" if self.fit.is_side_clear else "header"
        self.grid = mask.grid
        self.nodes = [self.fit.to_world(index, bone.nodes) for index, bone in enumerate(model.bones)]
        self._labels = mask.array
        self._around_bed = cache(self._find_around_bed)

    def locate(self, bone: int, points: np.ndarray) -> Places:
        """Return where world points lie on a bone."""
        tree, region = self._around_bed(bone)
        _, node = tree.query(points, distance_upper_bound=ON_BED_MM)
        node[node == len(region)] = -1
        in_template = self.fit.model.bones[bone].nodes[node] + (points - self.nodes[bone][node]) @ self._turn.T
        depth = np.append(bed_depths(self.fit.model, bone), 0)[node]
        return Places(node, np.append(region, -1)[node], depth, in_template)

    def bed(self, bone: int) -> np.ndarray:
        """Return the voxel of each node in the core of the usual bed."""
        return np.rint(apply_affine(np.linalg.inv(self.grid.affine), self.nodes[bone][self._core(bone)])).astype(int)

    def unseen(self, bone: int) -> np.ndarray:
        """Mark the nodes of that core that are out of view, or have no bone beneath them, as in a blank margin."""
        voxels = self.bed(bone)
        template = self.fit.model.bones[bone]
        core = self._core(bone)
        nodes = template.nodes[core]
        normals = template.normal(nodes)
        points = np.stack([self.fit.to_world(bone, nodes - depth * normals) for depth in BENEATH_MM])
        beneath = np.moveaxis(apply_affine(np.linalg.inv(self.grid.affine), points), -1, 0)
        has_bone = ndimage.map_coordinates(self._labels, beneath, order=0, mode="nearest").any(0)
        is_unseen = np.zeros(len(core), bool)
        is_unseen[core] = ((voxels < 0) | (voxels >= self.grid.shape)).any(1) | ~has_bone
        return is_unseen

    def squareness(self, bone: int, slicing: Slicing) -> np.ndarray:
        """Return the part of each node's normal that lies within the slices: 1 where they cut the bone squarely."""
        across = self._turn @ slicing.normal * self.fit.knee.size
        return np.sqrt((1 - (_normals(self.fit.model, bone) @ across) ** 2).clip(min=0))

    @property
    def _turn(self) -> np.ndarray:
        return self.fit.pose[:3, :3]

    def _find_around_bed(self, bone: int) -> tuple[KDTree, np.ndarray]:
        on_bed = self.fit.model.mean_knee.thickness[bone] > BED_MM
        nodes = self.nodes[bone]
        _, nearest = KDTree(nodes[on_bed]).query(nodes, distance_upper_bound=ON_BED_MM)
        return KDTree(nodes), np.append(node_regions(self.fit.model, bone)[on_bed], -1)[nearest]

    def _core(self, bone: int) -> np.ndarray:
        return bed_depths(self.fit.model, bone) > CORE_MM


def _fit_bones(model: ShapeModel, mask: Volume, stated_side: str) -> Fit:
    """Fit the side that the bones show or, where they leave it open, the stated one."""
    steps = np.maximum(np.rint(FIT_MM / mask.grid.spacing), 1).astype(int)
    coarse = mask.array[:: steps[0], :: steps[1], :: steps[2]]
    surfaces = bone_surfaces(Volume(coarse, Grid(coarse.shape, mask.grid.affine @ np.diag([*steps, 1]))))
    if min(map(len, surfaces[:2])) < LEAST_POINTS:
        raise NoRegions("it takes both femur and tibia, with their cartilage")
    fit = fit_shape(model, surfaces)
    if not fit.is_side_clear and stated_side not in ("", fit.side):
        _, (_, other_pose) = find_poses(model.bones, surfaces)
        fit = fit_shape(model, surfaces, pose=other_pose)
    is_near = all(fit.misfit_mm(bone, surfaces[bone]) <= MAX_MISFIT_MM for bone in (0, 1))
    if not is_near or not SIZES[0] <= fit.knee.size <= SIZES[1]:
        raise NoRegions("the bones are not shaped like an upright knee's")
    if not (fit.is_side_clear or stated_side):
        raise NoRegions("the bones fit a left and a right knee about equally, and the header names no side")
    return fit


@cache
def _normals(model: ShapeModel, bone: int) -> np.ndarray:
    return model.bones[bone].normal(model.bones[bone].nodes)


def node_regions(model: ShapeModel, bone: int) -> np.ndarray:
    """Return the index into the bone's `REGIONS` of each of its nodes."""
    x, y, _ = model.bones[bone].nodes.T
    if not REGIONS[bone]:
        return np.zeros(len(x), int)
    return np.where((y > NOTCH_Y) & (bone == 0), 2, x > MIDDLE_X[bone])


@cache
def bed_depths(model: ShapeModel, bone: int) -> np.ndarray:
    """Return how far each of a bone's nodes lies inside the rim of the usual bed. Outside it, that is 0."""
    nodes = model.bones[bone].nodes
    return KDTree(nodes[model.mean_knee.thickness[bone] <= BED_MM]).query(nodes)[0]
