"""How bone and cartilage look along a bone's normals: quadratic discriminants, as in active shape models."""

import io
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg, special

from susan.io.atomic import write_bytes
from susan.io.volume import Volume
from susan.knee.shape.trilinear import trilinear
from susan.registration.intensity import remove_shading
from susan.registration.resample import coarsen

STEP_MM = 0.5
BONE_WINDOW_MM = np.arange(-6, 4.1, STEP_MM)
CARTILAGE_WINDOW_MM = np.arange(-3, 7.1, STEP_MM)
DEPTHS_MM = np.arange(0.25, 4.5, STEP_MM)  # at which cartilage is looked for
COVERED_MM = 0.6  # of cartilage in the mean knee
THICK_MM = 1.5  # likewise
FLAT = 0.04  # of the tissue's signal; a profile that varies less is not magnified
RIDGE = 2e-4
NEWTON_STEPS = 6


@dataclass(eq=False)
class Profiles:
    """Holds the matrices of the quadratic forms. Their first axis is for dark or bright marrow."""

    bone: np.ndarray  # then by bare or covered surface
    cartilage: np.ndarray  # then by femur or tibia, and by depth

    def save(self, path: Path) -> None:
        buffer = io.BytesIO()
        np.savez_compressed(buffer, bone=self.bone, cartilage=self.cartilage)
        write_bytes(path, buffer.getvalue())


@cache
def load_profiles(path: Path) -> Profiles:
    with np.load(path) as stored:
        return Profiles(stored["bone"], stored["cartilage"])


def prepare_image(scan: Volume) -> Volume:
    """Return the image that profiles are read from: coarser than the scan, and without its shading."""
    coarse = coarsen(scan, STEP_MM)
    return remove_shading(Volume(np.ascontiguousarray(coarse.array), coarse.grid))


def sample_rays(image: Volume, points: np.ndarray, normals: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Return the image's (point, depth) values along the normals."""
    return trilinear(image.array, ray_voxels(image, points, normals, depths))


def ray_voxels(image: Volume, points: np.ndarray, normals: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Return the (3, point, depth) voxel positions along the normals."""
    to_voxels = np.linalg.inv(image.grid.affine)
    return apply_affine(to_voxels, points).T[..., None] + (to_voxels[:3, :3] @ normals.T)[..., None] * depths


def in_view(image: Volume, points: np.ndarray) -> np.ndarray:
    """Say which world points lie more than 2 mm inside the field of view."""
    voxels = apply_affine(np.linalg.inv(image.grid.affine), points)
    margin = 2 / image.grid.spacing - 0.5
    return ((voxels > margin) & (voxels < np.array(image.grid.shape) - 1 - margin)).all(1)


def bone_features(image: Volume, points: np.ndarray, normals: np.ndarray, reach_mm: float) -> np.ndarray:
    """Return (point, offset, feature) values, for a surface at each step within `reach_mm` of the points."""
    depths = np.arange(BONE_WINDOW_MM[0] - reach_mm, BONE_WINDOW_MM[-1] + reach_mm + 0.1, STEP_MM)
    # With the points along the last axis, numpy works in long rows.
    windows = sliding_window_view(sample_rays(image, points, normals, depths).T.copy(), len(BONE_WINDOW_MM), 0)
    windows = np.moveaxis(windows, -1, 0).copy()
    mean = windows.mean(0, keepdims=True)
    centred = windows - mean
    spread = np.sqrt((centred**2).mean(0, keepdims=True) + FLAT**2)
    shape = centred / spread
    roughness = np.sqrt(np.abs(shape[2::2] - shape[:-2:2]))
    others = [np.log(spread / 0.2), mean.clip(max=2) - 1, np.broadcast_to(_voxel_reach(image, normals).T, mean.shape)]
    return np.concatenate([shape, roughness, *others, np.ones_like(mean)], dtype=np.float32).T


def cartilage_features(
    image: Volume, points: np.ndarray, normals: np.ndarray, usual_mm: np.ndarray, factor: float
) -> np.ndarray:
    """Return (point, feature) values on one bone.

    Intensities count from those of this scan's cartilage, so that fluid stands out.

    `usual_mm` is the mean knee's thickness, and `factor` what this knee's is thought to be of that.
    """
    values = sample_rays(image, points, normals, CARTILAGE_WINDOW_MM)
    thick = (usual_mm > THICK_MM) & in_view(image, points)
    typical = values[thick] if thick.any() else values
    level = np.median(typical[:, CARTILAGE_WINDOW_MM == 1])
    shape = np.tanh((values - level) / (2 * np.sqrt(np.mean((typical - level) ** 2)) + FLAT)) * 2
    roughness = np.sqrt(np.abs(shape[:, 2::2] - shape[:, :-2:2]))
    usual = np.stack([factor * usual_mm / 2, np.tanh(usual_mm / 0.6), np.ones_like(usual_mm)], 1)
    return np.hstack([shape, roughness, _voxel_reach(image, normals), usual], dtype=np.float32)


def log_odds(features: np.ndarray, form: np.ndarray) -> np.ndarray:
    """Apply a quadratic `form` to the last axis of `features`."""
    flat = features.reshape(-1, len(form))
    return np.einsum("ij,ij->i", flat @ form, flat).reshape(features.shape[:-1])


def learn_forms(features: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Return a form for each column of yes-or-no `answers`, by logistic regression on all products of two features."""
    first, second = np.triu_indices(features.shape[1])
    products = features[:, first] * features[:, second]
    forms = np.zeros((answers.shape[1], features.shape[1], features.shape[1]), np.float32)
    for form, answer in zip(forms, answers.T, strict=True):
        weights = np.zeros(len(first), np.float32)
        for _ in range(NEWTON_STEPS):
            chance = special.expit(products @ weights)
            scaled = products * np.sqrt(chance * (1 - chance))[:, None]
            curvature = (scaled.T @ scaled).astype(float) / len(answer) + RIDGE * np.eye(len(first))
            weights -= linalg.solve(curvature, (chance - answer) @ products / len(answer) + RIDGE * weights)
        form[first, second] = weights
    return forms


def _voxel_reach(image: Volume, normals: np.ndarray) -> np.ndarray:
    """Return how far a voxel reaches along each normal."""
    return np.linalg.norm(normals @ image.grid.affine[:3, :3], axis=1, keepdims=True).astype(np.float32) / 3
