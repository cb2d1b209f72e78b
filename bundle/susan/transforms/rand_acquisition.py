"""What differs between two scans of one sequence."""

from torch import Tensor

from susan.transforms.box_means import box_means
from susan.transforms.rand_contrast import ImageDraws, RandContrastd, zscore_each


class RandAcquisitiond(RandContrastd):
    """Gives images of the batch in "image" a random gamma, coil shading, blur, gain and noise.

    Args:
        prob: The chance that an image is changed.
    """

    def change(self, images: Tensor, labels: Tensor, draws: ImageDraws) -> Tensor:
        images = images - images.amin((1, 2, 3), keepdim=True)
        gamma = draws.uniform(-0.5, 0.5).exp()
        images = (images / (images.amax((1, 2, 3), keepdim=True) + 1e-5)) ** gamma
        shading = (draws.field(3) * draws.uniform(0, 0.3)).exp()
        images = images * shading
        blur = draws.uniform(-2, 1).clamp(min=0)
        images = zscore_each(images.lerp(box_means(images), blur))
        noise = draws.normal(*images.shape[1:]) * draws.uniform(-0.12, 0.3).clamp(min=0)
        gain = draws.uniform(0.7, 1.3)
        offset = draws.uniform(-0.3, 0.3)
        return images * gain + offset + noise
