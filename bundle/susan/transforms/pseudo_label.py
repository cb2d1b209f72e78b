"""Label an unlabelled knee scan where a model is sure."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from monai.data import MetaTensor
from monai.inferers import Inferer
from monai.transforms import Transform


class PseudoLabeld(Transform):
    """Adds "label", with a channel a class: 255 where the cleaned probability reaches the class's `least`, else 0.

    A scan whose anatomy raises a doubt is left without any, so that its mask is not learned.
    """

    def __init__(
        self, network: torch.nn.Module, inferer: Inferer, clean: Callable[[dict], dict], least: Sequence[float]
    ) -> None:
        self.network, self.inferer, self.clean, self.least = network.eval(), inferer, clean, least

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        image = data["image"][None].to(next(self.network.parameters()).device)
        found = self.clean(data | {"pred": self.inferer(image, self.network)[0].cpu()})
        sure = (found["pred"] >= torch.tensor(self.least).view(-1, 1, 1, 1)) & (not found["doubts"])
        return data | {"label": MetaTensor(sure.byte() * 255, data["image"].affine)}
