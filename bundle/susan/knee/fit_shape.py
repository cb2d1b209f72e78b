"""Segment a knee with the shape model, and judge the fit."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from monai.transforms import Transform

from susan.knee.prior import fit_mask
from susan.knee.shape.model import load_shape_model
from susan.knee.shape.profiles import load_profiles
from susan.knee.shape.segment import segment_knee
from susan.knee.verdict import NO_KNEE, fit_doubts, knee_doubts, knee_signs
from susan.transforms.load_scan import as_tensor

LEAST_EXTENT_MM = 8.0


class FitShaped(Transform):
    """Adds "pred", a mask on the grid of "scan", and "doubts"."""

    def __init__(self, shape_model: Path | str, profiles: Path | str) -> None:
        self.shape_model = Path(shape_model)
        self.profiles = Path(profiles)

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        given = data["scan"]
        model = load_shape_model(self.shape_model)
        if (given.grid.spacing * given.grid.shape).min() < LEAST_EXTENT_MM:
            return data | {"pred": as_tensor(np.zeros(given.grid.shape, np.uint8), given.grid), "doubts": [NO_KNEE]}
        scan = given.sliced()
        mask, support, twist = segment_knee(model, load_profiles(self.profiles), scan)
        box = scan.in_view()
        scan = scan.part(box)
        mask = replace(mask.part(box), is_cropped=True)
        fit = fit_mask(model, mask)
        doubts = fit_doubts(support, twist) or (
            knee_doubts(knee_signs(fit, mask, scan.array, False)) if fit else [NO_KNEE]
        )
        return data | {"pred": as_tensor(mask.on(given.grid), given.grid), "doubts": given.doubts + doubts}
