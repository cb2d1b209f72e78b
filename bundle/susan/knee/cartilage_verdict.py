"""Reasons to doubt a knee's cartilage, from the signal inside it and along its borders."""

from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial import KDTree

from susan.io.geometry import box_around
from susan.io.volume import Volume
from susan.knee.morphometry.regions import REGIONS, node_regions
from susan.knee.shape.fit import Fit
from susan.knee.shape.template import BONES, NAMES

# Chosen from physics and from the gap between sound and displaced masks; docs/results.md has their rates.
MAX_IN_FAT = 0.25
MAX_IN_FLUID = 0.25
MIN_EDGE = 1.15
MIN_EDGE_WITH_FAT = (
    1.0,
    0.85,
)  # of femur and tibia. The steepest edge is then the marrow's, which lies beyond the plate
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
    edge: float  # the steepness of the signal on its borders, over that of all pixels near it
    least_edge: float


def cartilage_signs(scan: Volume, mask: Volume, fit: Fit) -> list[RegionSigns]:
    """Return the signs of each region of the femoral and the tibial cartilage. Both volumes are on one grid."""
    grid, labels = mask.grid.sliced(), mask.in_slice_order()
    step = max(1, round(SLICES_APART_MM / grid.spacing[0]))
    pixel_mm = grid.spacing[1:]
    labels, signal = labels[::step], scan.in_slice_order()[::step]
    air = float(np.percentile(signal[:, ::4, ::4], 0.5))
    box = box_around((labels == BONES[0] + 1) | (labels == BONES[1] + 1), int(2 * NEAR_MM / pixel_mm.min()))
    labels, signal = labels[box], (signal[box].astype(np.float32) - air).clip(min=0)
    to_world = grid.affine @ np.diag([step, 1, 1, 1])
    corner = [side.start for side in box]

    found = []
    reach = (1, *(2 * np.rint(NEAR_MM / pixel_mm).astype(int) + 1))
    for bone, bone_label in enumerate(BONES[:2]):
        cartilage = labels == bone_label + 1
        near = ndimage.maximum_filter(cartilage, reach)
        marrow = signal[near & (labels == bone_label)]
        if min(np.count_nonzero(cartilage), len(marrow)) < LEAST_PIXELS:
            continue
        level = max(float(np.median(signal[cartilage])), 1e-6)
        fat = float(np.percentile(marrow, 75))
        fluid = float(np.percentile(signal[near], 99))
        has_fat = fat > max(BRIGHT_FAT * level, FAT_OF_BRIGHTEST * fluid)
        in_fat = has_fat & (signal > FAT_OVER_MARROW * fat)
        in_fluid = (not has_fat and fluid > BRIGHT_FLUID * level) & (signal > FLUID_OVER_BRIGHTEST * fluid)
        steepness = _steepness(np.log(signal / level + 0.5), pixel_mm)
        joint = (labels > 0) & (labels % 2 == 0)  # where two cartilages touch, there need be no edge
        border = ndimage.maximum_filter(cartilage, (1, 2, 2)) & ~ndimage.minimum_filter(joint, (1, 2, 2))

        regions = np.full(labels.shape, -1, np.int8)
        voxels = np.argwhere(near[:, ::4, ::4]) * (1, 4, 4)
        nodes = KDTree(fit.to_world(bone, fit.model.bones[bone].nodes))
        regions[*voxels.T] = node_regions(fit.model, bone)[nodes.query(apply_affine(to_world, voxels + corner))[1]]
        regions = ndimage.maximum_filter(regions, (1, 4, 4))
        for index, region in enumerate(REGIONS[bone]):
            within = regions == index
            own = cartilage & within
            if np.count_nonzero(own) >= LEAST_PIXELS:
                edge = steepness[border & within].mean() / max(steepness[near & within].mean(), 1e-6)
                name = f"{region.replace('trochlea', 'trochlear')} {NAMES[bone_label]}"
                shares = float(in_fat[own].mean()), float(in_fluid[own].mean())
                found.append(RegionSigns(name, *shares, float(edge), MIN_EDGE_WITH_FAT[bone] if has_fat else MIN_EDGE))
    return found


def cartilage_doubts(signs: list[RegionSigns]) -> list[str]:
    doubts = []
    for region in signs:
        if region.in_fat > MAX_IN_FAT:
            doubts.append(f"{region.in_fat:.0%} of the {region.name} is as bright as fat")
        elif region.in_fluid > MAX_IN_FLUID:
            doubts.append(f"{region.in_fluid:.0%} of the {region.name} is as bright as fluid")
        elif region.edge < region.least_edge:
            doubts.append(f"the borders of the {region.name} lie on no edge of the image")
    return doubts


def _steepness(image: np.ndarray, pixel_mm: np.ndarray) -> np.ndarray:
    """The gradient within slices, at the corner before each pixel, where a filter of even size has its centre."""
    smooth = ndimage.gaussian_filter(image, (0, *(EDGE_BLUR_MM / pixel_mm)), truncate=3)
    down, across = (np.diff(smooth, axis=axis, prepend=smooth.take([0], axis)) for axis in (1, 2))
    down = ndimage.uniform_filter1d(down, 2, axis=2)
    across = ndimage.uniform_filter1d(across, 2, axis=1)
    return np.hypot(down / pixel_mm[0], across / pixel_mm[1])
