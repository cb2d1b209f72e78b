"""Scale a simulated patch as the z-score of its whole scan would."""

from typing import Any, NamedTuple

import numpy as np
from monai.transforms import Randomizable, Transform
from torch import Tensor

from susan.knee.simulation.tissues import TissueMap


class Scaling(NamedTuple):
    """Holds numbers for one image, or tensors that broadcast over a batch."""

    highest: float | Tensor
    gamma: float | Tensor
    mean: float | Tensor
    deviation: float | Tensor

    def apply(self, image: Tensor) -> Tensor:
        return (image.clamp(min=1e-4).clamp(max=self.highest) ** self.gamma - self.mean) / self.deviation  # type: ignore[arg-type]


def draw_scaling(tissue: TissueMap, levels: np.ndarray, noise: float, random: np.random.RandomState) -> Scaling:
    """Estimate a whole scan's mean and deviation, with a random gamma, for a field of view with more or less air.

    `levels` is the signal of each code.
    """
    shares = tissue.shares.copy()
    shares[0] *= np.exp(random.uniform(-1.5, 1.1))
    shares /= shares.sum()
    levels = np.hypot(levels, noise * 1.25)
    order = levels.argsort()
    brightest_code = order[np.searchsorted(shares[order].cumsum(), 0.995)]
    highest = levels[brightest_code] * random.uniform(1.1, 2.2)
    gamma = np.exp(random.normal(0, 0.15))
    levels = levels.clip(max=highest) ** gamma
    mean = shares @ levels
    deviation = np.sqrt(shares @ (levels - mean) ** 2 + (0.2 * mean) ** 2) * np.exp(random.normal(0, 0.18))
    return Scaling(highest, gamma, mean * np.exp(random.normal(0, 0.12)), deviation)


class RandNormalised(Randomizable, Transform):
    """Scales "image" as `draw_scaling` estimates from "tissue", "levels" and "noise"."""

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        scaling = draw_scaling(data["tissue"], data["levels"], data["noise"], self.R)
        return data | {"image": scaling.apply(data["image"])}
