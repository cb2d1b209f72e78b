"""Segment a knee with the shape model, and judge the fit."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from monai.transforms import Transform

from susan.knee.header_verdict import judge_header, stated_side
from susan.knee.prior import fit_mask
from susan.knee.shape.model import load_shape_model
from susan.knee.shape.profiles import load_profiles
from susan.knee.shape.segment import segment_knee
from susan.knee.verdict import NO_KNEE, fit_doubts, knee_doubts, knee_signs
from susan.transforms.load_scan import as_tensor

LEAST_EXTENT_MM = 8.0


class FitShaped(Transform):
    """Adds "pred", a mask on the grid of "scan", and "doubts". Where it finds bones, it also adds "slicing".

    Args:
        shape_model: The file of the shape model.
        profiles: The file that says how the image looks across the bones' surfaces.
    """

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
        data = data | {"pred": as_tensor(mask.on(given.grid), given.grid)}
        failures = fit_doubts(support, twist)
        if fit is None:
            return data | {"doubts": given.doubts + (failures or [NO_KNEE])}
        doubts = failures or knee_doubts(knee_signs(fit, mask, scan.array, patella=False))
        header = judge_header(scan, fit, not failures, stated_side(data))
        return data | {"slicing": header.slicing, "doubts": given.doubts + doubts + header.doubts}
