"""Let the shape model's own reading of the image settle what the network is unsure of."""

from pathlib import Path
from typing import Any

import torch
from monai.transforms import Transform

from susan.io.volume import Volume
from susan.knee.shape.profiles import load_profiles
from susan.knee.shape.segment import refine_knee
from susan.knee.shape.template import CARTILAGE_DEFECT, TIBIAL_CARTILAGE
from susan.transforms.box_means import box_means
from susan.transforms.load_scan import current_grid

DEFECT_VETO = 0.2  # at this probability of a defect, the shape model has no say


class ConsultShaped(Transform):
    """Blends "pred", in place, with the mask that `susan shape fit` would reach from a sound "fit".

    Where the two disagree, probabilities are undecided, which the verdict sees. Without a "fit", nothing changes.

    Args:
        profiles: The file that says how bone and cartilage look along a bone's normals.
        weight: The shape model's share. Under a half, it cannot overrule a network that is sure.
    """

    def __init__(self, profiles: Path | str, weight: float) -> None:
        self.profiles = Path(profiles)
        self.weight = weight

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        if "fit" not in data:
            return data
        image = Volume(data["image"].as_tensor()[0].cpu().numpy(), current_grid(data["image"]))
        mask = torch.from_numpy(refine_knee(data["fit"], load_profiles(self.profiles), image).mask.array)
        labels = torch.arange(1, TIBIAL_CARTILAGE + 1).byte().view(-1, 1, 1)
        for part, other in zip(data["pred"].unbind(1), mask, strict=True):
            sharp = (other == labels).byte()
            soft = sharp.float().lerp_(box_means(sharp), 0.7)
            weight = self.weight * (1 - part[CARTILAGE_DEFECT] / DEFECT_VETO).clamp(min=0)
            main = part[1 : TIBIAL_CARTILAGE + 1].lerp(soft, weight)
            # The shape model knows no patella or meniscus, so they keep their shares of the rest.
            part[0] += 1e-6
            part[1 : TIBIAL_CARTILAGE + 1] = 0
            part *= (1 - main.sum(0)).clamp(min=0) / part.sum(0)
            part[1 : TIBIAL_CARTILAGE + 1] = main
        return data
