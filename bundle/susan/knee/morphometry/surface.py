"""A knee's surface: the shape model's nodes on one person's bones, each with what the mask shows there.

A node has the same number in every knee, so two visits are compared node by node.
"""

import io
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from susan.io.atomic import write_bytes
from susan.knee.shape.model import ShapeModel

SMOOTHING_MM = 1.3  # the deviation with which what lies at one node counts for its neighbours
REACH_MM = 4.0  # which bridges the gap between thick slices
UNROLLED_MM = 28.0  # the radius of the cylinder onto which the femur is unrolled
CONDYLES_AXIS = (8.0, 27.0)  # in the template, anterior and superior


@dataclass(eq=False)
class CartilageSurface:
    """The bone under one cartilage, covered or denuded. Each array has an entry for each of its nodes.

    Attributes:
        nodes: Their numbers in the shape model. They are -1 where no knee was fitted, and the points are the mask's.
        points: In world millimetres.
        places: On a flat map, in millimetres down and across. Medial is on the left, and anterior or superior on top.
        thickness: In millimetres, where there is cartilage. It is NaN where the slices do not resolve it.
        denuded: The share of the bone around the node that is bare.
        squareness: From 0, where the slices run along the bone, to 1, where they cut it at a right angle.
        subregion: An index into the bone's `SUBREGIONS`, or -1.
        relaxation_ms: T2 or T2*, and NaN where there is none.
        map_values: Those of a map that was given, and NaN where there is none.
    """

    label: int
    nodes: np.ndarray
    points: np.ndarray
    places: np.ndarray
    thickness: np.ndarray
    denuded: np.ndarray
    squareness: np.ndarray
    subregion: np.ndarray
    relaxation_ms: np.ndarray
    map_values: np.ndarray

    @property
    def total_thickness(self) -> np.ndarray:
        """The thickness with denuded bone as 0."""
        return np.where(self.denuded > 0.99, 0, self.thickness * (1 - self.denuded))


@dataclass(eq=False)
class KneeSurface:
    """The cartilages of one mask, by their labels."""

    cartilages: Mapping[int, CartilageSurface]

    @property
    def is_oriented(self) -> bool:
        """Whether a knee was fitted, so that the maps have medial on the left."""
        return all((own.nodes >= 0).all() for own in self.cartilages.values())

    def save(self, path: Path) -> None:
        arrays = {
            f"{label} {name}": value for label, own in self.cartilages.items() for name, value in vars(own).items()
        }
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)
        write_bytes(path, buffer.getvalue())

    @classmethod
    def load(cls, path: Path) -> "KneeSurface":
        names = [field.name for field in fields(CartilageSurface)][1:]
        with np.load(path) as stored:
            labels = sorted({int(key.split()[0]) for key in stored})
            return cls({one: CartilageSurface(one, *(stored[f"{one} {name}"] for name in names)) for one in labels})


def gather(model: ShapeModel, bone: int, nodes: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """Add up `amounts` at their `nodes`, and spread each sum over its neighbours. A node of -1 is left out."""
    count = len(model.bones[bone].nodes)
    return _neighbour_weights(model, bone) @ np.bincount(nodes[nodes >= 0], amounts[nodes >= 0], count)


def gather_mean(model: ShapeModel, bone: int, nodes: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted mean of the `values` around each node, and NaN where there are none."""
    total = gather(model, bone, nodes, weights)
    return gather(model, bone, nodes, np.nan_to_num(values) * weights) / np.where(total > 1e-6, total, np.nan)


def flatten(bone: int, in_template: np.ndarray) -> np.ndarray:
    """Return millimetres down and across a map. The femur is unrolled around an axis through its condyles."""
    x, y, z = in_template.T
    if bone == 0:
        return np.stack([-UNROLLED_MM * np.arctan2(y - CONDYLES_AXIS[0], CONDYLES_AXIS[1] - z), x], 1)
    return np.stack([-y if bone == 1 else -z, x], 1)


@cache
def _neighbour_weights(model: ShapeModel, bone: int) -> sparse.csr_array:
    nodes = model.bones[bone].nodes
    tree = KDTree(nodes)
    pairs = tree.sparse_distance_matrix(tree, REACH_MM, output_type="ndarray")
    weights = np.exp(-((pairs["v"] / SMOOTHING_MM) ** 2) / 2)
    return sparse.csr_array((weights, (pairs["i"], pairs["j"])), shape=(len(nodes), len(nodes)))
