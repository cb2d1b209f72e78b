"""The tissues that are drawn. A voxel's code is its tissue plus `PER_LABEL` times its label."""

from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property

import numpy as np

from susan.io.geometry import Grid

PER_LABEL = 32
SPACING = (1.2, 0.6, 0.6)  # of a tissue map, in slice order; a scan's slices are averages of several


class Tissue(IntEnum):
    AIR = 0
    SKIN = auto()
    FAT = auto()
    DEEP_FAT = auto()
    SEPTUM = auto()
    MUSCLE = auto()
    OTHER_MUSCLE = auto()
    STREAK = auto()
    ARTERY = auto()
    VEIN = auto()
    TENDON = auto()
    LIGAMENT = auto()
    CAPSULE = auto()
    MENISCUS = auto()
    FLUID = auto()
    DEFECT = auto()  # fluid where cartilage was
    SYNOVIUM = auto()
    SURFACE_CARTILAGE = auto()
    CARTILAGE = auto()
    DEEP_CARTILAGE = auto()
    CONTACT = auto()  # the line where two cartilages meet
    CORTEX = auto()
    MARROW = auto()
    RED_MARROW = auto()
    SCLEROSIS = auto()
    GROWTH_PLATE = auto()
    GRAFT = auto()
    UNKNOWN = auto()  # stands for all that is not modelled, and has any signal
    OTHER_UNKNOWN = auto()


@dataclass(eq=False)
class TissueMap:
    """`codes` are in slice order, and the joint's centre is at the origin of `grid`.

    `magic` is 1 where the nearest bone faces the field at the magic angle, and falls to 0. It is on a coarser lattice.
    """

    codes: np.ndarray
    grid: Grid
    magic: np.ndarray

    @cached_property
    def shares(self) -> np.ndarray:
        """Of each code in the volume."""
        some = self.codes[::4, ::4, ::4].ravel()
        return np.bincount(some, minlength=256) / len(some)

    @cached_property
    def labelled_slices(self) -> np.ndarray:
        return np.flatnonzero(self.codes.max((1, 2)) >= PER_LABEL)
