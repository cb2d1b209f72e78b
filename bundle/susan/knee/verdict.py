"""Reasons to doubt the mask of a knee, from its fit to the shape model and from the image around it."""

from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial import KDTree

from susan.doubts import Cause, Doubt
from susan.io.volume import Volume
from susan.knee.prior import KNEE_WIDTH_MM, cartilage_nodes
from susan.knee.shape.fit import Fit
from susan.knee.shape.register import pose_scale
from susan.knee.shape.segment import MAX_TWIST_DEGREES
from susan.knee.shape.surfaces import surface_points
from susan.knee.shape.template import BONES, NAMES

NO_KNEE = Doubt(
    Cause.ANATOMY, "no knee joint was found: check the body part, the field of view and the header's voxel size"
)
# Chosen from anatomy, not fitted; docs/results.md has their rates on simulated scans.
MAX_MISFIT_MM = 2.0
MAX_TILT_DEGREES = 45.0
SIZES = (0.65, 1.4)  # of the mean knee's
MIN_IN_VIEW = 0.8
MIN_ON_BONE = 0.85
MIN_COVERED = 0.45
MIN_JOINT_SIGNAL = 0.2
MAX_BESIDE = 0.2
MIN_SUPPORT = 0.0
MAX_SUPPORT_GAP = 2.0  # between the bones, which one scan shows about equally well
ON_BONE_MM = 5.0
NEAR_MM = 3.5
VOID_MM = 9.0  # a dark cube this wide does not fit between two bones
LEG_RADIUS_MM = 115.0


@dataclass
class Signs:
    """Lists are for femur and tibia; the shares also for the patella, where it is asked for."""

    misfit_mm: list[float]  # mean distance of the bone's surface from the fitted one
    in_view: list[float]  # share of the usual cartilage bed that lies in the field of view
    on_bone: list[float]  # share of the cartilage's surface that is near its bone
    covered: list[float]  # share of the bed in view that has cartilage near
    tilt_degrees: float
    size: float
    joint_signal: float  # of the darkest cube on a cartilage bed, from 0 for air to 1 for the tissue around the joint
    beside: float  # tissue that is too far away to be this leg, over the tissue that is not


def knee_signs(fit: Fit, mask: Volume, image: np.ndarray, patella: bool) -> Signs:
    to_voxels = np.linalg.inv(mask.grid.affine)
    last = np.array(mask.grid.shape) - 1
    misfit = []
    in_view = []
    on_bone = []
    covered = []
    beds = []
    for index, label in enumerate(BONES[: 2 + patella]):
        bone = surface_points(mask, label, 6000)
        cartilage = surface_points(mask, label + 1, 3000)
        # A second knee is no misfit of the first; it shows in `beside`.
        own = bone[np.abs(apply_affine(fit.pose, bone)[:, 0]) < KNEE_WIDTH_MM]
        misfit.append(fit.misfit_mm(index, own[:1500]))
        bed = fit.to_world(index, cartilage_nodes(fit.model, index))
        voxels = np.rint(apply_affine(to_voxels, bed)).astype(int)
        inside = ((voxels >= 0) & (voxels <= last)).all(1)
        in_view.append(float(inside.mean()))
        beds.append(voxels[inside])
        on_bone.append(_share_near(cartilage, bone, ON_BONE_MM))
        covered.append(_share_near(bed[inside], cartilage, NEAR_MM))
    tilt = np.degrees(np.arccos(np.clip(fit.pose[2, 2] / pose_scale(fit.pose), -1, 1)))
    signal, beside = _surroundings(fit, Volume(image, mask.grid), np.vstack(beds))
    return Signs(misfit[:2], in_view, on_bone, covered, float(tilt), fit.knee.size, signal, beside)


