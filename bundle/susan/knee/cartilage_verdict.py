"""Reasons to doubt a knee's cartilage, from the signal inside it and along its borders."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial import KDTree

from susan.doubts import Cause, Doubt
from susan.io.geometry import Grid, box_around
from susan.io.volume import Volume
from susan.knee.morphometry.regions import REGIONS, node_regions
from susan.knee.shape.fit import Fit
from susan.knee.shape.template import BONES, FEMORAL_CARTILAGE, NAMES, TIBIAL_CARTILAGE

# Set between the figures of masks on real scans and of the same masks displaced; docs/results.md has their rates.
MAX_IN_FAT = 0.25
MAX_IN_FLUID = 0.25
MIN_EDGE = 1.15
MIN_EDGE_WITH_FAT = 1.0
BRIGHT_FAT = 1.4  # marrow over cartilage: above it, fat is not suppressed
FAT_OF_BRIGHTEST = 0.4  # and marrow is then not far below the brightest tissue
FAT_OVER_MARROW = 0.85
BRIGHT_FLUID = 1.9  # the joint's brightest hundredth over cartilage: above it, fluid shows
FLUID_OVER_BRIGHTEST = 0.9
NEAR_MM = 4.0
EDGE_BLUR_MM = 0.5
SLICES_APART_MM = 3.0  # thinner slices are sampled, as neighbours say the same
LEAST_PIXELS = 100


@dataclass(frozen=True)
class RegionSigns:
    """What the image shows where one region of a cartilage is drawn."""

    name: str
    in_fat: float  # the share of it that is as bright as unsuppressed fat
    in_fluid: float  # the share of it that is as bright as bright fluid
    edge: float  # the steepness of the signal on its borders, over that of the pixels near it
    least_edge: float
    place: tuple[float, ...]  # the middle of what is too bright, or of the region


def cartilage_signs(scan: Volume, mask: Volume, fit: Fit) -> list[RegionSigns]:
    """Return the signs of each region of the femoral and the tibial cartilage. Both volumes are on one grid."""
    signal, joint = _around_cartilage(scan, mask)
    return [signs for bone in (0, 1) for signs in _signs_on_bone(signal, joint, fit, bone)]


def cartilage_doubts(signs: list[RegionSigns]) -> list[Doubt]:
    """Return a doubt for each region that is too bright, and one for all the others that lie on no edge."""
    doubts = []
    edgeless = []
    for region in signs:
        if region.in_fat > MAX_IN_FAT:
            text = f"{region.in_fat:.0%} of the {region.name} is as bright as fat"
            doubts.append(Doubt(Cause.CARTILAGE_SIGNAL, text, region.name, region.place))
        elif region.in_fluid > MAX_IN_FLUID:
            text = f"{region.in_fluid:.0%} of the {region.name} is as bright as fluid"
            doubts.append(Doubt(Cause.CARTILAGE_SIGNAL, text, region.name, region.place))
        elif region.edge < region.least_edge:
            edgeless.append(region)
    if edgeless:
        text = f"the image shows no edge along the borders of the {', '.join(region.name for region in edgeless)}"
        doubts.append(Doubt(Cause.CARTILAGE_SIGNAL, text, edgeless[0].name, edgeless[0].place))
    return doubts


def _around_cartilage(scan: Volume, mask: Volume) -> tuple[np.ndarray, Volume]:
    """Return the signal above that of air, and the mask, in slice order and in the box around the cartilage."""
    grid = mask.grid.sliced()
    step = max(1, round(SLICES_APART_MM / grid.spacing[0]))
    labels = mask.in_slice_order()[::step]
    signal = scan.in_slice_order()[::step]
    air = float(np.percentile(signal[:, ::4, ::4], 0.5))
    margin = int(2 * NEAR_MM / grid.spacing[1:].min())
    box = box_around((labels == FEMORAL_CARTILAGE) | (labels == TIBIAL_CARTILAGE), margin)
    sampled = Volume(labels, Grid(labels.shape, grid.affine @ np.diag([step, 1, 1, 1])))
    return (signal[box].astype(np.float32) - air).clip(min=0), sampled.part(box)


def _signs_on_bone(signal: np.ndarray, mask: Volume, fit: Fit, bone: int) -> Iterator[RegionSigns]:
    labels = mask.array
    pixel_mm = mask.grid.spacing[1:]
    cartilage = labels == BONES[bone] + 1
    near = ndimage.maximum_filter(cartilage, (1, *(2 * np.rint(NEAR_MM / pixel_mm).astype(int) + 1)))
    marrow = signal[near & (labels == BONES[bone])]
    if np.count_nonzero(cartilage) < LEAST_PIXELS or len(marrow) < LEAST_PIXELS:
        return
    level = max(float(np.median(signal[cartilage])), 1e-6)
    fat = float(np.percentile(marrow, 75))
    brightest = float(np.percentile(signal[near], 99))
    has_fat = fat > max(BRIGHT_FAT * level, FAT_OF_BRIGHTEST * brightest)
    has_fluid = not has_fat and brightest > BRIGHT_FLUID * level
    in_fat = has_fat & (signal > FAT_OVER_MARROW * fat)
    in_fluid = has_fluid & (signal > FLUID_OVER_BRIGHTEST * brightest)

    steepness = _steepness(np.log(signal / level + 0.5), pixel_mm)
    any_cartilage = np.isin(labels, np.add(BONES, 1))  # where two cartilages touch, there need be no edge
    border = ndimage.maximum_filter(cartilage, (1, 2, 2)) & ~ndimage.minimum_filter(any_cartilage, (1, 2, 2))
    least_edge = MIN_EDGE_WITH_FAT if fat > level else MIN_EDGE
    # Bright marrow has the steepest edge of all, which lies beyond the plate and says nothing of the cartilage.
    compared = near & ~np.isin(labels, BONES) if fat > level else near

    regions = _nearest_regions(near, mask.grid, fit, bone)
    for index, region in enumerate(REGIONS[bone]):
        within = regions == index
        own = cartilage & within
        if np.count_nonzero(own) >= LEAST_PIXELS:
            edge = steepness[border & within].mean() / max(steepness[compared & within].mean(), 1e-6)
            name = f"{region.replace('trochlea', 'trochlear')} {NAMES[BONES[bone]]}"
            bright = own & (in_fat | in_fluid)
            middle = np.median(np.argwhere(bright if bright.any() else own), 0)
            place = tuple(apply_affine(mask.grid.affine, middle).round(1).tolist())
            shares = float(in_fat[own].mean()), float(in_fluid[own].mean())
            yield RegionSigns(name, *shares, float(edge), least_edge, place)


def _nearest_regions(near: np.ndarray, grid: Grid, fit: Fit, bone: int) -> np.ndarray:
    """Return the region of the voxels in `near`, found for every fourth pixel. Others have -1."""
    regions = np.full(near.shape, -1, np.int8)
    voxels = np.argwhere(near[:, ::4, ::4]) * (1, 4, 4)
    _, nodes = KDTree(fit.to_world(bone, fit.model.bones[bone].nodes)).query(apply_affine(grid.affine, voxels))
    regions[*voxels.T] = node_regions(fit.model, bone)[nodes]
    return ndimage.maximum_filter(regions, (1, 4, 4))


def _steepness(image: np.ndarray, pixel_mm: np.ndarray) -> np.ndarray:
    """The gradient within slices, at the corner before each pixel, where a filter of even size has its centre."""
    smooth = ndimage.gaussian_filter(image, (0, *(EDGE_BLUR_MM / pixel_mm)), truncate=3)
    down, across = (np.diff(smooth, axis=axis, prepend=smooth.take([0], axis)) for axis in (1, 2))
    down = ndimage.uniform_filter1d(down, 2, axis=2)
    across = ndimage.uniform_filter1d(across, 2, axis=1)
    return np.hypot(down / pixel_mm[0], across / pixel_mm[1])
