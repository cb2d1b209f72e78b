"""What synthesis takes from the knee model: where the cartilage is, and how bright marrow and fluid are beside it."""

import threading
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import ndimage

from susan.analysis.contrast import describe_contrast
from susan.batch.evaluator import CaseEvaluator
from susan.errors import ScanError, unwrapped
from susan.io.case import Case
from susan.io.volume import Volume
from susan.knee.shape.template import FEMORAL_CARTILAGE, PATELLAR_CARTILAGE, TIBIAL_CARTILAGE
from susan.runtime.installation import model_config
from susan.runtime.workflows import Workflow


class Focus(NamedTuple):
    """The region around a scan's cartilage as a mask, and the scan's contrast as `describe_contrast` gives it."""

    region: Volume
    contrast: list[float]


class CartilageFocus:
    """Finds the `Focus` of a scan with the shipped knee model.

    Args:
        margin_mm: How far the region reaches beyond the cartilage.
        device: Where the knee model runs.
    """

    def __init__(self, margin_mm: float, device: torch.device | str) -> None:
        self.margin_mm = margin_mm
        self.device = device
        self._segmenter: CaseEvaluator | None = None
        self._lock = threading.Lock()

    def __call__(self, case: Case) -> Focus | None:
        """Return the focus, or None where the model fails or has doubts."""
        data = self._segment(case)
        if data is None or data["doubts"]:
            return None
        grid = data["scan"].grid
        cartilage = np.isin(data["pred"][0], (FEMORAL_CARTILAGE, TIBIAL_CARTILAGE, PATELLAR_CARTILAGE))
        region = ndimage.maximum_filter(cartilage, 2 * (self.margin_mm / grid.spacing).astype(int) + 1)
        return Focus(Volume(region, grid), _describe(data))

    def measure_contrast(self, case: Case) -> list[float]:
        """Return the contrast even where the model has doubts, or nothing where it finds no knee."""
        data = self._segment(case)
        return _describe(data) if data else []

    def _segment(self, case: Case) -> dict[str, Any] | None:
        with self._lock:
            if self._segmenter is None:
                config = model_config(None, "inference.json")
                self._segmenter = Workflow([config], cases=[], device=self.device, patella=True).get("evaluator")
                self._segmenter.model.load()
        try:
            with unwrapped():
                return self._segmenter.process({"image": case})
        except ScanError:
            return None


def _describe(data: dict[str, Any]) -> list[float]:
    return describe_contrast(data["scan"], Volume(np.asarray(data["pred"][0]), data["scan"].grid))
