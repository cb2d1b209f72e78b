"""Draw cartilage, the bone under it and the menisci again at 0.3 mm."""

from typing import Any

import numpy as np
import torch
from monai.transforms import Transform
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional

from susan.analysis.anatomy import likeliest
from susan.knee.cartilage.inputs import CARTILAGES, FOLD, Levels, log_scale, make_guides
from susan.knee.cartilage.reading import Box, FineView, fine_box
from susan.networks.folding import fold_normalisation
from susan.runtime.model import StoredNetwork
from susan.transforms.details import Detail

SURE_BED = 0.5  # more than the shape model's vote alone gives


class RefineCartilaged(Transform):
    """The knee model's second stage: it reads the scan along the cartilage of "pred", and adds "details".

    "pred" itself stays the first stage's. Where that has hardly any cartilage, nothing is added.

    Args:
        model: The cartilage network and its weights.
        device: Where the network runs.

    Raises:
        SusanError: Where the network's weights are missing, damaged, or do not fit it.
    """

    def __init__(self, model: StoredNetwork, device: torch.device | str = "cpu") -> None:
        self.model = model
        self.device = device

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        return data | {"details": self.find_details(FineView(data))}

    @torch.no_grad()
    def find_details(self, view: FineView) -> list[Detail]:
        """Return finer probabilities for each slice that has cartilage."""
        if view.levels is None:
            return []
        network = fold_normalisation(self.model.load()).to(self.device)
        details = []
        for index in range(len(view.band)):
            if box := view.box(index):
                fine = self._predict(network, view, view.levels, index, box)
                fine = _without_islands(fine, view.bed[index, *box])
                blended = _blend(view.coarse[:, index, *box], fine, view.band[index, *box])
                details.append(Detail(index, *fine_box(box), FOLD, blended.half()))
        return details

    def _predict(self, network: nn.Module, view: FineView, levels: Levels, index: int, box: Box) -> Tensor:
        """A left knee is read as its mirror image, so that the side makes no difference to the mask."""
        axes = [-3 if view.is_sagittal else -1] if view.is_left else []
        image = log_scale(view.signal(index, box).flip(axes)[None], levels)
        guides = make_guides(view.rough_mask(index, box).flip(axes)[None], levels)
        fine = network(image.to(self.device), guides.to(self.device))[0].contiguous().softmax(0).cpu()
        return fine if view.is_sagittal else fine.flip(axes)


def _without_islands(fine: Tensor, bed: Tensor) -> Tensor:
    """Drop pieces of cartilage that nowhere meet the first stage's, such as a patch of sclerosis in the marrow."""
    pieces, _ = ndimage.label(np.isin(likeliest(fine.numpy()), CARTILAGES), np.ones((3, 3)))
    on_bed = np.unique(pieces[::FOLD, ::FOLD][bed.numpy() > SURE_BED])
    is_island = torch.from_numpy((pieces > 0) & ~np.isin(pieces, on_bed))
    if is_island.any():
        fine[CARTILAGES] *= ~is_island
        fine[0] += 1e-6
        fine /= fine.sum(0)
    return fine


def _blend(coarse: Tensor, fine: Tensor, band: Tensor) -> Tensor:
    """The fine network has the coarse one's classes but the last: to it, a defect is background."""
    together = functional.interpolate(torch.cat([coarse, band[None]])[None], scale_factor=FOLD, mode="bilinear")[0]
    return together[:-1].lerp_(functional.pad(fine, (0, 0, 0, 0, 0, 1)), together[-1])
