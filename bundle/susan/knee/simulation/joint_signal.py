"""The signal of water and fat in a batch of stacks. This is where cartilage gets its brightness."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from susan.knee.simulation.contrasts import Contrast, draw_contrast
from susan.knee.simulation.draws import Draws, Range, send
from susan.knee.simulation.joint_layers import Joint
from susan.knee.simulation.stacks import LAYERS, Stacks
from susan.knee.simulation.tissues import PER_LABEL, Field, Tissue

IN_BONE = (Tissue.RED_MARROW, Tissue.SCLEROSIS, Tissue.GROWTH_PLATE, Tissue.GRAFT)  # all else there is marrow
USUAL_DIPOLAR = 0.45  # cartilage has its sequence's signal at this orientation, a little over half way up
LEAST_ORDER = 0.25  # of the darkening remains at the magic angle
SPIN_ECHOES_WITH_FAT = ("t1", "pd", "t2")
SPIN_ECHOES_WITHOUT_FAT = ("pd-fs", "t2-fs")


class Weighting(NamedTuple):
    """How often a family of sequences is drawn, and how strongly its echo time darkens ordered collagen."""

    share: float
    darkening: Range


WEIGHTINGS = {
    "t1": Weighting(0.10, (0.0, 0.7)),
    "pd": Weighting(0.15, (0.1, 1.3)),
    "t2": Weighting(0.13, (0.7, 2.0)),
    "pd-fs": Weighting(0.30, (0.6, 2.1)),
    "t2-fs": Weighting(0.11, (0.9, 2.4)),
    "spgr-fs": Weighting(0.04, (0.0, 0.4)),
    "dess": Weighting(0.09, (0.1, 1.0)),
    "gradient-echo": Weighting(0.06, (0.0, 0.8)),
    "free": Weighting(0.02, (0.0, 1.2)),
}


@dataclass(frozen=True)
class SignalRanges:
    """How tissues look, beyond the levels that `contrasts.FAMILIES` gives them.

    Args:
        cartilage_with_fat: The factor on cartilage in spin echoes without fat suppression.
        suppressed_fat: The factor on fat where it is suppressed.
        fluid_with_suppression: The factor on fluid in spin echoes with suppressed fat.
        most_of_fat: Without suppression, no cartilage is brighter than this share of fat, even at the magic angle.
        most_of_fluid: Where fluid is the brighter, no cartilage exceeds this share of it.
        magic_angle: The logarithm of what the magic angle adds to all layers, for a darkening of 1.
        layering: The power with which darkening grows from the surface to the bone.
        femoral_darkening: The share of that darkening which the femur has, as its upright layer is the thinner.
        silent_share: Of the thickness, next to the bone, that has almost no signal where darkening is strong. It is
            small, as the label maps were drawn along the edge that shows.
        regional: The deviation of cartilage's logarithm from region to region.
        bright_patches: The logarithm of what patches of cartilage gain, as where it is swollen. It stays cartilage.
        surface_line: How much of its signal the outermost layer loses, where there is such a line.
        sclerosis: How much of its signal the marrow just under cartilage loses.
        oedema: How often marrow has oedema.
        septa: How much of the fat thin strands of other tissue replace, where there are any.
        chemical_shift_mm: The deviation of the displacement of fat against water.
    """

    weightings: Mapping[str, Weighting] = field(default_factory=WEIGHTINGS.copy)
    cartilage_with_fat: Range = (0.6, 0.95)
    suppressed_fat: Range = (0.9, 1.45)
    fluid_with_suppression: Range = (1.0, 1.7)
    most_of_fat: float = 0.72
    most_of_fluid: Range = (0.55, 0.9)
    magic_angle: Range = (0.0, 0.45)
    layering: Range = (0.7, 1.9)
    femoral_darkening: Range = (0.35, 0.95)
    silent_share: Range = (-0.12, 0.12)
    regional: Range = (0.04, 0.22)
    bright_patches: Range = (-0.5, 0.7)
    surface_line: Range = (-0.5, 0.7)
    sclerosis: Range = (-0.3, 0.95)
    oedema: float = 0.25
    septa: Range = (-0.4, 0.6)
    chemical_shift_mm: float = 0.55


@dataclass(eq=False)
class Sequences:
    """The sequence of each stack. Its signals broadcast over (stack, slice, row, column)."""

    families: Sequence[str]
    contrasts: Sequence[Contrast]
    table: Tensor  # (stack, code, 4), as in `Contrast`
    cartilage: Tensor

    def water(self, tissue: Tissue) -> Tensor:
        return self.table[:, tissue, 0].view(-1, 1, 1, 1)

    def fat(self, tissue: Tissue) -> Tensor:
        return self.table[:, tissue, 1].view(-1, 1, 1, 1)

    def take(self, indices: list[int]) -> "Sequences":
        families = [self.families[index] for index in indices]
        contrasts = [self.contrasts[index] for index in indices]
        return Sequences(families, contrasts, self.table[indices], self.cartilage[indices])


def draw_sequences(ranges: SignalRanges, draws: Draws, family: str | None = None) -> Sequences:
    """Draw the tissue signals of each stack, from one `family` or from any."""
    shares = np.array([weighting.share for weighting in ranges.weightings.values()])
    families = draws.random.choice(list(ranges.weightings), draws.count, p=shares / shares.sum()).tolist()
    families = [family] * draws.count if family else families
    random = np.random.RandomState(draws.random.integers(2**31))
    contrasts = [draw_contrast(random, name) for name in families]
    table = send([contrast.table for contrast in contrasts], draws.device)
    has_fat = draws.each([name in SPIN_ECHOES_WITH_FAT for name in families])
    is_suppressed = draws.each([name.endswith("-fs") for name in families])
    table[..., 1] *= (1 + is_suppressed * (draws.uniform(ranges.suppressed_fat) - 1)).view(-1, 1)
    shows_fluid = draws.each([name in SPIN_ECHOES_WITHOUT_FAT for name in families])
    table[:, Tissue.FLUID, 0] *= (1 + shows_fluid * (draws.uniform(ranges.fluid_with_suppression) - 1)).flatten()
    factor = 1 + has_fat * (draws.uniform(ranges.cartilage_with_fat) - 1)
    return Sequences(families, contrasts, table, table[:, Tissue.CARTILAGE, 0].view(-1, 1, 1, 1) * factor)


def excite(stacks: Stacks, joint: Joint, sequences: Sequences, ranges: SignalRanges, draws: Draws) -> Tensor:
    """Return the noiseless image as (stack, slice, row, column). Opposed phases can make it negative."""
    mottle, streaks = draws.fields(stacks.points, (2.2, 5), 2)
    regional, line, blot, shading, suppression = draws.fields(stacks.points, (10, 30), 5)
    in_bone = [tissue if tissue in IN_BONE else Tissue.MARROW for tissue in range(PER_LABEL)]
    outer_water, outer_fat, outer_depth = _look_up(sequences.table[..., :3], joint.around)
    inner_water, inner_fat = _look_up(sequences.table[:, send(in_bone, draws.device).long(), :2], joint.within)

    fluid = sequences.water(Tissue.FLUID)
    depth_mm = -joint.bones_mm.amin(0).clamp(max=0)
    sclerosis = draws.uniform(ranges.sclerosis).clamp(min=0) * (-depth_mm / draws.uniform((1, 5))).exp()
    sclerosis = sclerosis * (joint.fields[Field.DIPOLAR] + 0.3 * blot + 0.1 * mottle).clamp(0, 1.15)
    oedema = draws.chance(ranges.oedema) * draws.uniform((0.2, 1.1)) * (2.5 * (blot + 0.3 * mottle - 0.5)).sigmoid()
    inner_water += stacks.at_pixels(oedema * fluid)
    inner_fat *= stacks.at_pixels((1 - oedema) * (1 - sclerosis))

    cartilage = _cartilage_signal(stacks, joint, sequences, ranges, draws, regional, mottle, line)
    outside = joint.outside * (outer_depth * stacks.at_pixels(streaks)).add_(1).clamp_(min=0)
    water = (outside * outer_water).addcmul_(joint.cartilage, cartilage).addcmul_(joint.lost + joint.film, fluid)
    water.addcmul_(joint.bone - joint.marrow, sequences.water(Tissue.CORTEX)).addcmul_(joint.marrow, inner_water)
    fat = (outside * outer_fat).addcmul_(joint.marrow, inner_fat)

    is_suppressed = sequences.fat(Tissue.FAT) < 0.5
    water, fat = _with_septa(stacks, _in_slices(water), _in_slices(fat), sequences, ranges, draws)
    fat = fat * stacks.at_pixels(_in_slices(suppression * draws.uniform((0, 0.25)) * is_suppressed).exp())
    fat = _shift(fat, draws.normal(ranges.chemical_shift_mm) / stacks.pixel_mm, draws.chance(0.5))
    sign = draws.each([-1.0 if contrast.is_opposed else 1.0 for contrast in sequences.contrasts])
    coil = stacks.at_pixels(_in_slices(shading * draws.uniform((0, 0.1))).exp())
    return (water + sign * fat) * coil


def _with_septa(
    stacks: Stacks, water: Tensor, fat: Tensor, sequences: Sequences, ranges: SignalRanges, draws: Draws
) -> tuple[Tensor, Tensor]:
    """Draw broken lines through fat and marrow, such as vessels and trabeculae. Return the water and the fat."""
    winding, present = map(stacks.at_pixels, draws.fields(stacks.points[:, LAYERS // 2 :: LAYERS], (3, 10), 2))
    lines = (1 - winding.abs() / draws.uniform((0.15, 0.5))).clamp(min=0) * (present - 0.3).clamp(0, 1)
    replaced = fat * lines * draws.uniform(ranges.septa).clamp(min=0)
    level = sequences.water(Tissue.MUSCLE) * draws.uniform((0, 2)) / sequences.fat(Tissue.FAT)
    return water + replaced * level, fat - replaced


def _cartilage_signal(
    stacks: Stacks,
    joint: Joint,
    sequences: Sequences,
    ranges: SignalRanges,
    draws: Draws,
    regional: Tensor,
    mottle: Tensor,
    line: Tensor,
) -> Tensor:
    """Upright collagen darkens the deep layers, least at the magic angle. The last three arguments are noise."""
    darkening = draws.each([draws.random.uniform(*ranges.weightings[name].darkening) for name in sequences.families])
    layering = draws.uniform(ranges.layering)
    dipolar = joint.fields[Field.DIPOLAR]
    magic = draws.uniform(ranges.magic_angle) * ((1 - dipolar).square() - (1 - USUAL_DIPOLAR) ** 2)
    at_surface = darkening * (magic + (LEAST_ORDER + USUAL_DIPOLAR) * 0.4**layering)
    at_surface = at_surface + draws.uniform(ranges.regional) * regional + draws.uniform((0.02, 0.1)) * mottle
    at_surface = at_surface + draws.normal(0.12) * (joint.bones_mm[0] > joint.bones_mm[1])
    (patches,) = draws.fields(stacks.points, (6, 16), 1)
    at_surface = at_surface + draws.uniform(ranges.bright_patches).clamp(min=0) * (3 * (patches - 0.6)).sigmoid()
    deep = darkening * (LEAST_ORDER + dipolar) * (0.2 * line).exp()
    deep = deep * draws.uniform(ranges.femoral_darkening).maximum((joint.bones_mm[0] - joint.bones_mm[1]).sigmoid())

    logarithm = (1.001 - joint.height).log_().mul_(layering).exp_().mul_(stacks.at_pixels(-deep))
    signal = logarithm.add_(stacks.at_pixels(at_surface)).exp_().mul_(sequences.cartilage)
    fluid = sequences.water(Tissue.FLUID)
    limit = torch.where(fluid > sequences.cartilage, fluid * draws.uniform(ranges.most_of_fluid), torch.inf)
    has_fat = draws.each([name in SPIN_ECHOES_WITH_FAT for name in sequences.families]) > 0
    limit = limit.minimum(torch.where(has_fat, ranges.most_of_fat * sequences.fat(Tissue.FAT), torch.inf))
    signal = signal.minimum(limit.maximum(1.1 * sequences.cartilage))

    silent = draws.uniform(ranges.silent_share) * (darkening / 1.2).clamp(max=1) * dipolar * (1 + 0.2 * regional)
    signal = signal * (joint.height - stacks.at_pixels(silent - 0.2)).mul_(4).clamp_(0.25, 1)

    strength = (draws.uniform(ranges.surface_line) + 0.2 * line).clamp(0, 0.8)
    in_line = (joint.below_surface_mm / -draws.uniform((0.25, 0.6))).add_(1).clamp_(0, 1)
    return signal * in_line.mul_(stacks.at_pixels(-strength)).add_(1)


def _look_up(table: Tensor, codes: Tensor) -> list[Tensor]:
    """Return each column of a (stack, code, column) table at the stack's own codes."""
    index = codes.flatten(1).long()
    return [column.gather(1, index).view(codes.shape) for column in table.unbind(-1)]


def _in_slices(layers: Tensor) -> Tensor:
    return layers.unflatten(1, (-1, LAYERS)).mean(2)


def _shift(image: Tensor, pixels: Tensor, along_rows: Tensor) -> Tensor:
    """Move each stack by a fraction of pixels along its rows or its columns. Edges repeat."""

    def moving(size: int, amount: Tensor) -> Tensor:
        places = torch.arange(size, device=image.device)
        return (1 - ((places[:, None] - amount).clamp(0, size - 1) - places).abs()).clamp(min=0)

    rows = moving(image.shape[-2], pixels * along_rows)
    columns = moving(image.shape[-1], pixels * (1 - along_rows))
    return rows @ image @ columns.mT
