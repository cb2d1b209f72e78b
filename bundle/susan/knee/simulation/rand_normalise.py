"""Scale a simulated patch as the z-score of its whole scan would."""

from typing import Any

import numpy as np
from monai.transforms import Randomizable, Transform


class RandNormalised(Randomizable, Transform):
    """The scan's mean and deviation are estimated from its tissues, for a field of view with more or less air."""

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        u = self.R.uniform
        shares = data["tissue"].shares.copy()
        shares[0] *= np.exp(u(-1.5, 1.1))
        shares /= shares.sum()
        levels = np.hypot(data["levels"], data["noise"] * 1.25)
        order = levels.argsort()
        highest = levels[order[np.searchsorted(shares[order].cumsum(), 0.995)]] * u(1.1, 2.2)
        gamma = np.exp(self.R.normal(0, 0.15))
        levels = levels.clip(max=highest) ** gamma
        image = data["image"].clamp(1e-4, highest) ** gamma
        mean = shares @ levels
        deviation = np.sqrt(shares @ (levels - mean) ** 2 + (0.2 * mean) ** 2) * np.exp(self.R.normal(0, 0.18))
        return data | {"image": (image - mean * np.exp(self.R.normal(0, 0.12))) / deviation}
