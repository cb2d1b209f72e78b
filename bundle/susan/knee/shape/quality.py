"""Compactness, generalisation and specificity of a shape model."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from susan.knee.shape.build import THICKNESS_WEIGHT, RegisteredKnee, read_at_nodes
from susan.knee.shape.fit import fit_shape
from susan.knee.shape.model import MAX_DEVIATIONS, ShapeModel

MODE_COUNTS = (0, 5, 20)  # and all
SAMPLES = 200
COVERED_MM = 0.5  # thickness is compared where the mean knee has this much cartilage


def measure_quality(
    model: ShapeModel, shares: np.ndarray, held_out: Sequence[RegisteredKnee]
) -> list[dict[str, float]]:
    """Return a row for each of a few numbers of modes.

    Errors are root mean squares in a knee, averaged over knees.
    """
    moves, thickness = read_at_nodes(model, np.stack([one.knee.vector() for one in held_out]) - model.mean)
    covered = np.concatenate(model.mean_knee.thickness) > COVERED_MM
    rows = []
    for count in [count for count in MODE_COUNTS if count < len(shares)] + [len(shares)]:
        mode_moves, mode_thickness = read_at_nodes(model, model.modes[:count])
        basis = np.hstack([mode_moves, THICKNESS_WEIGHT * mode_thickness])
        weights = np.hstack([moves, THICKNESS_WEIGHT * thickness]) @ basis.T / (basis**2).sum(1)
        drawn = np.random.default_rng(0).normal(size=(SAMPLES, count)).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)
        rows.append(
            {
                "modes": count,
                "compactness": float(shares[:count].sum()),
                "bone_mm": float(np.mean([_misfit_mm(model, one.surfaces, count) for one in held_out])),
                "thickness_mm": float(_rms((thickness - weights @ mode_thickness)[:, covered]).mean()),
                "specificity_mm": float(cdist(drawn @ mode_moves, moves).min(1).mean() / np.sqrt(moves.shape[1])),
            }
        )
    return rows


def _misfit_mm(model: ShapeModel, surfaces: Sequence[np.ndarray], modes: int) -> float:
    fit = fit_shape(model, surfaces, modes)
    return float(_rms(np.concatenate([fit.errors_mm(bone, points) for bone, points in enumerate(surfaces)])))


def _rms(values: np.ndarray) -> np.ndarray:
    return np.sqrt((values**2).mean(-1))
