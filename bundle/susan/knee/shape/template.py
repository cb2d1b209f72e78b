"""The mean knee, as signed distances on one grid in the knee frame."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from susan.knee.shape.trilinear import trilinear

FEMUR, FEMORAL_CARTILAGE, TIBIA, TIBIAL_CARTILAGE, PATELLA, PATELLAR_CARTILAGE, MENISCUS = range(1, 8)
CARTILAGE_DEFECT = 8  # a class of the knee network, and in no mask
NAMES = ("femur", "femoral cartilage", "tibia", "tibial cartilage", "patella", "patellar cartilage", "meniscus")
BONES = (FEMUR, TIBIA, PATELLA)  # each one's cartilage is the next label
CORNER = np.array([-58, -48, -66])  # of the grid, whose voxels are 1 mm. Beyond its ends the shafts run straight on
SHAPE = (117, 129, 145)
NODE_MM = 2.0  # between the surface points that carry cartilage thickness
KNOT_MM = 9.0  # between the centres of a warp's Gaussians, and their width
BAND_MM = (-4, 8)  # around a bone's surface, within which values at its nodes are needed
HALF_STEPS = np.vstack([np.eye(3), -np.eye(3)]) / 2
LEVER_MM = 40.0  # scales a warp's linear terms to about the size of the others


def signed_distance(inside: np.ndarray) -> np.ndarray:
    """Return the distance from a region's surface: negative inside, and smoothed over the steps of the voxels."""
    steps = ndimage.distance_transform_edt(~inside) - ndimage.distance_transform_edt(inside)
    return ndimage.gaussian_filter(steps - np.sign(steps) / 2, 0.9, mode="nearest").astype(np.float32)


def in_template(points: np.ndarray) -> np.ndarray:
    """Say which points lie between the ends of the template's shafts."""
    return (points[:, 2] > CORNER[2]) & (points[:, 2] < CORNER[2] + SHAPE[2])


def thin_out(points: np.ndarray, spacing: float) -> np.ndarray:
    """Return the mean of the points in each cube of a lattice."""
    _, cube = np.unique(np.floor(points / spacing).astype(int) @ [1, 1000, 1000**2], return_inverse=True)
    return np.stack([np.bincount(cube, axis) for axis in points.T], 1) / np.bincount(cube)[:, None]


@dataclass(eq=False)
class Bone:
    """A bone of the template is a signed distance. A warp of it is an array with a row for each of its `features`."""

    field: np.ndarray

    def distance(self, points: np.ndarray) -> np.ndarray:
        """Return the signed distance of points of the template from the surface."""
        return trilinear(self.field, (points - CORNER).T)

    def distance_beside(self, points: np.ndarray) -> np.ndarray:
        """Return the distance also for points beside the field. Above and below it, the shaft is taken to go on."""
        return self.distance(points) + np.abs(points - points.clip(CORNER, CORNER + SHAPE))[:, :2].sum(1)

    def normal(self, points: np.ndarray) -> np.ndarray:
        ahead, behind = self.distance((points[:, None] + HALF_STEPS).reshape(-1, 3)).reshape(-1, 2, 3).swapaxes(0, 1)
        slope = ahead - behind
        return slope / np.linalg.norm(slope, axis=1, keepdims=True).clip(min=0.1)

    @cached_property
    def nodes(self) -> np.ndarray:
        """These points of the surface carry the cartilage's thickness."""
        points = thin_out(np.argwhere(np.abs(self.field) < 0.5) + CORNER, NODE_MM)
        return points - self.distance(points)[:, None] * self.normal(points)

    @cached_property
    def knots(self) -> np.ndarray:
        """These points are the centres of a warp's Gaussians."""
        return thin_out(self.nodes, KNOT_MM * 1.25)

    def spread(self, at_nodes: np.ndarray) -> np.ndarray:
        """Carry values at the nodes along the normals onto the grid. Far from the surface, the result is zero."""
        band, nodes, weights = self._nearest_nodes
        volume = np.zeros(SHAPE, np.float32)
        volume[band] = (at_nodes[nodes] * weights).sum(1)
        return volume

    @cached_property
    def _nearest_nodes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        band = (self.field > BAND_MM[0]) & (self.field < BAND_MM[1])
        voxels = np.argwhere(band) + CORNER
        distances, nodes = KDTree(self.nodes).query(voxels - self.field[band][:, None] * self.normal(voxels), 4)
        weights = np.exp(-(distances - distances[:, :1]))
        return band, nodes, weights / weights.sum(1, keepdims=True)

    def features(self, points: np.ndarray) -> np.ndarray:
        """Return a row for each point, with a constant, three linear terms, and a Gaussian for each knot."""
        terms = np.column_stack([np.ones(len(points)), points, np.square(points).sum(1)]).astype(np.float32)
        features = terms @ self._exponents
        np.exp(np.maximum(features, -30, out=features), out=features)  # smaller numbers are slow to work with
        features[:, :4] = terms[:, :4] / [1, LEVER_MM, LEVER_MM, LEVER_MM]
        return features

    @cached_property
    def _exponents(self) -> np.ndarray:
        """These polynomials are the Gaussians' exponents. Four empty columns keep the place of the other features."""
        squared_distance = np.vstack([np.square(self.knots).sum(1), -2 * self.knots.T, np.ones(len(self.knots))])
        return np.pad(squared_distance / (-2 * KNOT_MM**2), ((0, 0), (4, 0))).astype(np.float32)

    def warped(self, points: np.ndarray, warp: np.ndarray) -> np.ndarray:
        """Take points from the knee frame to the template."""
        return points + self.features(points) @ warp.astype(np.float32)

    def unwarped(self, points: np.ndarray, warp: np.ndarray) -> np.ndarray:
        """Take points from the template to the knee frame."""
        undo_linear = np.linalg.inv(np.eye(3) + warp[1:4] / LEVER_MM)
        found = (points - warp[0]) @ undo_linear
        for _ in range(4):
            found = found + (points - self.warped(found, warp)) @ undo_linear
        return found
