"""A geometric knee in two contrasts. It exercises the pipeline, and says nothing about accuracy on real knees."""

from pathlib import Path

import numpy as np
from nibabel.eulerangles import euler2mat
from scipy import ndimage

from susan.io.atomic import write_bytes
from susan.io.geometry import Grid
from susan.io.nifti import encode_nifti
from susan.io.volume import Volume

AIR, FEMUR, FEMORAL_CARTILAGE, TIBIA, TIBIAL_CARTILAGE, FAT, MUSCLE, FLUID, CORTEX = range(9)
CONTRASTS = {  # the signal of each tissue above
    "source": (0.0, 0.15, 1.0, 0.15, 1.0, 0.3, 0.6, 0.45, 0.05),  # like fat-suppressed SPGR
    "target": (0.0, 0.85, 0.55, 0.85, 0.55, 1.0, 0.35, 0.75, 0.05),  # like proton-density FSE
}
FINE = 2  # tissue is drawn on pixels this much finer, for partial volume


def simulate_knee(seed: int, contrast: str, size: int = 96, slices: int = 12) -> tuple[Volume, Volume]:
    """A sagittal scan and its labels. One seed is the same knee in either contrast."""
    random = np.random.default_rng(seed)
    spacing = np.array([84 / slices, 120 / size, 120 / size])
    tissue = _tissue(random, (slices, size * FINE, size * FINE), spacing / (1, FINE, FINE))
    signal = np.array(CONTRASTS[contrast]) * random.uniform(0.92, 1.08, CORTEX + 1)
    image = signal[tissue].reshape(slices, size, FINE, size, FINE).mean((2, 4))
    image *= 1 + 0.05 * _field(random, image.shape, 0.8) + 0.06 * _field(random, image.shape, size / 4)
    image = np.hypot(image + random.normal(0, 0.02, image.shape), random.normal(0, 0.02, image.shape))
    shares = [(tissue == label).reshape(slices, size, FINE, size, FINE).mean((2, 4)) for label in range(1, 5)]
    labels = np.argmax([1 - sum(shares) - 1e-6, *shares], 0)
    affine = np.eye(4)
    affine[:3, :3] = np.diag(spacing)
    affine[:3, 3] = -spacing * (np.array(image.shape) - 1) / 2
    grid = Grid(image.shape, affine)
    return Volume((image * 1000).astype(np.int16), grid), Volume(labels.astype(np.uint8), grid)


def write_cohort(folder: Path, contrast: str, seeds: range, labelled: bool = True, size: int = 96) -> None:
    """Fill folder/images and, if `labelled`, folder/labels."""
    for seed in seeds:
        image, labels = simulate_knee(seed, contrast, size)
        write_bytes(folder / "images" / f"knee{seed:03}.nii.gz", encode_nifti(image, "simulated"))
        if labelled:
            write_bytes(folder / "labels" / f"knee{seed:03}.nii.gz", encode_nifti(labels, "simulated"))


def _field(random: np.random.Generator, shape: tuple[int, ...], pixels: float) -> np.ndarray:
    field = ndimage.gaussian_filter(random.normal(size=shape), (1, pixels, pixels))
    return field / field.std()


def _tissue(random: np.random.Generator, shape: tuple[int, ...], spacing: np.ndarray) -> np.ndarray:
    """Shapes are approximate signed distances in millimetres, with the joint line at z = 0."""
    points = (np.indices(shape).T - (np.array(shape) - 1) / 2) * spacing + random.uniform(-6, 6, 3) * (0.4, 1, 1)
    x, y, z = (points @ euler2mat(*random.normal(0, [0.04, 0.04, 0.1])) / random.uniform(0.9, 1.1)).T

    def ellipsoid(centre: tuple[float, ...], radii: tuple[float, ...]) -> np.ndarray:
        scaled = [(axis - at) / radius for axis, at, radius in zip((abs(x), y, z), centre, radii, strict=True)]
        return (np.linalg.norm(scaled, axis=0) - 1) * min(radii)

    def column(centre: float, radius: float | np.ndarray) -> np.ndarray:
        return np.hypot(x / 1.3, y - centre) - radius

    thick, radius = random.uniform(2.6, 3.6), random.uniform(19, 23)
    condyles = ellipsoid((16, -3, radius + thick), (radius, radius * random.uniform(1.2, 1.4), radius))
    femur = np.minimum(condyles, np.maximum(column(3, 14 + 10 * np.exp(-abs(z - 22) / 14)), 22 - z))
    shaft = column(-2, 13 + random.uniform(12, 16) * np.exp(np.minimum(z + 8, 0) / 22))
    tibia = np.maximum(shaft, z + thick)
    leg = column(-4, random.uniform(42, 48) + 4 * np.cos(z / 25))
    tissue = np.where(leg < 0, FAT, AIR)
    tissue[(leg < -random.uniform(5, 9)) & ((y < -20 + 0.15 * abs(z)) | (z > 48))] = MUSCLE
    tissue[ellipsoid((0, 0, 3), (36, 32, random.uniform(7, 11))) < 0] = FLUID
    tissue[(condyles < thick) & (z < radius + 4) & (abs(x) > 3)] = FEMORAL_CARTILAGE
    tissue[(shaft < -3) & (z < 0) & (tibia > 0) & (abs(x) > 4)] = TIBIAL_CARTILAGE
    tissue[(np.minimum(femur, tibia) < 1.2) & ~np.isin(tissue, (FEMORAL_CARTILAGE, TIBIAL_CARTILAGE))] = CORTEX
    tissue[femur < 0] = FEMUR
    tissue[tibia < 0] = TIBIA
    return tissue
