"""The water and fat signal of each tissue under a random sequence."""

from typing import NamedTuple

import numpy as np

from susan.knee.simulation.tissues import PER_LABEL, Tissue

Range = tuple[float, float]
# Knee sequences are chosen to tell fluid from cartilage: in most, one is at least this much brighter than the other,
# and suppressed fat is darker than cartilage.
FLUID_CONTRAST = 1.4
POOR_SEQUENCES = 0.15  # the share that is not held to it


class Family(NamedTuple):
    """How often a kind of sequence is drawn, and the ranges of its signals."""

    share: float
    fat: Range
    muscle: Range
    fluid: Range
    cartilage: Range
    marrow: Range = (0.75, 1.1)  # over fat; trabeculae dephase it in gradient echoes
    opposed: float = 0.0  # how often water and fat cancel in a voxel


FAMILIES = {
    "t1": Family(0.09, (1, 1), (0.22, 0.5), (0.1, 0.35), (0.28, 0.55)),
    "pd": Family(0.14, (1, 1), (0.25, 0.6), (0.45, 1.1), (0.3, 0.75)),
    "t2": Family(0.09, (1, 1), (0.08, 0.3), (0.7, 1.5), (0.12, 0.4)),
    "pd-fs": Family(0.27, (0.1, 0.48), (0.28, 0.6), (0.75, 1.4), (0.36, 0.85), (0.6, 1.15)),
    "t2-fs": Family(0.1, (0.06, 0.3), (0.18, 0.4), (0.9, 1.4), (0.2, 0.55), (0.6, 1.15)),
    "spgr-fs": Family(0.06, (0.05, 0.3), (0.5, 0.85), (0.2, 0.65), (0.8, 1.1), (0.3, 1)),
    "dess": Family(0.1, (0.06, 0.3), (0.4, 0.85), (0.7, 1.4), (0.55, 1), (0.25, 0.9)),
    "gradient-echo": Family(0.09, (0.5, 1), (0.18, 0.65), (0.5, 1.3), (0.3, 0.9), (0.25, 1.1), 0.6),
    "free": Family(0.06, (0.05, 1), (0.1, 1), (0.05, 1.3), (0.15, 1.1), (0.3, 1.3), 0.1),
}


class Contrast(NamedTuple):
    """`table` has a row for each code: water, fat, the depth of its texture, and 1 for marrow or -1 for cartilage."""

    table: np.ndarray
    fluid: float
    is_opposed: bool


def draw_contrast(random: np.random.RandomState, name: str | None = None) -> Contrast:
    """Draw the tissues' signals under a sequence of the family with that `name`, or of any."""
    family = FAMILIES[name or random.choice(list(FAMILIES), p=[one.share for one in FAMILIES.values()])]
    uniform = random.uniform
    fat, muscle, fluid, cartilage = (uniform(*span) for span in family[1:5])
    if uniform() > POOR_SEQUENCES and family is not FAMILIES["free"]:
        is_bright = sum(family.fluid) > sum(family.cartilage)
        fluid = max(fluid, cartilage * FLUID_CONTRAST) if is_bright else min(fluid, cartilage / FLUID_CONTRAST)
        if family.fat[1] < 1:
            fat = min(fat, cartilage * 0.65)
    marrow = fat * uniform(*family.marrow)
    dark = muscle * uniform(0.05, 0.4)
    grain = uniform(0.02, 0.16)
    mottle = uniform(0.03, 0.16)
    pad = uniform(0, 0.6) ** 2 * muscle
    signals = {
        Tissue.SKIN: (muscle * uniform(0.5, 1.6), 0, 0.1),
        Tissue.FAT: (0, fat, mottle / 2),
        Tissue.DEEP_FAT: (pad, fat * uniform(0.75, 1), mottle),
        Tissue.SEPTUM: (uniform(0.3, 1.3) * muscle, fat * uniform(0, 0.6), 0.2),
        Tissue.MUSCLE: (muscle, 0, mottle / 2),
        Tissue.OTHER_MUSCLE: (muscle * uniform(0.85, 1.15), fat * uniform(0, 0.08), mottle / 2),
        Tissue.STREAK: (muscle * uniform(0.2, 0.8), fat * uniform(0.2, 0.8), 0.1),
        Tissue.ARTERY: (uniform(0, 1.1) * max(fluid, muscle), 0, 0.2),
        Tissue.VEIN: (uniform(0.4, 1.1) * (fluid if uniform() < 0.6 else muscle), 0, 0.2),
        Tissue.TENDON: (dark, 0, 0.3),
        Tissue.LIGAMENT: (muscle * uniform(0.3, 1.1), 0, 0.3),
        Tissue.CAPSULE: (muscle * uniform(0.15, 1), fat * uniform(0, 0.2), 0.3),
        Tissue.MENISCUS: (dark + cartilage * uniform(0, 0.25), 0, 0.2),
        Tissue.FLUID: (fluid, 0, 0.05),
        Tissue.DEFECT: (fluid, 0, 0.05),
        Tissue.SYNOVIUM: (muscle + (fluid - muscle) * uniform(-0.1, 0.6), fat * uniform(0, 0.4), 0.2),
        Tissue.SURFACE_CARTILAGE: (cartilage * uniform(0.9, 1.25), 0, mottle),
        Tissue.CARTILAGE: (cartilage, 0, mottle),
        Tissue.DEEP_CARTILAGE: (cartilage * min(1, uniform(0.3, 1.15)), 0, mottle * 1.3),
        Tissue.CONTACT: (cartilage * uniform(0.3, 1.1) if uniform() < 0.6 else fluid, 0, 0.2),
        Tissue.CORTEX: (min(marrow, muscle) * uniform(0, 0.6), 0, 0.3),
        Tissue.MARROW: (0, marrow, grain),
        Tissue.RED_MARROW: (muscle * uniform(0.05, 0.4), marrow * uniform(0.55, 1), grain),
        Tissue.SCLEROSIS: (dark * uniform(0, 1), marrow * uniform(0.2, 0.8), 0.2),
        Tissue.GROWTH_PLATE: (cartilage * uniform(0.3, 1.2), 0, 0.2),
        Tissue.GRAFT: (muscle * uniform(0.1, 1.5), 0, 0.3),
        Tissue.UNKNOWN: (uniform(0, 1) * max(fluid, fat), 0, 0.2),
        Tissue.OTHER_UNKNOWN: (muscle * uniform(0.2, 1.6), fat * uniform(0, 0.6), 0.2),
    }
    table = np.zeros((256 // PER_LABEL, PER_LABEL, 4), np.float32)
    table[:, list(signals), :3] = list(signals.values())
    table[:, [Tissue.MARROW, Tissue.RED_MARROW], 3] = 1
    table[:, [Tissue.SURFACE_CARTILAGE, Tissue.CARTILAGE, Tissue.DEEP_CARTILAGE], 3] = -1
    table[1:, :, :2] *= np.exp(random.normal(0, 0.08, (len(table) - 1, 1, 1)))  # no two structures are quite alike
    return Contrast(table.reshape(256, 4), fluid, uniform() < family.opposed)
