"""R-Net (figure 2a of the paper): a U-Net that forks after its last up-sampling."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from susan.networks.initialisation import he_initialise

DROPOUT_LEVELS = 3  # pix2pix drops out in its three innermost up-samplings


class RNet(nn.Module):
    """Segments the middle one of `slices` neighbouring slices, and translates them all.

    Args:
        classes: Labels, with the background.
        widths: Channels at full resolution, then after each halving.
        blocks: "pix2pix" is the paper's: one 4 x 4 convolution a level and He initialisation. "refined" has 3 x 3
            convolutions and a skip at full resolution, which does more with few channels.
        translation: "direct" draws the translation, as in the paper. "residual" adds to the input and starts from
            zero, so that training begins at the identity and not equally near its negative. None has no such branch.
        per_image_levels: How many "refined" levels normalise each image by itself. That removes contrast in the first
            two, and deeper it would remove anatomy. It also makes a mask depend on the field of view.
        fold: Squares of so many pixels a side enter as channels and leave as pixels again, which gives fine masks at
            the cost of coarse ones.
        detail_levels: So many of the outermost levels end in a residual convolution, for thin structures.
    """

    def __init__(
        self,
        classes: int,
        widths: Sequence[int],
        slices: int = 1,
        blocks: str = "refined",
        translation: str | None = "residual",
        per_image_levels: int = 2,
        fold: int = 1,
        detail_levels: int = 0,
    ) -> None:
        super().__init__()
        if blocks not in ("refined", "pix2pix") or translation not in ("residual", "direct", None) or slices % 2 == 0:
            raise ValueError(
                f"slices must be odd; see RNet for the other options. Got {blocks=}, {translation=}, {slices=}"
            )
        self.slices = slices
        self.translation = translation
        self.per_image_levels = per_image_levels
        self.fold = fold
        self.inputs = slices * fold**2
        self.skips_full_resolution = blocks == "refined"
        self.stem: nn.Module = nn.Identity()
        self.down = nn.ModuleList()
        self.up = nn.ModuleList()
        self.merge = nn.ModuleList()
        (self._add_refined if blocks == "refined" else self._add_pix2pix)(widths)
        self.detail = nn.ModuleList(_residual(width) for width in widths[:detail_levels])
        self.segmentation_head = nn.Conv2d(widths[0], classes * fold**2, 1)
        self.translation_head = (
            nn.Conv2d(widths[0], self.inputs, 3, padding=1, padding_mode="replicate") if translation else None
        )
        if blocks == "pix2pix":
            he_initialise(self)
        if self.translation_head and translation == "residual":
            for parameter in self.translation_head.parameters():
                nn.init.zeros_(parameter)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        """Class logits. Bundles need one tensor here."""
        return self._unfolded(self.segmentation_head(self._features(image)), image)

    def dual(self, image: torch.Tensor, count: int | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        """The translation and the class logits: equation 7. With `count`, only so many images are translated."""
        if self.translation_head is None:
            raise ValueError("this network has no translation branch")
        # Split and not sliced, as the gradient of a slice is not channels-last, which slows all that follows.
        parts = self._features(image).split([count, len(image) - count] if count and count < len(image) else len(image))
        translated = self._unfolded(self.translation_head(parts[0]), image).float()
        if self.translation == "residual":
            translated = translated + image[:count]
        return translated, self._unfolded(torch.cat([self.segmentation_head(part) for part in parts]), image)

    def _unfolded(self, output: torch.Tensor, image: torch.Tensor) -> torch.Tensor:
        output = functional.pixel_shuffle(output, self.fold) if self.fold > 1 else output
        return _cropped(output, *image.shape[-2:])

    def _features(self, image: torch.Tensor) -> torch.Tensor:
        height, width = image.shape[-2:]
        multiple = self.fold * 2 ** len(self.down)
        x = functional.pad(image, (0, -width % multiple, 0, -height % multiple), mode="replicate")
        x = self.stem(functional.pixel_unshuffle(x, self.fold) if self.fold > 1 else x)
        skips = []
        for down in self.down:
            skips.append(x)
            x = down(x)
        for level in reversed(range(len(skips))):
            x = self.up[level](x)
            if level or self.skips_full_resolution:
                x = self.merge[level](torch.cat([x, skips[level]], 1))
            if level < len(self.detail):
                x = x + self.detail[level](x)
        return _cropped(x, -(-height // self.fold), -(-width // self.fold))

    def _add_refined(self, widths: Sequence[int]) -> None:
        def block(inputs: int, outputs: int, stride: int = 1, per_image: bool = False) -> nn.Sequential:
            norm = nn.InstanceNorm2d(outputs, affine=True) if per_image else nn.BatchNorm2d(outputs)
            return nn.Sequential(
                nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), norm, nn.LeakyReLU(0.1, inplace=True)
            )

        self.stem = block(self.inputs, widths[0])
        for level, (outer, inner) in enumerate(pairwise(widths)):
            self.down.append(nn.Sequential(block(outer, inner, 2, level < self.per_image_levels), block(inner, inner)))
            self.up.append(nn.ConvTranspose2d(inner, outer, 2, 2))
            self.merge.append(block(2 * outer, outer))

    def _add_pix2pix(self, widths: Sequence[int]) -> None:
        for level, (outer, inner) in enumerate(pairwise(widths)):
            from_bottom = len(widths) - 2 - level
            normed = level > 0 and from_bottom > 0
            halve = nn.Conv2d(outer if level else self.inputs, inner, 4, 2, 1, bias=not normed)
            double = nn.ConvTranspose2d(2 * inner if from_bottom else inner, outer, 4, 2, 1, bias=False)
            dropout = nn.Dropout(0.5) if from_bottom < DROPOUT_LEVELS else nn.Identity()
            self.down.append(
                nn.Sequential(halve, nn.BatchNorm2d(inner) if normed else nn.Identity(), nn.LeakyReLU(0.2))
            )
            self.up.append(nn.Sequential(double, nn.BatchNorm2d(outer), dropout, nn.ReLU()))
            self.merge.append(nn.Identity())


def _cropped(x: torch.Tensor, height: int, width: int) -> torch.Tensor:
    return x if x.shape[-2:] == (height, width) else x[..., :height, :width]


def _residual(width: int) -> nn.Sequential:
    norm = nn.BatchNorm2d(width)
    nn.init.constant_(norm.weight, 0.1)
    return nn.Sequential(nn.Conv2d(width, width, 3, padding=1, bias=False), norm, nn.LeakyReLU(0.1, inplace=True))
