"""Where synthesis should be most faithful: at a knee's cartilage."""

from functools import cached_property

import numpy as np
import torch
from scipy import ndimage

from susan.batch.evaluator import CaseEvaluator
from susan.errors import ScanError, unwrapped
from susan.io.case import Case
from susan.io.volume import Volume
from susan.knee.shape.template import FEMORAL_CARTILAGE, PATELLAR_CARTILAGE, TIBIAL_CARTILAGE
from susan.runtime.installation import model_config
from susan.runtime.workflows import Workflow


class CartilageFocus:
    """Finds the region around a scan's cartilage with the shipped knee model.

    Args:
        margin_mm: How far the region reaches beyond the cartilage.
        device: Where the knee model runs.
    """

    def __init__(self, margin_mm: float, device: torch.device | str) -> None:
        self.margin_mm = margin_mm
        self.device = device

    @cached_property
    def _segmenter(self) -> CaseEvaluator:
        config = model_config(None, "inference.json")
        return Workflow([config], cases=[], device=self.device, patella=True).get("evaluator")

    def __call__(self, case: Case) -> Volume | None:
        """Return the region as a mask, or None where the model fails or has doubts."""
        try:
            with unwrapped():
                data = self._segmenter.process({"image": case})
        except ScanError:
            return None
        if data["doubts"]:
            return None
        grid = data["scan"].grid
        cartilage = np.isin(data["pred"][0], (FEMORAL_CARTILAGE, TIBIAL_CARTILAGE, PATELLAR_CARTILAGE))
        return Volume(ndimage.maximum_filter(cartilage, 2 * (self.margin_mm / grid.spacing).astype(int) + 1), grid)
