"""The tissues that are drawn. A voxel's code is its tissue plus `PER_LABEL` times its label."""

from dataclasses import dataclass, field
from enum import IntEnum, auto
from functools import cached_property

import numpy as np
import torch

from susan.io.geometry import Grid
from susan.knee.shape.template import BONES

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


class Field(IntEnum):
    """The channels of `Layers.fields`. The partner is the tibia or the patella, whichever is nearer."""

    FEMUR_MM = 0  # the signed distance from the bone
    PARTNER_MM = auto()
    FEMORAL_THICKNESS_MM = auto()  # of cartilage; it is negative beyond the rim
    PARTNER_THICKNESS_MM = auto()
    CORTEX_MM = auto()  # the thickness of the nearest bone's cortex
    DIPOLAR = auto()  # 1 where the nearest bone faces along the magnet's field, and 0 at the magic angle
    IS_PATELLA = auto()


@dataclass(eq=False)
class Layers:
    """A knee as smooth fields, from which bone and cartilage can be drawn at any resolution.

    Args:
        fields: The `Field`s, on a lattice of 1.2 mm that has the corners of the tissue map.
        surroundings: The tissue codes without the three bones and their cartilage.
    """

    fields: np.ndarray
    surroundings: np.ndarray
    copies: dict[torch.device, tuple[torch.Tensor, ...]] = field(default_factory=dict)  # the arrays as tensors


@dataclass(eq=False)
class TissueMap:
    """`codes` are in slice order, and the joint's centre is at the origin of `grid`.

    `magic` is 1 where the nearest bone faces the field at the magic angle, and falls to 0. It is on a coarser lattice.
    """

    codes: np.ndarray
    grid: Grid
    magic: np.ndarray
    layers: Layers | None = None

    @property
    def own_layers(self) -> Layers:
        if self.layers is None:
            raise ValueError("the knee was drawn without its layers")
        return self.layers

    def survey(self) -> None:
        """Work out all that is cached below, so that it is stored along with the map."""
        for name in ("shares", "labelled_slices", "cartilage_sites"):
            getattr(self, name)

    @cached_property
    def plane(self) -> str:
        return self.grid.plane

    @cached_property
    def shares(self) -> np.ndarray:
        """Each code fills this share of the volume."""
        some = self.codes[::4, ::4, ::4].ravel()
        return np.bincount(some, minlength=256) / len(some)

    @cached_property
    def labelled_slices(self) -> np.ndarray:
        return np.flatnonzero(self.codes.max((1, 2)) >= PER_LABEL)

    @cached_property
    def cartilage_sites(self) -> list[np.ndarray]:
        """These voxels are spread evenly over the femoral, the tibial and the patellar cartilage."""
        labels = self.codes[:, ::2, ::2] // PER_LABEL
        return [np.argwhere(labels == bone + 1) * (1, 2, 2) for bone in BONES]
