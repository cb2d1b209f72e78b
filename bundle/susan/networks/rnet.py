"""R-Net (figure 2a of the paper): a U-Net that forks after its last up-sampling."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from susan.networks.initialisation import he_initialise

DROPOUT_LEVELS = 3  # pix2pix drops out in its three innermost up-samplings


class Residual(nn.Sequential):
    """Adds a convolution of its input to that input. The addition starts small."""

    def __init__(self, width: int) -> None:
        norm = nn.BatchNorm2d(width)
        nn.init.constant_(norm.weight, 0.1)
        super().__init__(nn.Conv2d(width, width, 3, padding=1, bias=False), norm, nn.LeakyReLU(0.1, inplace=True))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        change = features
        for layer in self:
            change = layer(change)
        return features + change


class RNet(nn.Module):
    """Segments the middle one of `slices` neighbouring slices, and translates them all.

    Args:
        classes: Labels, with the background.
        widths: Channels at full resolution, then after each halving.
        slices: The odd number of neighbouring slices in an image.
        blocks: "pix2pix" is the paper's: one 4 x 4 convolution a level and He initialisation. "refined" has 3 x 3
            convolutions and a skip at full resolution, which does more with few channels.
        translation: "direct" draws the translation, as in the paper. "residual" adds to the input and starts from
            zero, so that training begins at the identity and not equally near its negative. None has no such branch.
        per_image_levels: How many "refined" levels normalise each image by itself. That removes contrast in the first
            two, and deeper it would remove anatomy. It also makes a mask depend on the field of view.
        fold: Squares of so many pixels a side enter as channels and leave as pixels again, which gives fine masks at
            the cost of coarse ones.
        detail_levels: So many of the outermost levels end in a residual convolution, for thin structures.
        dropout: The share that "pix2pix" blocks drop in their innermost up-samplings.
        gain: The last features of "pix2pix" blocks start this much larger, and the heads as much smaller. The output is
            the same, but the heads learn faster at a small, fixed rate.
        background: The logit that the background starts from, so that no steps are spent on learning how common it is.

    Raises:
        ValueError: `slices` is even, or `blocks` or `translation` is none of the above.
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
        dropout: float = 0.5,
        gain: float = 1.0,
        background: float = 0.0,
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
        if blocks == "refined":
            self._add_refined(widths)
        else:
            self._add_pix2pix(widths, dropout)
        self.detail = nn.ModuleList(
            Residual(width) if level < detail_levels else nn.Identity() for level, width in enumerate(widths[:-1])
        )
        self.segmentation_head = nn.Conv2d(widths[0], classes * fold**2, 1)
        self.translation_head = (
            nn.Conv2d(widths[0], self.inputs, 3, padding=1, padding_mode="replicate") if translation else None
        )
        if blocks == "pix2pix":
            he_initialise(self)
            self._ease_start(gain, background)
        if self.translation_head and translation == "residual":
            for parameter in self.translation_head.parameters():
                nn.init.zeros_(parameter)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        """Return the class logits, at the size of `image`. This path keeps to what TorchScript can export."""
        return self._unfold(self.segmentation_head(self.extract_features(image)), image)

    def dual(self, image: torch.Tensor, count: int | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the translation and the class logits (equation 7). With `count`, only so many are translated."""
        if self.translation_head is None:
            raise ValueError("this network has no translation branch")
        # Split and not sliced, as the gradient of a slice is not channels-last, which slows all that follows.
        sizes = [count, len(image) - count] if count and count < len(image) else [len(image)]
        parts = self.extract_features(image).split(sizes)
        translated = self._unfold(self.translation_head(parts[0]), image).float()
        if self.translation == "residual":
            translated = translated + image[:count]
        return translated, self._unfold(torch.cat([self.segmentation_head(part) for part in parts]), image)

    def extract_features(self, image: torch.Tensor) -> torch.Tensor:
        """Return what both heads read: the U-Net's output, with one pixel for each folded square of `image`."""
        height, width = image.shape[-2:]
        multiple = self.fold << len(self.down)
        x = functional.pad(image, (0, -width % multiple, 0, -height % multiple), mode="replicate")
        if self.fold > 1:
            x = functional.pixel_unshuffle(x, self.fold)
        x = self.stem(x)
        skips = []
        for down in self.down:
            skips.append(x)
            x = down(x)
        for level in range(len(skips) - 1, -1, -1):
            x = self._go_up(level, x, skips[level])
        return x[..., : (height + self.fold - 1) // self.fold, : (width + self.fold - 1) // self.fold]

    def _go_up(self, level: int, x: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:
        """Apply the layers of one level. TorchScript can walk through a list of modules, but not index it."""
        for index, (up, merge, detail) in enumerate(zip(self.up, self.merge, self.detail)):  # noqa: B905
            if index == level:
                x = up(x)
                if level > 0 or self.skips_full_resolution:
                    x = merge(torch.cat([x, skip], 1))
                x = detail(x)
        return x

    def _unfold(self, output: torch.Tensor, image: torch.Tensor) -> torch.Tensor:
        if self.fold > 1:
            output = functional.pixel_shuffle(output, self.fold)
        return output[..., : image.shape[-2], : image.shape[-1]]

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

    @torch.no_grad()
    def _ease_start(self, gain: float, background: float) -> None:
        self.get_parameter("up.0.1.weight").mul_(gain)
        self.get_parameter("segmentation_head.bias")[0] = background
        for head in filter(None, (self.segmentation_head, self.translation_head)):
            head.weight.div_(gain)

    def _add_pix2pix(self, widths: Sequence[int], dropped: float) -> None:
        for level, (outer, inner) in enumerate(pairwise(widths)):
            from_bottom = len(widths) - 2 - level
            normed = level > 0 and from_bottom > 0
            halve = nn.Conv2d(outer if level else self.inputs, inner, 4, 2, 1, bias=not normed)
            double = nn.ConvTranspose2d(2 * inner if from_bottom else inner, outer, 4, 2, 1, bias=False)
            dropout = nn.Dropout(dropped) if from_bottom < DROPOUT_LEVELS else nn.Identity()
            self.down.append(
                nn.Sequential(halve, nn.BatchNorm2d(inner) if normed else nn.Identity(), nn.LeakyReLU(0.2))
            )
            self.up.append(nn.Sequential(double, nn.BatchNorm2d(outer), dropout, nn.ReLU()))
            self.merge.append(nn.Identity())
