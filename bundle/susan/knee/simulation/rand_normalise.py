"""Scale a simulated patch as the z-score of its whole scan would."""

from typing import Any

import numpy as np
from monai.transforms import Randomizable, Transform


class RandNormalised(Randomizable, Transform):
    """Scales "image" by an estimate of its whole scan's mean and deviation, with a random gamma.

    The estimate comes from "tissue", "levels" and "noise", for a field of view with more or less air.
    """

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        uniform = self.R.uniform
        shares = data["tissue"].shares.copy()
        shares[0] *= np.exp(uniform(-1.5, 1.1))
        shares /= shares.sum()
        levels = np.hypot(data["levels"], data["noise"] * 1.25)
        order = levels.argsort()
        brightest_code = order[np.searchsorted(shares[order].cumsum(), 0.995)]
        highest = levels[brightest_code] * uniform(1.1, 2.2)
        gamma = np.exp(self.R.normal(0, 0.15))
        levels = levels.clip(max=highest) ** gamma
        image = data["image"].clamp(1e-4, highest) ** gamma
        mean = shares @ levels
        deviation = np.sqrt(shares @ (levels - mean) ** 2 + (0.2 * mean) ** 2) * np.exp(self.R.normal(0, 0.18))
        return data | {"image": (image - mean * np.exp(self.R.normal(0, 0.12))) / deviation}
