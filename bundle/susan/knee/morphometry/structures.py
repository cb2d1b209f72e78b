"""The structures of a mask, as far as they can be told without knowing what they are."""

import numpy as np
from nibabel.affines import apply_affine

from susan.io.geometry import Grid, box_around
from susan.io.labels import MAX_LABEL
from susan.io.volume import Volume

COARSE_MM = 1.0  # voxels about this far apart are enough
FACE_EXCESS = 1.5  # the faces of voxels have this much more area than a smooth surface
SOLID_MM = 5.5  # twice the volume over the area: cartilage has 1 to 4 mm, a patella 7 to 10, and femur and tibia more
ON_BONE = (0.15, 0.75)  # of a cartilage's surface; a meniscus has less, and a lesion inside a bone more
SAMPLE = 400  # points in a structure


class Structures:
    """The size, the form and the neighbours of each label of a mask.

    Attributes:
        mask: The mask, on a coarser grid and without its empty margins.
        labels: The labels that it holds, the largest first.
        solid: Those of them that are as thick as a bone.
        volumes: The cubic millimetres of each value.
        contact: The square millimetres that each pair of values shares.
    """

    def __init__(self, mask: Volume) -> None:
        steps = np.maximum(np.rint(COARSE_MM / mask.grid.spacing), 1).astype(int)
        array = np.ascontiguousarray(mask.array[:: steps[0], :: steps[1], :: steps[2]])
        coarse = Volume(array, Grid(array.shape, mask.grid.affine @ np.diag([*steps, 1])))
        self.mask = coarse.part(box_around(array > 0, 1))
        self.volumes = np.bincount(array[array > 0], minlength=MAX_LABEL + 1) * np.prod(coarse.grid.spacing)
        self.contact = _contact_areas(self.mask)
        self.labels: list[int] = np.argsort(-self.volumes)[: np.count_nonzero(self.volumes)].tolist()
        areas = self.contact.sum(1) / FACE_EXCESS
        self.solid = [label for label in self.labels if 2 * self.volumes[label] >= SOLID_MM * areas[label]]

    def share_on(self, label: int, other: int) -> float:
        """Return the share of the surface of `label` that touches `other`."""
        return float(self.contact[label, other] / max(self.contact[label].sum(), 1))

    def layers_on(self, bone: int) -> list[int]:
        """Return the thin labels that lie on a solid one as its cartilage would."""
        thin = (label for label in self.labels if label not in self.solid)
        nearest = (label for label in thin if max(self.solid, key=self.contact[label].__getitem__) == bone)
        return [label for label in nearest if ON_BONE[0] < self.share_on(label, bone) < ON_BONE[1]]

    def points_in(self, *labels: int) -> np.ndarray:
        """Return world points that are spread through some labels."""
        voxels = np.flatnonzero(np.isin(self.mask.array, labels, kind="sort"))
        chosen = np.random.default_rng(0).choice(voxels, SAMPLE)
        return apply_affine(self.mask.grid.affine, np.transpose(np.unravel_index(chosen, self.mask.grid.shape)))


def _contact_areas(mask: Volume) -> np.ndarray:
    areas = np.zeros((MAX_LABEL + 1, MAX_LABEL + 1))
    for axis, spacing in enumerate(mask.grid.spacing):
        layers = np.moveaxis(mask.array, axis, 0)
        differ = layers[:-1] != layers[1:]
        np.add.at(areas, (layers[:-1][differ], layers[1:][differ]), np.prod(mask.grid.spacing) / spacing)
    return areas + areas.T
