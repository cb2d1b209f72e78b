"""Scan a batch of stacks finely, on any device."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from susan.knee.simulation.acquisition import AcquisitionRanges, acquire
from susan.knee.simulation.draws import Draws
from susan.knee.simulation.joint_layers import Joint, JointRanges, draw_joint
from susan.knee.simulation.joint_signal import Sequences, SignalRanges, excite
from susan.knee.simulation.stacks import LAYERS, Stacks
from susan.knee.simulation.tissues import Tissue


class ScannedStacks(NamedTuple):
    image: Tensor  # (stack, slice, row, column)
    joint: Joint


@dataclass(frozen=True)
class FineScanner:
    """Draws the joint with partial volume, gives it its signal, and acquires it."""

    joint: JointRanges = field(default_factory=JointRanges)
    signal: SignalRanges = field(default_factory=SignalRanges)
    acquisition: AcquisitionRanges = field(default_factory=AcquisitionRanges)

    def __call__(
        self,
        stacks: Stacks,
        sequences: Sequences,
        draws: Draws,
        generator: torch.Generator,
        holes_mm: Tensor | None = None,
    ) -> ScannedStacks:
        """`generator` gives the noise, and `draws` all else. `holes_mm` is as in `draw_joint`."""
        joint = draw_joint(stacks, self.joint, draws, holes_mm)
        signal = excite(stacks, joint, sequences, self.signal, draws)
        level = sequences.cartilage.maximum(0.5 * sequences.fat(Tissue.FAT))
        marrow = joint.marrow[:, LAYERS // 2 :: LAYERS]
        return ScannedStacks(acquire(signal, level, marrow, stacks.pixel_mm, self.acquisition, draws, generator), joint)
