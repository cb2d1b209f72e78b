"""Recognise the parts of a knee in a mask by their anatomy, whatever their numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial import KDTree

from susan.io.labels import KNEE_NAMES, MAX_LABEL
from susan.io.volume import Volume
from susan.knee.menisci import MIDDLE_X
from susan.knee.morphometry.structures import ON_BONE, Structures
from susan.knee.prior import LEAST_POINTS, POINTS, bone_surfaces, cartilage_nodes
from susan.knee.shape.fit import Fit, fit_shape
from susan.knee.shape.model import ShapeModel
from susan.knee.shape.surfaces import surface_points
from susan.knee.shape.template import BONES, CORNER, NAMES
from susan.knee.shape.trilinear import trilinear
from susan.knee.shape.turns import fit_any_way_up, fit_one_bone
from susan.knee.verdict import MAX_MISFIT_MM, SIZES

MEDIAL_MENISCUS, LATERAL_MENISCUS = KNEE_NAMES[-2:]
MENISCI = "menisci"
CLOSE_FIT_MM = 1.2  # a worse fit may be of bones that lie another way, or of another bone
MOST = 0.7  # of a structure's points, which must lie where the fitted knee has that part
ON_BED_MM = 7.0  # from the bone beneath the usual cartilage
LOOSE_BED_MM = 4.0  # the same, for a layer that does not touch the bone
PATELLA_SLACK_MM = 10.0  # femur and tibia tell no better where the patella is
MENISCUS_SLACK_MM = 3.0
ONE_SIDE = 0.9  # of a meniscus, on its side of the tibia
PATELLA_ML = (7.0, 35.0)  # at the size of the mean knee
SHARED = 0.1  # of a layer's contact with bone: with more on a second bone that has no other, it is both cartilages
WHOLE = 0.85  # of a cartilage: where its own number holds this much, other labels in it mark lesions


@dataclass(eq=False)
class Parts:
    """What a mask was found to hold.

    Attributes:
        names: The name of each label that was recognised. Labels that are pieces of one part share its name.
        fit: The fit to femur and tibia, where they are a knee's that lies as the header says.
        is_presumed: Whether a bone was taken for what its number says, since its shape is no knee bone's.
    """

    names: dict[int, str] = field(default_factory=dict)
    fit: Fit | None = None
    is_presumed: bool = False


def recognise_parts(model: ShapeModel, mask: Volume) -> Parts:
    """Tell the labels of a mask by their form, by the bone that they touch, and by their place in the fitted knee."""
    structures = Structures(mask)
    parts = _recognise_joint(model, structures) or _recognise_single_bones(model, structures)
    for label in (bone + 1 for bone in BONES):
        pieces = [piece for piece, name in parts.names.items() if name == NAMES[label - 1]]
        if label in pieces and structures.volumes[label] >= WHOLE * structures.volumes[pieces].sum():
            parts.names = {piece: name for piece, name in parts.names.items() if piece == label or piece not in pieces}
    return parts


def _recognise_joint(model: ShapeModel, structures: Structures) -> Parts | None:
    """Return None unless the two largest solid labels are a femur and a tibia."""
    if len(structures.solid) < 2:
        return None
    upper, lower = sorted(structures.solid[:2], key=lambda label: -structures.points_in(label)[:, 2].mean())
    third = [label for label in structures.solid[2:] if structures.layers_on(label)][:1]
    surfaces = _surfaces(structures, [upper, lower, *third])
    if min(map(len, surfaces[:2])) < LEAST_POINTS:
        return None
    upright = fit_shape(model, surfaces)
    trials = [(_misfit_mm(upright, surfaces[:2]), upright, [upper, lower])]
    if trials[0][0] > CLOSE_FIT_MM:
        for bones, points in (([upper, lower], surfaces), ([lower, upper], [surfaces[1], surfaces[0], surfaces[2]])):
            turned = fit_any_way_up(model, points)
            trials.append((_misfit_mm(turned, points[:2]), turned, bones))
    misfit, fit, bones = min(trials, key=lambda trial: trial[0])
    if misfit > MAX_MISFIT_MM:
        return None
    others = [label for label in structures.solid if label not in bones]
    bones += [label for label in others if _is_patella(fit, structures, label)][:1]
    names = {label: NAMES[number - 1] for label, number in zip(bones, BONES, strict=False)}
    for label in structures.labels:
        if label not in bones and (name := _name_soft_part(fit, structures, bones, label)):
            names[label] = name
    is_in_place = all(label == number for label, number in zip(bones, BONES, strict=False))
    return Parts(names, upright if fit is upright and is_in_place and third == bones[2:] else None)


def _recognise_single_bones(model: ShapeModel, structures: Structures) -> Parts:
    """Tell each bone that has a layer on it by its own shape."""
    parts = Parts()
    for label in structures.solid[: len(BONES)]:
        layers = structures.layers_on(label)
        if not layers:
            continue
        number = _bone_number(model, structures, label, layers)
        if not number and label in BONES and label + 1 in layers:
            number = label
            layers = [label + 1]
            parts.is_presumed = True
        if number and NAMES[number - 1] not in parts.names.values():
            parts.names |= {label: NAMES[number - 1]} | dict.fromkeys(layers, NAMES[number])
    return parts


def _bone_number(model: ShapeModel, structures: Structures, label: int, layers: Sequence[int]) -> int:
    """Return SUSAN's number for the bone that fits a label and has `layers` on its cartilage bed, or 0."""
    surface = surface_points(structures.mask, label, POINTS[1])
    cartilage = structures.points_in(*layers)
    misfits = {0: CLOSE_FIT_MM}
    for bone, number in enumerate(BONES):
        fit = fit_one_bone(model, bone, surface, cartilage)
        is_covered = all(_share_on_bed(fit, bone, structures.points_in(one), ON_BED_MM) >= MOST for one in layers)
        if is_covered and SIZES[0] <= fit.knee.size <= SIZES[1]:
            misfits[number] = fit.misfit_mm(bone, surface)
    return min(misfits, key=misfits.__getitem__)


