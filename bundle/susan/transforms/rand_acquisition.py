"""What differs between two scans of one sequence."""

from torch import Tensor

from susan.transforms.box_means import box_means
from susan.transforms.rand_contrast import Draws, RandContrastd, standardised


class RandAcquisitiond(RandContrastd):
    """Gamma, coil shading, blur, gain and noise."""

    def change(self, images: Tensor, labels: Tensor, draws: Draws) -> Tensor:
        images = images - images.amin((1, 2, 3), keepdim=True)
        images = (images / (images.amax((1, 2, 3), keepdim=True) + 1e-5)) ** draws.uniform(-0.5, 0.5).exp()
        images = images * (draws.field(3) * draws.uniform(0, 0.3)).exp()
        blurred = box_means(images)
        images = standardised(images.lerp(blurred, draws.uniform(-2, 1).clamp(min=0)))
        noise = draws.normal(*images.shape[1:]) * draws.uniform(-0.12, 0.3).clamp(min=0)
        return images * draws.uniform(0.7, 1.3) + draws.uniform(-0.3, 0.3) + noise
