"""What is lost and added between the signal and the stored image: resolution in k-space, grain and noise."""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from susan.knee.simulation.draws import Draws, Range


@dataclass(frozen=True)
class AcquisitionRanges:
    """How scans differ in sharpness and noise.

    Args:
        resolution_mm: The acquired pixel along the readout.
        phase_factor: How much coarser it is along the phase encoding.
        taper: The width of the window's edge, as a share of the highest frequency. A narrow one rings.
        echo_train_blur: The share of fine detail that a long echo train loses along the phase encoding.
        sharpening: The gain of the scanner's filter on fine detail. Below zero, it smooths.
        noise: The deviation of the Rician noise, as a share of the cartilage's signal or of half the fat's, if more.
        grain: The deviation of the texture of marrow and fat, as a share of their signal.
        ghosts: The share of the signal that motion displaces along the phase encoding, where the knee moved.
        ghost_mm: How far it is displaced.
    """

    resolution_mm: Range = (0.28, 0.8)
    phase_factor: Range = (1.0, 1.45)
    taper: Range = (0.04, 0.25)
    echo_train_blur: Range = (-0.4, 0.5)
    sharpening: Range = (-0.4, 0.5)
    noise: Range = (0.012, 0.2)
    grain: Range = (0.01, 0.12)
    ghosts: Range = (-0.35, 0.15)
    ghost_mm: Range = (1.0, 12.0)


def acquire(
    signal: Tensor,
    level: Tensor,
    marrow: Tensor,
    pixel_mm: float,
    ranges: AcquisitionRanges,
    draws: Draws,
    generator: torch.Generator,
) -> Tensor:
    """Return the magnitude image of a (stack, slice, row, column) `signal`.

    Args:
        level: The signal that the noise is a share of.
        marrow: Its share of each pixel. Trabeculae give it more grain than other tissues have.
        generator: For the noise, on the signal's device.
    """
    readout = draws.log_uniform(ranges.resolution_mm)
    phase = readout * draws.uniform(ranges.phase_factor)
    blur = draws.uniform(ranges.echo_train_blur).clamp(min=0)
    along_rows = draws.chance(0.5)
    taper = draws.uniform(ranges.taper)
    sharpening = draws.uniform(ranges.sharpening)
    ghosts = draws.uniform(ranges.ghosts).clamp(min=0)
    ghost_pixels = draws.log_uniform(ranges.ghost_mm) / pixel_mm
    filters = []
    for size, is_phase in zip(signal.shape[-2:], (along_rows, 1 - along_rows), strict=True):
        frequency = torch.arange(size, device=signal.device) / size * readout.lerp(phase, is_phase) / pixel_mm
        window = ((1 - frequency) / taper).sigmoid() * (1 + sharpening * (1.5 * frequency).clamp(max=1).square())
        decay = 1 - blur * is_phase * (1 - (-frequency / 0.3).exp())
        beat = torch.cos(math.pi * torch.arange(size, device=signal.device) / size * ghost_pixels)
        decay = decay * (1 - ghosts * is_phase * (1 - beat))
        filters.append((window / window[..., :1], decay))
    (row_window, row_decay), (column_window, column_decay) = filters
    window = row_window.mT * column_window
    rows, columns = (_cosines(size, signal.device) for size in signal.shape[-2:])

    white = torch.randn((3, *signal.shape), generator=generator, device=signal.device)
    gain = window.square().mean((-2, -1), keepdim=True).rsqrt()
    grainy = signal * (1 + white[0] * gain * draws.uniform(ranges.grain) * (0.3 + 0.7 * marrow))
    spectrum = white[1:] * gain * level * draws.log_uniform(ranges.noise)
    spectrum[0] += rows @ grainy @ columns.T * row_decay.mT * column_decay
    real, imaginary = rows.T @ (spectrum * window) @ columns
    return torch.hypot(real, imaginary)


@cache
def _cosines(size: int, device: torch.device) -> Tensor:
    """Return the orthonormal cosine transform: a Fourier transform in which a patch's edges do not wrap around."""
    places = torch.arange(size, device=device)
    matrix = torch.cos(math.pi / size * places[:, None] * (places + 0.5))
    return matrix / matrix.norm(dim=1, keepdim=True)
