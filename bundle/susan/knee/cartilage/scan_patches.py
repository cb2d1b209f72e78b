"""Patches of real scans, whose cartilage is squeezed or stretched together with its label.

A model that learned its own masks unchanged would learn nothing of thickness. These patches teach it that the mask
moves with the image, in the scans' own contrast.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from susan.knee.cartilage.fine_labels import ScratchCrops
from susan.knee.cartilage.inputs import CARTILAGES, FOLD, PIXEL_MM, Levels, log_scale, make_guides
from susan.knee.cartilage.simulated_patches import DEFECT_WEIGHT, Patches
from susan.knee.shape.template import FEMORAL_CARTILAGE, TIBIAL_CARTILAGE
from susan.knee.simulation.draws import Draws, Range

LEAST_FLUID = 1.8  # over cartilage; a scan with nothing as bright has no fluid to fill a hole with
MOST_OF_BRIGHTEST = 0.7
SQUEEZE_REACH_MM = 5.0  # the tissue on both sides takes up, over this distance, what the cartilage loses


@dataclass(frozen=True)
class ScanRanges:
    """How a patch differs from its scan.

    Args:
        thickness: The factor on the thickness of each cartilage. The warp falls a little short of it.
        guide_following: The share of that change that the guides show.
        guide_error_mm: The deviation of a smooth displacement of the guides.
        brightening: The logarithm of what smooth patches of cartilage gain. Scans with bright fat have none.
        defects: How often a hole is filled with fluid, in scans whose fluid is the brightest tissue.
        noise: The deviation of added noise, as a share of the cartilage's signal.
    """

    thickness: Range = (0.55, 1.25)
    turn_degrees: float = 8.0
    zoom: float = 0.06
    guide_following: Range = (0.0, 0.7)
    guide_error_mm: Range = (0.1, 0.7)
    level_error: float = 0.12
    brightening: Range = (-0.3, 0.7)
    defects: float = 0.3
    defect_width_mm: Range = (6.0, 14.0)
    noise: Range = (0.0, 0.1)


def scan_patches(scans: Sequence[ScratchCrops], size: int, ranges: ScanRanges, draws: Draws) -> Patches:
    """Return `draws.count` patches of `size` pixels a side, each from any of the `scans`."""
    picks = [scans[index] for index in draws.random.integers(len(scans), size=draws.count)]
    numbers = [int(draws.random.integers(len(scan.signal))) for scan in picks]

    def stacked(part: str) -> Tensor:
        arrays = [getattr(scan, part).read(number) for scan, number in zip(picks, numbers, strict=True)]
        return torch.stack([torch.from_numpy(array) for array in arrays]).to(draws.device, non_blocking=True).float()

    signal = stacked("signal")
    label = stacked("label")
    rough = stacked("rough")
    true_levels = Levels(
        *(
            torch.cat(own).to(draws.device, non_blocking=True)
            for own in zip(*(scan.levels for scan in picks), strict=True)
        )
    )
    gain = draws.normal(ranges.level_error)
    levels = Levels(*(level * (gain + draws.normal(ranges.level_error / 2)).exp() for level in true_levels))

    signal = _brighten(signal, label, true_levels, ranges, draws)
    signal, label = _cut_defects(signal, label, true_levels, ranges, draws)

    side_mm = signal.shape[-1] * PIXEL_MM
    places = _turned_square(size, size / signal.shape[-1], ranges, draws)
    strain = sum(label[:, [own]] * (1 / draws.uniform(ranges.thickness) - 1) for own in CARTILAGES)
    squeeze = _sample(_displacement_mm(torch.as_tensor(strain)), places).movedim(1, -1) * (2 / side_mm)
    points = functional.pad(places * side_mm / 2, (0, 1))[:, None]
    error = torch.stack(draws.fields(points, (8, 25), 2), -1)[:, 0] * draws.uniform(ranges.guide_error_mm)
    guide_places = places + squeeze * draws.uniform(ranges.guide_following) + error * (2 / side_mm)
    rough = functional.avg_pool2d(_sample(rough.flatten(1, 2), guide_places), FOLD).unflatten(1, rough.shape[1:3])

    image = _sample(signal, places + squeeze, "bicubic")
    generator = draws.generator()
    white = torch.randn(image.shape, generator=generator, device=draws.device)
    image = image + 2 * functional.avg_pool2d(white, 3, 1, 1) * draws.uniform(ranges.noise)
    guides = make_guides(rough, levels)
    return Patches(log_scale(image, levels), guides, _sample(label, places + squeeze))


def _brighten(signal: Tensor, label: Tensor, levels: Levels, ranges: ScanRanges, draws: Draws) -> Tensor:
    """Brighten cartilage about a random place, as the magic angle does. A model must not take that for a hole."""
    places = (torch.arange(signal.shape[-1], device=draws.device) - signal.shape[-1] / 2) * PIXEL_MM
    from_middle = torch.hypot(places[:, None] - draws.normal(5), places - draws.normal(5))
    patch = (-(from_middle / draws.uniform((4, 14))).square()).exp()
    cartilage = functional.avg_pool2d(label[:, CARTILAGES].sum(1, keepdim=True), 3, 1, 1)
    has_no_fat = levels.marrow < levels.cartilage
    gain = (draws.uniform(ranges.brightening).clamp(min=0) * has_no_fat * patch * cartilage).exp()
    middle = signal[:, 1:2]
    signal[:, 1:2] = (middle * gain).minimum(middle.maximum(MOST_OF_BRIGHTEST * levels.brightest))
    return signal


def _cut_defects(
    signal: Tensor, label: Tensor, levels: Levels, ranges: ScanRanges, draws: Draws
) -> tuple[Tensor, Tensor]:
    """Fill a disc of one cartilage in the middle slice. Its neighbours stay as they are, as around a small hole."""
    shows_fluid = (levels.marrow < levels.cartilage) & (levels.brightest > LEAST_FLUID * levels.cartilage)
    is_femoral = draws.chance(0.6)
    own = label[:, [TIBIAL_CARTILAGE]].lerp(label[:, [FEMORAL_CARTILAGE]], is_femoral)
    side = signal.shape[-1]
    places = (torch.arange(side, device=draws.device) - side / 2) * PIXEL_MM
    cost = torch.hypot(places[:, None] - draws.normal(4), places - draws.normal(4)) + 100 * (own < 0.5)
    site = cost.flatten(1).argmin(1).view(-1, 1, 1, 1)
    from_site = torch.hypot(places[:, None] - places[site // side], places - places[site % side])
    hole = (
        (draws.uniform(ranges.defect_width_mm) / 2 - from_site).clamp(0, 1) * draws.chance(ranges.defects) * shows_fluid
    )
    filled = functional.avg_pool2d(own * hole, 3, 1, 1)
    signal[:, 1:2] = signal[:, 1:2].lerp(levels.brightest * draws.uniform((0.85, 1.2)), filled)
    label[:, :1] += DEFECT_WEIGHT * own * hole
    label[:, [FEMORAL_CARTILAGE]] *= 1 - hole * is_femoral
    label[:, [TIBIAL_CARTILAGE]] *= 1 - hole * (1 - is_femoral)
    return signal, label


def _turned_square(size: int, share: float, ranges: ScanRanges, draws: Draws) -> Tensor:
    """Return where each pixel of a patch lies in its crop, as `grid_sample` takes it."""
    angle = torch.deg2rad(draws.normal(ranges.turn_degrees)).flatten()
    scale = share * draws.normal(ranges.zoom).exp().flatten()
    cosine = scale * angle.cos()
    sine = scale * angle.sin()
    across, down = (draws.uniform((share - 1, 1 - share)).flatten() for _ in range(2))
    matrix = torch.stack([cosine, -sine, across, sine, cosine, down], 1).view(-1, 2, 3)
    return functional.affine_grid(matrix, [draws.count, 1, size, size], align_corners=False)


def _displacement_mm(strain: Tensor) -> Tensor:
    """Return the smooth field, along columns and rows, whose divergence is `strain` and which fades away from it."""
    side = strain.shape[-1]
    waves = 2 * torch.pi * torch.fft.fftfreq(2 * side, PIXEL_MM, device=strain.device)
    across = waves[: side + 1].abs()
    down = waves[:, None]
    potential = -torch.fft.rfft2(strain, (2 * side, 2 * side)) / (across**2 + down**2 + SQUEEZE_REACH_MM**-2)
    slopes = torch.cat([1j * across * potential, 1j * down * potential], 1)
    return torch.fft.irfft2(slopes)[..., :side, :side]


def _sample(images: Tensor, places: Tensor, mode: str = "bilinear") -> Tensor:
    return functional.grid_sample(images, places, mode, "border", align_corners=False)
