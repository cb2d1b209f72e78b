"""Draw cartilage, the bone under it and the menisci again at 0.3 mm."""

from typing import Any

import torch
from monai.transforms import Transform
from torch import Tensor, nn
from torch.nn import functional

from susan.knee.cartilage.inputs import FOLD
from susan.knee.cartilage.reading import FineView, fine_box
from susan.networks.folding import folded
from susan.runtime.model import StoredNetwork
from susan.transforms.details import Detail


class RefineCartilaged(Transform):
    """The knee model's second stage: it reads the scan along the cartilage of "pred", and adds "details".

    "pred" itself stays the first stage's. Where that has hardly any cartilage, nothing is added.

    Args:
        model: The cartilage network and its weights.
        device: Where the network runs.
    """

    def __init__(self, model: StoredNetwork, device: torch.device | str = "cpu") -> None:
        self.model = model
        self.device = device

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        return data | {"details": self.find_details(FineView(data))}

    @torch.no_grad()
    def find_details(self, view: FineView) -> list[Detail]:
        if view.levels is None:
            return []
        network = folded(self.model.load()).to(self.device)
        details = []
        for index in range(len(view.band)):
            if box := view.box(index):
                fine = self._predict(network, *view.inputs(index, box, view.levels))
                blended = _blend(view.coarse[:, index, *box], fine, view.band[index, *box])
                details.append(Detail(index, *fine_box(box), FOLD, blended))
        return details

    def _predict(self, network: nn.Module, image: Tensor, guides: Tensor) -> Tensor:
        return network(image.to(self.device), guides.to(self.device))[0].contiguous().softmax(0).cpu()


def _blend(coarse: Tensor, fine: Tensor, band: Tensor) -> Tensor:
    """The fine network has the coarse one's classes but the last: to it, a defect is background."""
    together = functional.interpolate(torch.cat([coarse, band[None]])[None], scale_factor=FOLD, mode="bilinear")[0]
    return together[:-1].lerp_(functional.pad(fine, (0, 0, 0, 0, 0, 1)), together[-1])
