"""Patches of the fine simulator for the first stage. They are made on the device, as a CPU takes long over them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from susan.knee.simulated_batches import DEFECT_WEIGHT
from susan.knee.simulated_knees import SimulatedKnees
from susan.knee.simulation.acquisition import AcquisitionRanges
from susan.knee.simulation.contrasts import FLUID_CONTRAST
from susan.knee.simulation.draws import Draws, Range, send
from susan.knee.simulation.joint_layers import Joint, JointRanges
from susan.knee.simulation.joint_signal import Sequences, draw_sequences
from susan.knee.simulation.rand_normalise import Scaling, draw_scaling
from susan.knee.simulation.rand_slices import draw_window
from susan.knee.simulation.scanner import FineScanner
from susan.knee.simulation.stacks import LAYERS, Stacks, turned_axes
from susan.knee.simulation.tissues import SPACING, Tissue, TissueMap
from susan.method.trainer import SusanTrainer
from susan.training.batches import Tensors
from susan.training.losses import one_hot
from susan.training.trainer import Losses

# The first stage must find where cartilage belongs, so its cartilage is seldom very thin.
SCANNER = FineScanner(
    JointRanges(thickness=(0.6, 1.25), wear=0.1, defects=1.2),
    acquisition=AcquisitionRanges(resolution_mm=(0.4, 1.0), noise=(0.012, 0.25)),
)
USUAL_NOISE = 0.06  # over the signal of cartilage


@dataclass(eq=False)
class WidePatches:
    """Simulates patches like those of `SimulatedBatches`, with partial volume and the second stage's cartilage.

    Args:
        knees: The knees, drawn with their layers.
        share: How many patches are added for each one of a batch.
        knee_steps: A new knee replaces the oldest in the pool after so many steps.
        seed: With the step, it decides the patches.
        device: Where they are simulated.
        turn_degrees: The deviation of the turn within the slice.
        shading: The deviation of the logarithm of the coil's sensitivity.
    """

    knees: SimulatedKnees
    share: float
    knee_steps: int
    seed: int
    device: torch.device | str
    turn_degrees: float = 5.0
    shading: Range = (0.03, 0.35)

    def extend(self, batch: Tensors, step: int) -> Tensors:
        """Return `batch` on the device, with more patches of its size in "image" and "label"."""
        count, slices, _, size = batch["image"].shape
        seed = int(np.random.default_rng([self.seed, 5, step]).integers(2**31))
        draws = Draws(seed, max(1, round(self.share * count)), self.device)
        random = np.random.RandomState(seed)
        knees = self.knees.choose_few(step // self.knee_steps, draws.count, draws.random)
        stacks = self._place(knees, size, slices, draws, random)
        sequences = draw_sequences(SCANNER.signal, draws)
        image, joint = SCANNER(stacks, sequences, draws, draws.generator())
        image = _draw_scalings(knees, sequences, draws, random).apply(image * self._sensitivity(stacks, draws))
        added = {"image": image, "label": _label(stacks, joint, sequences, slices // 2)}
        return batch | {key: torch.cat([batch[key].to(self.device, non_blocking=True), added[key]]) for key in added}

    def _place(
        self, knees: list[TissueMap], size: int, slices: int, draws: Draws, random: np.random.RandomState
    ) -> Stacks:
        windows = [draw_window(knee, size, slices, random) for knee in knees]
        depths = np.array([window.centres for window in windows])
        middles = depths[:, slices // 2]
        corners = np.array([(window.top, window.left) for window in windows])
        centres = np.column_stack([middles, corners + size / 2]) + random.uniform(-0.5, 0.5, (len(knees), 3))
        axes = turned_axes(knees, random.normal(0, (self.turn_degrees, 1, 1), (len(knees), 3)), draws.random)
        offsets = (depths - middles[:, None]) * SPACING[0]
        thickness = [window.thickness_mm for window in windows]
        tensors = (send(values, draws.device) for values in (centres * SPACING, axes, offsets, thickness))
        centres_mm, directions, offsets_mm, thickness_mm = tensors
        return Stacks(knees, centres_mm, directions, offsets_mm, thickness_mm, (size, size), SPACING[1])

    def _sensitivity(self, stacks: Stacks, draws: Draws) -> Tensor:
        """Return the coil's sensitivity, which varies smoothly, and at times ends above or below."""
        (smooth,) = draws.fields(stacks.points[:, LAYERS // 2 :: LAYERS], (40, 120), 1)
        along = torch.linspace(-1, 1, stacks.size[0], device=draws.device)[:, None] * (2 * draws.chance(0.5) - 1)
        ending = ((draws.uniform((0.6, 1.1)) - along) / draws.uniform((0.08, 0.3))).sigmoid()
        return stacks.at_pixels(smooth * draws.uniform(self.shading)).exp() * ending ** draws.chance(0.25)


class WideTrainer(SusanTrainer):
    """Trains the first stage on batches that `patches` adds to.

    Args:
        patches: The fine simulator's patches, or None for none.
        arguments: Those of `ResumableTrainer`.
    """

    def __init__(self, patches: WidePatches | None, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.patches = patches

    def losses(self, step: int, batch: Tensors) -> tuple[Tensors, Losses]:
        if self.patches:
            batch = self.patches.extend(batch, self.batch_number(step))
        return super().losses(step, batch)


def _draw_scalings(
    knees: list[TissueMap], sequences: Sequences, draws: Draws, random: np.random.RandomState
) -> Scaling:
    scalings = []
    for knee, contrast in zip(knees, sequences.contrasts, strict=True):
        levels = contrast.table[:, :2].sum(1)
        scalings.append(draw_scaling(knee, levels, USUAL_NOISE * levels[Tissue.CARTILAGE], random))
    return Scaling(*map(draws.each, np.array(scalings).T))


def _label(stacks: Stacks, joint: Joint, sequences: Sequences, middle: int) -> Tensor:
    """Return one-hot labels. Lost cartilage is the last class, whose weight is as in `SimulatedBatches`."""
    label = one_hot(joint.labels(stacks, slice(middle, middle + 1))[:, :, 0])
    layers = slice(middle * LAYERS, (middle + 1) * LAYERS)
    is_lost = label[:, :1] * (joint.lost[:, layers].mean(1, keepdim=True) > 0.5)
    is_hole = joint.in_hole[:, layers].mean(1, keepdim=True) > 0.5
    contrast = (sequences.water(Tissue.FLUID) / sequences.cartilage).log().abs() / np.log(FLUID_CONTRAST)
    weight = (contrast - 0.5).clamp(0, 1) * torch.where(is_hole, DEFECT_WEIGHT, 1.0)
    label[:, :1] -= is_lost
    return torch.cat([label, is_lost * weight], 1)
