"""Label a real scan finely, and cut it into crops for the cartilage network to learn from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from susan.io.scratch import Scratch, ScratchArray
from susan.knee.cartilage.inputs import CARTILAGES, FOLD, Levels, blur
from susan.knee.cartilage.reading import Box, FineView
from susan.knee.cartilage.refine import RefineCartilaged
from susan.knee.shape.template import CARTILAGE_DEFECT, FEMUR, MENISCUS, PATELLA, TIBIA
from susan.runtime.model import StoredNetwork
from susan.transforms.details import Detail

ROOM = 16  # coarse pixels that a crop has more than a patch, to turn and to squeeze it
CROPS = 160  # of each scan
SHARPENING = 3.0  # the power of the model's own probabilities, so that learning them does not wear thin cartilage away
BRIGHT_MARROW = 1.5  # with marrow this much brighter than cartilage, fat is not suppressed
FAT_OVER_MARROW = 0.8
MARROW_REACH_MM = 6.0


@dataclass(eq=False)
class ScratchCrops:
    """Holds the arrays of `Crops` on disk."""

    signal: ScratchArray
    label: ScratchArray
    rough: ScratchArray
    levels: Levels


@dataclass(eq=False)
class Crops:
    """Squares along the cartilage of one scan, in half precision. The first axis of each array counts them."""

    signal: np.ndarray  # (slice, fine row, fine column), as a share of the cartilage's signal
    label: np.ndarray  # (class, fine row, fine column)
    rough: np.ndarray  # (structure, slice, row, column)
    levels: Levels

    def keep(self, scratch: Scratch) -> ScratchCrops:
        return ScratchCrops(scratch.keep(self.signal), scratch.keep(self.label), scratch.keep(self.rough), self.levels)


class FineLabeld(RefineCartilaged):
    """Refines as in inference, then writes the result into "pred" for the first stage to learn, and adds "crops".

    The crops' labels are the scan's own "label" where it has one. Otherwise they are the model's, less what physics
    rules out: where fat is not suppressed, nothing as bright as the marrow is cartilage.

    It raises the errors of `RefineCartilaged`.

    Args:
        model: The cartilage network and its weights.
        device: Where the network runs.
        patch: The side, in fine pixels, of the patches that will be cut from the crops.
    """

    def __init__(self, model: StoredNetwork, device: torch.device | str = "cpu", patch: int = 80) -> None:
        super().__init__(model, device)
        self.side = patch // FOLD + ROOM

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        view = FineView(data)
        details = self.find_details(view)
        if view.levels is None or min(view.bed.shape[1:]) < self.side:
            return data
        labels = {}
        undrawn = [own for own in range(PATELLA, MENISCUS + 1) if "label" in data and not data["label"][own].any()]
        for detail in details:
            box = _coarse_box(detail)
            label = _fine_classes(detail.probabilities.float()) ** SHARPENING
            label = _without_fat(label / label.sum(0), view.signal(detail.index, box)[1], view.levels)
            if "label" in data:
                label = _as_drawn(data["label"].as_tensor()[:, detail.index], box, label, undrawn)
            labels[detail] = label
        crops = _cut_crops(view, view.levels, labels, self.side)
        for detail in details:
            part = view.coarse[:, detail.index, *_coarse_box(detail)]
            defect = part[CARTILAGE_DEFECT].clone()
            part.copy_(functional.avg_pool2d(detail.probabilities.float(), FOLD))
            is_hole = defect > 0.5  # the fine network calls a hole background
            part[CARTILAGE_DEFECT] += part[0] * is_hole
            part[0] *= ~is_hole
        return data | {"crops": crops}


def _coarse_box(detail: Detail) -> Box:
    rows, columns = (slice(side.start // FOLD, side.stop // FOLD) for side in (detail.rows, detail.columns))
    return rows, columns


def _fine_classes(probabilities: Tensor) -> Tensor:
    """Defects are background to the fine network."""
    return torch.cat([probabilities[:1] + probabilities[CARTILAGE_DEFECT:], probabilities[1:CARTILAGE_DEFECT]])


def _without_fat(label: Tensor, signal: Tensor, levels: Levels) -> Tensor:
    if levels.marrow < BRIGHT_MARROW * levels.cartilage:
        return label
    is_marrow = (label[[FEMUR, TIBIA, PATELLA]].sum(0) > 0.5) & (signal > 0.6 * float(levels.marrow))
    total, weight = blur(torch.stack([signal * is_marrow, is_marrow.float()]), FOLD * MARROW_REACH_MM)
    nearby_marrow = (total + 1e-3 * float(levels.marrow)) / (weight + 1e-3)
    is_fat = signal > FAT_OVER_MARROW * nearby_marrow
    label[0] += label[CARTILAGES].sum(0) * is_fat
    label[CARTILAGES] *= ~is_fat
    return label


def _as_drawn(shares: Tensor, box: Box, predicted: Tensor, undrawn: list[int]) -> Tensor:
    """Interpolate a slice's drawn `shares`. A patella or menisci that nobody drew are taken from the prediction."""
    drawn = _fine_classes(shares[:, *box] / 255)
    label = functional.interpolate(drawn[None], scale_factor=FOLD, mode="bicubic")[0].clamp(min=0) ** 2
    label /= label.sum(0)
    label[undrawn] = predicted[undrawn] * label[0]
    label[0] -= label[undrawn].sum(0)
    return label


def _cut_crops(view: FineView, levels: Levels, labels: dict[Detail, Tensor], size: int) -> Crops | None:
    """Cut squares of `size` coarse pixels, centred on femoral and tibial cartilage, evenly by area."""
    details = list(labels)
    sites = [
        (number, *site)
        for number, label in enumerate(labels.values())
        for site in (label[CARTILAGES[:2], ::FOLD, ::FOLD].sum(0) > 0.5).nonzero().tolist()
    ]
    if not sites:
        return None
    signals = []
    cut_labels = []
    roughs = []
    for choice in np.random.default_rng(0).integers(len(sites), size=CROPS):
        number, *site = sites[choice]
        detail = details[number]
        known = _coarse_box(detail)
        middle = np.array(site) + [side.start for side in known]
        top, left = (middle - size // 2).clip(0, np.array(view.bed.shape[1:]) - size).tolist()
        box = slice(top, top + size), slice(left, left + size)
        rows, columns = ((own.start - side.start, side.stop - own.stop) for own, side in zip(known, box, strict=True))
        # Beyond the detail there is no class at all, which a loss takes for unknown.
        cut_labels.append(functional.pad(labels[detail], [FOLD * margin for margin in (*columns, *rows)]))
        signals.append(view.signal(detail.index, box) / float(levels.cartilage))
        roughs.append(view.rough_mask(detail.index, box))
    signal, label, rough = (torch.stack(part).half().numpy() for part in (signals, cut_labels, roughs))
    return Crops(signal, label, rough, Levels(*(level / levels.cartilage for level in levels)))