def _surfaces(structures: Structures, bones: Sequence[int]) -> list[np.ndarray]:
    """Return points on femur, tibia and patella, if `bones` are their labels. Of two knees, one is taken."""
    numbers = np.zeros(MAX_LABEL + 1, np.uint8)
    for label, number in zip(bones, BONES, strict=False):
        numbers[label] = number
        numbers[structures.layers_on(label)] = number + 1
    mask = Volume(numbers[structures.mask.array], structures.mask.grid)
    if all(map(structures.layers_on, bones)):
        return bone_surfaces(mask)
    return [surface_points(mask, number, count) for number, count in zip(BONES, POINTS, strict=True)]


def _misfit_mm(fit: Fit, surfaces: Sequence[np.ndarray]) -> float:
    """Return the misfit of the worse bone, which is infinite at a size that no knee has."""
    if not SIZES[0] <= fit.knee.size <= SIZES[1]:
        return np.inf
    return max(fit.misfit_mm(bone, surface) for bone, surface in enumerate(surfaces))


def _is_patella(fit: Fit, structures: Structures, label: int) -> bool:
    millilitres = structures.volumes[label] / 1000 / fit.knee.size**3
    distances = fit.model.bones[2].distance_beside(fit.to_template(2, structures.points_in(label)))
    return bool(PATELLA_ML[0] <= millilitres <= PATELLA_ML[1] and np.mean(distances < PATELLA_SLACK_MM) >= MOST)


def _name_soft_part(fit: Fit, structures: Structures, bones: Sequence[int], label: int) -> str:
    """Return the name of a cartilage or a meniscus, and "" for anything else."""
    shares = np.array([structures.share_on(label, bone) for bone in bones])
    if label in structures.solid or shares.max() >= ON_BONE[1] or _is_on_two_bones(structures, bones, label):
        return ""
    points = structures.points_in(label)
    if shares.max() > ON_BONE[0]:
        bone = int(shares.argmax())
        is_inside = np.mean(fit.model.bones[bone].distance(fit.to_template(bone, points)) < 0) >= MOST
        slack = ON_BED_MM + PATELLA_SLACK_MM * (bone == 2)
        return NAMES[BONES[bone]] if _share_on_bed(fit, bone, points, slack) >= MOST and not is_inside else ""
    loose = [_share_on_bed(fit, bone, points, LOOSE_BED_MM) for bone in range(len(BONES))]
    over_tibia = fit.to_template(1, points)
    in_menisci = np.mean(trilinear(fit.model.menisci, (over_tibia - CORNER).T) < MENISCUS_SLACK_MM)
    if in_menisci >= max(MOST, *loose):
        return _name_menisci(fit, over_tibia)
    if len(bones) < len(BONES) and _share_on_bed(fit, 2, points, PATELLA_SLACK_MM) >= MOST:
        return NAMES[BONES[2]]
    return NAMES[BONES[np.argmax(loose)]] if max(loose) >= MOST else ""


def _name_menisci(fit: Fit, over_tibia: np.ndarray) -> str:
    lateral = np.mean(over_tibia[:, 0] > MIDDLE_X)
    if 1 - ONE_SIDE < lateral < ONE_SIDE:
        return MENISCI
    if not fit.is_side_clear:
        return ""
    return LATERAL_MENISCUS if lateral >= ONE_SIDE else MEDIAL_MENISCUS


def _is_on_two_bones(structures: Structures, bones: Sequence[int], label: int) -> bool:
    """Say whether one label holds the cartilage of two bones."""
    contact = structures.contact[label, bones]
    touched = [bone for bone, area in zip(bones, contact, strict=True) if area > SHARED * contact.sum()]
    is_layer = contact.sum() > ON_BONE[0] * structures.contact[label].sum()
    return is_layer and sum(structures.layers_on(bone) in ([], [label]) for bone in touched) > 1


def _share_on_bed(fit: Fit, bone: int, points: np.ndarray, millimetres: float) -> float:
    distances, _ = KDTree(cartilage_nodes(fit.model, bone)).query(fit.to_template(bone, points))
    return float(np.mean(distances < millimetres))
