"""Label an unlabelled knee scan where a model is sure."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from monai.data import MetaTensor
from monai.inferers import Inferer
from monai.transforms import Transform

from susan.knee.header_verdict import mask_doubts
from susan.knee.shape.template import TIBIAL_CARTILAGE


class PseudoLabeld(Transform):
    """Adds "label", with a channel a class: 255 where the cleaned probability reaches the class's `least`, else 0.

    A scan whose anatomy raises a doubt is left without any, so that its mask is not learned. A scan that has a
    label keeps it, and only its background is divided among the classes that people do not draw, such as the meniscus.
    Any "crops" that `clean` cuts for the second stage are passed on by the same rule.

    Args:
        network: The first stage, which labels the scan.
        inferer: Applies the network to a whole scan.
        clean: Cleans "pred" in a data dictionary, and adds its "doubts".
        least: The lowest probability that counts as sure, for each class.
    """

    def __init__(
        self, network: torch.nn.Module, inferer: Inferer, clean: Callable[[dict], dict], least: Sequence[float]
    ) -> None:
        self.network = network.eval()
        self.inferer = inferer
        self.clean = clean
        self.least = least

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        image = data["image"][None].to(next(self.network.parameters()).device)
        prediction = self.inferer(image, self.network)[0].cpu()
        if "label" in data:
            label = MetaTensor(_divide_background(data["label"].as_tensor(), prediction), data["image"].affine)
            return data | {"label": label, "crops": self.clean(data | {"pred": prediction}).get("crops")}
        found = self.clean(data | {"pred": prediction})
        is_doubted = bool(mask_doubts(found["doubts"]))
        crops = None if is_doubted else found.get("crops")
        sure = (found["pred"] >= torch.tensor(self.least).view(-1, 1, 1, 1)) & (not is_doubted)
        return data | {"label": MetaTensor(sure.byte() * 255, data["image"].affine), "crops": crops}


def _divide_background(label: torch.Tensor, prediction: torch.Tensor) -> torch.Tensor:
    """Give each pixel's share of background to the likeliest of the background and the classes that nobody drew."""
    undrawn = [one for one in range(TIBIAL_CARTILAGE + 1, len(label)) if not label[one].any()]
    candidates = torch.tensor([0, *undrawn])
    likeliest = candidates[prediction[candidates].max(0).indices]
    completed = label.clone()
    completed[0] = 0
    return completed.scatter_(0, likeliest[None], label[:1])
