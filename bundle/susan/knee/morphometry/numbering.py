"""Notice a knee whose labels are numbered otherwise than SUSAN's."""

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from susan.io.volume import Volume
from susan.knee.morphometry.regions import NoRegions, Regions
from susan.knee.shape.model import ShapeModel
from susan.knee.shape.template import FEMUR, PATELLAR_CARTILAGE, TIBIA

ON_BONE = (0.15, 0.75)  # of a cartilage's surface; a lesion inside a bone has more


def renumbering(model: ShapeModel, mask: Volume) -> dict[int, int]:
    """The changes that the anatomy asks for. None, unless the mask is a knee with them."""
    array = mask.array[:, ::2, ::2] if mask.grid.spacing[1:].max() < 0.5 else mask.array
    sizes = np.bincount(array.ravel(), minlength=3)
    faces = np.zeros((256, 256))
    if np.count_nonzero(sizes[1:]) < 4:
        return {}
    for axis in (1, 2):
        first = np.moveaxis(array, axis, 0)[:-1]
        second = np.moveaxis(array, axis, 0)[1:]
        np.add.at(faces, (first[differ := first != second], second[differ]), 1)
    faces += faces.T

    def height(label: int) -> float:
        middle = [(part.start + part.stop) / 2 for part in ndimage.find_objects(mask.array, label)[-1]]
        return float(apply_affine(mask.grid.affine, middle)[2])

    bones = dict(zip(sorted((sizes[1:].argsort()[-2:] + 1).tolist(), key=height), (TIBIA, FEMUR), strict=True))
    found = dict(bones)
    for label in set(np.flatnonzero(sizes[: PATELLAR_CARTILAGE + 1]).tolist()) - {0, *bones}:
        bone = max(bones, key=faces[label].__getitem__)
        if ON_BONE[0] < faces[label, bone] / faces[label].sum() < ON_BONE[1]:
            found[label] = bones[bone] + 1
    changes = {stored: label for stored, label in sorted(found.items()) if stored != label}
    try:
        if changes:
            table = np.array([found.get(value, 0) for value in range(256)], np.uint8)
            Regions(model, Volume(table[mask.array], mask.grid), "right")
    except NoRegions:
        return {}
    return changes
