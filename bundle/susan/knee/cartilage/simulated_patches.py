"""Patches of simulated joints for the cartilage network, with guides that are as wrong as the first stage can be."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from susan.knee.cartilage.inputs import FOLD, PIXEL_MM, SLICES, Levels, log_scale, make_guides
from susan.knee.simulation.contrasts import FLUID_CONTRAST
from susan.knee.simulation.draws import Draws, Range, send
from susan.knee.simulation.joint_layers import Joint, is_meniscus
from susan.knee.simulation.joint_signal import Sequences, draw_sequences
from susan.knee.simulation.scanner import FineScanner
from susan.knee.simulation.stacks import LAYERS, Stacks, turned_axes
from susan.knee.simulation.tissues import SPACING, Field, Tissue, TissueMap

BONE_SHARES = (0.55, 0.37, 0.08)  # of patches, that are centred on femoral, tibial and patellar cartilage
CANDIDATES = 8  # sequences, of which the one most like a scan is taken
DEFECT_WEIGHT = 2.2  # painting over a hole that shows costs so many times what other errors do
UNSEEN_DEFECT_WEIGHT = 0.2  # to insist on holes that do not show would teach the network to leave out cartilage


class Patches(NamedTuple):
    image: Tensor
    guides: Tensor
    label: Tensor  # each class's share of a pixel, times the pixel's weight


@dataclass(frozen=True)
class PatchRanges:
    """Where patches are cut, and how wrong their guides are.

    Args:
        thin_share: Of patches, that have slices of `thin_mm`. The others' are `filling` times their spacing.
        turn_degrees: The deviation of the turn within the slice.
        bone_error_mm: The deviation of the guide's bone surface from the true one.
        swallowed: How often the guide's bone takes in the cartilage, and its cartilage lies beyond.
        rim_error_mm: The deviation of the guide's cartilage along the bone.
        overgrown: How often it reaches well beyond the true rim.
        level_error: The deviation of the logarithm of each of the `Levels`.
        gamma: The deviation of the logarithm of a power that the signal and its levels are raised to.
    """

    spacing_mm: Range = (2.4, 5.2)
    thin_share: float = 0.22
    thin_mm: Range = (0.6, 2.4)
    filling: Range = (0.7, 1.05)
    turn_degrees: float = 12.0
    bone_error_mm: Range = (0.4, 1.2)
    swallowed: float = 0.2
    rim_error_mm: Range = (0.4, 2.0)
    overgrown: float = 0.5
    level_error: float = 0.17
    gamma: float = 0.1


def simulate_patches(
    knees: Sequence[TissueMap],
    size: int,
    scanner: FineScanner,
    ranges: PatchRanges,
    draws: Draws,
    like: Sequence[Levels] = (),
) -> Patches:
    """Scan one patch of `size` pixels a side from each of `knees`, each with a sequence of its own.

    Every other sequence is chosen to resemble one of the scans whose levels are in `like`.
    """
    stacks = _place(knees, size, ranges, draws)
    sequences = _draw_alike(like, scanner, draws) if like else draw_sequences(scanner.signal, draws)
    generator = draws.generator()
    image, joint = scanner(stacks, sequences, draws, generator)
    levels = _levels(sequences, ranges, draws)
    label = joint.labels(stacks, slice(1, 2))[:, :, 0]
    contrast = (sequences.water(Tissue.FLUID) / sequences.cartilage).log().abs() / np.log(FLUID_CONTRAST)
    weight = (DEFECT_WEIGHT * (contrast - 0.5)).clamp(UNSEEN_DEFECT_WEIGHT, DEFECT_WEIGHT)
    lost = joint.in_hole[:, LAYERS : 2 * LAYERS].mean(1, keepdim=True)
    gamma = draws.normal(ranges.gamma).exp()
    image = image**gamma
    levels = Levels(*(level**gamma for level in levels))
    guides = make_guides(_rough_mask(stacks, joint, ranges, draws), levels)
    return Patches(log_scale(image, levels), guides, label * (1 + (weight - 1) * lost))


def _place(knees: Sequence[TissueMap], size: int, ranges: PatchRanges, draws: Draws) -> Stacks:
    random = draws.random
    sites = []
    for knee in knees:
        own = knee.cartilage_sites[random.choice(len(BONE_SHARES), p=BONE_SHARES)]
        own = own if len(own) else knee.cartilage_sites[0]
        sites.append(own[random.integers(len(own))] * SPACING)
    reach = (2.5, 0.35 * size * PIXEL_MM, 0.35 * size * PIXEL_MM)
    centres = np.array(sites) + random.uniform(-1, 1, (len(knees), 3)) * reach
    degrees = random.normal(0, (ranges.turn_degrees, 2, 2), (len(knees), 3))
    axes = turned_axes(knees, degrees, random)
    spacing = draws.uniform(ranges.spacing_mm)
    thickness = (spacing * draws.uniform(ranges.filling)).lerp(
        draws.uniform(ranges.thin_mm), draws.chance(ranges.thin_share)
    )
    steps = torch.arange(SLICES, device=draws.device) - SLICES // 2
    is_there = torch.cat([draws.chance(0.97) for _ in steps], 1).flatten(1)  # or the scan ends here
    offsets = spacing.flatten(1) * steps * is_there
    return Stacks(
        knees,
        send(centres, draws.device),
        send(axes, draws.device),
        offsets,
        thickness.flatten(),
        (size, size),
        PIXEL_MM,
    )


def _draw_alike(like: Sequence[Levels], scanner: FineScanner, draws: Draws) -> Sequences:
    def ratios(levels: Levels) -> Tensor:
        return torch.cat([log_scale(levels.marrow, levels), log_scale(levels.brightest, levels)], 1).flatten(1).cpu()

    many = Draws(int(draws.random.integers(2**31)), CANDIDATES * draws.count, draws.device)
    candidates = draw_sequences(scanner.signal, many)
    offered = ratios(_levels(candidates, PatchRanges(level_error=0), many)).view(draws.count, CANDIDATES, -1)
    wanted = torch.stack([ratios(like[index]) for index in draws.random.integers(len(like), size=draws.count)])
    nearest = (offered - wanted).norm(dim=2).argmin(1)
    nearest[1::2] = 0
    return candidates.take((nearest + CANDIDATES * torch.arange(draws.count)).tolist())


def _levels(sequences: Sequences, ranges: PatchRanges, draws: Draws) -> Levels:
    """Return what would be measured in the whole scan.

    Its brightest hundredth is pure fluid only where there is much.
    """
    cartilage = sequences.cartilage
    fluid = (1.5 * cartilage).lerp(sequences.water(Tissue.FLUID), draws.uniform((0.45, 1.1)))
    brightest = fluid.maximum(1.3 * cartilage).maximum(1.15 * sequences.fat(Tissue.FAT))
    marrow = torch.hypot(sequences.fat(Tissue.MARROW), draws.uniform((0, 0.2)) * cartilage)
    gain = draws.normal(ranges.level_error)
    own_errors = [draws.normal(ranges.level_error * share) for share in (0.6, 1, 0.6)]
    levels = zip((cartilage, marrow, brightest), own_errors, strict=True)
    return Levels(*(level * (gain + error).exp() for level, error in levels))


def _rough_mask(stacks: Stacks, joint: Joint, ranges: PatchRanges, draws: Draws) -> Tensor:
    """Return bones that are somewhat off, under cartilage whose thickness owes nothing to the patch's own."""
    middles = slice(LAYERS // 2, None, LAYERS)
    points = stacks.points[:, middles]
    *errors, patchy = draws.fields(points, (8, 25), 6)
    moved = points + draws.uniform(ranges.rim_error_mm)[..., None] * torch.stack(errors[:3], -1)
    thicknesses = slice(Field.FEMORAL_THICKNESS_MM, Field.PARTNER_THICKNESS_MM + 1)
    usual = stacks.fields(moved)[thicknesses]
    overgrown = stacks.fields(points + 2 * (points - moved))[thicknesses]
    usual = usual.maximum(overgrown - 10 * (1 - draws.chance(ranges.overgrown)))
    drawn = joint.fields[thicknesses][:, :, middles]
    thickness = usual.maximum(drawn - 1) * draws.uniform((0.6, 1.3))
    thickness = thickness - 4 * draws.chance(0.15) * (3 * (patchy - 0.8)).sigmoid()

    true = joint.bones_mm[:, :, middles]
    unchanged = joint.fields[Field.FEMUR_MM : Field.PARTNER_MM + 1][:, :, middles]
    bones = true.lerp(unchanged, draws.uniform((0.2, 1.0)))
    bones = bones + draws.uniform(ranges.bone_error_mm) * torch.stack(errors[3:]) + draws.normal(0.25)
    swallowed = draws.chance(ranges.swallowed) * draws.uniform((0.4, 1.0)) * (2 * patchy + 1).sigmoid()
    bones = bones - swallowed * torch.stack([drawn[0], 0.3 * drawn[1]]).clamp(min=0)

    def inside(signed_mm: Tensor) -> Tensor:
        halved = functional.avg_pool2d(stacks.at_pixels(signed_mm).flatten(0, 1), FOLD).unflatten(0, (2, -1))
        return (0.5 - halved / (FOLD * PIXEL_MM)).clamp(0, 1)

    femur, partner = bone = inside(bones)
    is_patella = functional.avg_pool2d(stacks.at_pixels(joint.fields[Field.IS_PATELLA][:, middles]), FOLD)
    cartilage = (inside(bones - thickness).sum(0).clamp(max=1) - bone.sum(0)).clamp(min=0)
    codes, _ = stacks.tissues(points.lerp(moved, 0.5))
    menisci = functional.avg_pool2d(is_meniscus(codes).float(), FOLD) * (1 - cartilage - bone.sum(0)).clamp(min=0)
    return torch.stack([femur, partner * (1 - is_patella), partner * is_patella, cartilage, menisci], 1)