def knee_doubts(signs: Signs) -> list[Doubt]:
    """Return a doubt for each sign that is past its limit. Bones of another shape make all other signs meaningless."""
    if odd := [f"{NAMES[2 * i]} {mm:.1f} mm off" for i, mm in enumerate(signs.misfit_mm) if mm > MAX_MISFIT_MM]:
        causes = "check for another body part, metal, a poor scan, or a header with wrong orientation or voxel size"
        return [Doubt(Cause.ANATOMY, f"the bones are not shaped like an upright knee's ({', '.join(odd)}): {causes}")]
    doubts = []
    if signs.beside > MAX_BESIDE:
        text = "there is more tissue beside the knee than one leg has: with both knees in a scan, crop to each"
        doubts.append(Doubt(Cause.SECOND_KNEE, text))
    if signs.tilt_degrees > MAX_TILT_DEGREES:
        text = f"the knee lies {signs.tilt_degrees:.0f} degrees from upright: check the header's orientation"
        doubts.append(Doubt(Cause.ORIENTATION, text))
    if not SIZES[0] <= signs.size <= SIZES[1]:
        text = f"the bones are {signs.size:.1f} times an adult's size: check the header's voxel size"
        doubts.append(Doubt(Cause.GEOMETRY, text))
    if signs.joint_signal < MIN_JOINT_SIGNAL:
        doubts.append(Doubt(Cause.NO_SIGNAL, "part of the joint has no signal, as around metal"))
    for index, name in enumerate(NAMES[1 : 2 * len(signs.in_view) : 2]):
        if signs.in_view[index] < MIN_IN_VIEW:
            text = f"the field of view misses {1 - signs.in_view[index]:.0%} of the {name}"
            doubts.append(Doubt(Cause.FIELD_OF_VIEW, text, name))
        elif signs.covered[index] < MIN_COVERED:
            text = f"{name} covers only {signs.covered[index]:.0%} of its usual area: worn away, or missed"
            doubts.append(Doubt(Cause.ANATOMY, text, name))
        elif signs.on_bone[index] < MIN_ON_BONE:
            text = f"{1 - signs.on_bone[index]:.0%} of the {name} does not lie on its bone"
            doubts.append(Doubt(Cause.ANATOMY, text, name))
    return doubts


def fit_doubts(support: list[float], twist_degrees: float) -> list[Doubt]:
    """Judge a mask that is the shape model itself, and so always looks like a knee."""
    least = max(MIN_SUPPORT, max(support) - MAX_SUPPORT_GAP)
    if lost := [NAMES[2 * index] for index, value in enumerate(support) if value < least]:
        causes = "check the body part, the scan's quality, and the header's orientation and voxel size"
        text = f"the fit failed: the image shows no outline where the model lays the {' and '.join(lost)}; {causes}"
        return [Doubt(Cause.ANATOMY, text, lost[0])]
    if twist_degrees > MAX_TWIST_DEGREES:
        text = f"the fit may have failed: femur and tibia are twisted by {twist_degrees:.0f} degrees"
        return [Doubt(Cause.ANATOMY, text)]
    return []


def _share_near(points: np.ndarray, others: np.ndarray, millimetres: float) -> float:
    if not len(points) or not len(others):
        return 0.0
    return float((KDTree(others).query(points, distance_upper_bound=millimetres)[0] < millimetres).mean())


def _surroundings(fit: Fit, image: Volume, beds: np.ndarray) -> tuple[float, float]:
    steps = np.maximum(np.rint(1.8 / image.grid.spacing), 1).astype(int)
    small = ndimage.uniform_filter(image.array, steps.tolist())[:: steps[0], :: steps[1], :: steps[2]]
    voxels = np.moveaxis(np.indices(small.shape, np.float32), 0, -1) * steps
    points = apply_affine(fit.pose @ image.grid.affine, voxels) * fit.knee.size
    radius = np.hypot(points[..., 0], points[..., 1])
    level = np.abs(points[..., 2]) < 45
    around = small[level & (radius < 55)]
    if not len(around) or not len(beds):
        return 1.0, 0.0
    air = np.percentile(small, 1)
    tissue = np.percentile(around, 65)
    signal = (small - air) / max(tissue - air, 1e-6)
    cube = 2 * np.rint((VOID_MM / (steps * image.grid.spacing) - 1) / 2).astype(int).clip(min=0) + 1
    brightest = ndimage.maximum_filter(signal, cube.tolist())[tuple((beds // steps).T)]
    solid = ndimage.minimum_filter(signal, 2) > 0.4
    far = radius > LEG_RADIUS_MM
    return float(brightest.min()), float((solid & level & far).sum() / max((solid & level & ~far).sum(), 1))
