"""One series' mask of a knee, as surfaces that can be compared with another series'."""

from functools import cached_property

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial import KDTree

from susan.io.geometry import Slicing, box_around
from susan.io.volume import Volume
from susan.knee.morphometry.distances import Distances, depth_in_view
from susan.knee.shape.template import BONES, FEMUR, TIBIA

SAMPLES = 2000  # points on each bone
NEAR_JOINT_MM = 45.0  # from the other long bone; further off a shaft fades, and its mask is unsure
COVER_MM = np.array([0.5, 1.0, 1.5])  # above a bone, where its cartilage is looked for
OUTLINE_MM = 0.25  # the error of an outline within its slice, however fine the pixels
ACROSS_SLICES = 0.2  # the error of a surface that lies along the slices, as a share of their spacing


class Series:
    """The bones of one mask, and how exactly its slices place them.

    Args:
        mask: A knee's labels, on any grid.
        slicing: How the scan was acquired, where its grid no longer shows that.
    """

    def __init__(self, mask: Volume, slicing: Slicing | None = None) -> None:
        self.mask = _between_shaft_ends(mask.sliced())
        self.slicing = slicing or Slicing.of(mask.grid)
        self.labels = {label for label, box in enumerate(ndimage.find_objects(self.mask.array), 1) if box}
        self.bones = {bone: self._distances_to(self.mask.array == bone) for bone in BONES if bone in self.labels}
        self._outer: dict[int, Distances] = {}

    def outer(self, label: int) -> Distances:
        """Return the distances to one of the `labels`, which for a bone take in its cartilage."""
        if label not in self._outer:
            last = label + 1 if label in BONES else label
            self._outer[label] = self._distances_to((self.mask.array >= label) & (self.mask.array <= last))
        return self._outer[label]

    def _distances_to(self, region: np.ndarray) -> Distances:
        return Distances(Volume(region, self.mask.grid))

    def depth_in_view(self, points: np.ndarray) -> np.ndarray:
        """Return how many millimetres (n, 3) points lie within the field of view."""
        return depth_in_view(self.mask.grid, apply_affine(np.linalg.inv(self.mask.grid.affine), points).T)

    def variance(self, cosines: np.ndarray) -> np.ndarray:
        """Return the squared error of a surface, from the cosines between its normals and the slices' normal."""
        pixel_mm = float(self.mask.grid.spacing[1:].max())
        return OUTLINE_MM**2 + pixel_mm**2 / 12 + (ACROSS_SLICES * self.slicing.spacing_mm * cosines) ** 2

    @cached_property
    def is_covered(self) -> dict[int, np.ndarray]:
        """Whether cartilage lies on each of the `samples`."""
        covered = {}
        for bone, points in self.samples.items():
            rays = points[:, None] + COVER_MM[:, None] * self.bones[bone].slopes_at(points)[:, None]
            voxels = apply_affine(np.linalg.inv(self.mask.grid.affine), rays)
            covered[bone] = (ndimage.map_coordinates(self.mask.array, voxels.T, order=0) == bone + 1).any(0)
        return covered

    @cached_property
    def samples(self) -> dict[int, np.ndarray]:
        """Points of each bone's surface around the joint, in random order."""
        random = np.random.default_rng(0)
        points = {bone: random.permutation(one.surface_points())[: 2 * SAMPLES] for bone, one in self.bones.items()}
        if all(len(points.get(bone, ())) for bone in (FEMUR, TIBIA)):
            for bone, other in ((FEMUR, TIBIA), (TIBIA, FEMUR)):
                gaps = KDTree(points[other][:300]).query(points[bone])[0]
                points[bone] = points[bone][gaps < gaps.min() + NEAR_JOINT_MM]
        return {bone: own[:SAMPLES] for bone, own in points.items() if len(own)}


def _between_shaft_ends(mask: Volume) -> Volume:
    """Return the mask up to its ends along the leg. Beyond them the bones go on, though the scan showed none."""
    axis = int(np.abs(mask.grid.directions[2]).argmax())
    box = [slice(0, size) for size in mask.grid.shape]
    box[axis] = box_around(mask.array > 0)[axis]
    return mask.part(box)
