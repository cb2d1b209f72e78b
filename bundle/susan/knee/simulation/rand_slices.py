"""Choose the slices and the field of view of a scan."""

from typing import Any, NamedTuple

import numpy as np
from monai.transforms import Randomizable, Transform
from nibabel.affines import from_matvec

from susan.io.geometry import Grid
from susan.knee.simulation.canvas import COARSE
from susan.knee.simulation.tissues import PER_LABEL, SPACING, Tissue, TissueMap

THIN_SHARE = 0.25  # of patches come from scans with thin slices


def cut_slices(
    tissue: TissueMap, centres: np.ndarray, thickness_mm: float, rows: slice, columns: slice
) -> dict[str, Any]:
    """Return the data dictionary's entries for slices at the map's `centres`.

    "codes" is the part of the map that they excite, and "profile" how much each layer of it adds to each slice.
    """
    offsets = np.abs(np.arange(len(tissue.codes)) - centres[:, None]) * SPACING[0]
    profile = (0.5 + (thickness_mm / 2 - offsets) / SPACING[0]).clip(0, 1)
    used = np.flatnonzero((profile > 1e-6).any(0))
    profile = profile[:, used] / profile.sum(1, keepdims=True)
    step = max(np.diff(centres).max(initial=0), 1)
    to_map = from_matvec(np.diag([step, 1, 1]), [centres[0], rows.start, columns.start])
    codes = tissue.codes[:, rows, columns]
    grid = Grid((len(centres), *codes.shape[1:]), tissue.grid.affine @ to_map)
    return {
        "codes": codes[used],
        "profile": profile.astype(np.float32),
        "grid": grid,
        "label": codes[centres] // PER_LABEL,
        "magic": tissue.magic[centres // COARSE[0]][:, _on_lattice(rows)][..., _on_lattice(columns)],
        "defects": codes[centres] == int(Tissue.DEFECT),
    }


def _on_lattice(pixels: slice) -> np.ndarray:
    return (np.arange(pixels.start, pixels.stop) + COARSE[1] // 2) // COARSE[1]


class Window(NamedTuple):
    """Slices of a tissue map, and the first row and column of a square in them."""

    centres: np.ndarray
    thickness_mm: float
    top: int
    left: int


def draw_window(tissue: TissueMap, size: int, slices: int, random: np.random.RandomState) -> Window:
    """Choose `slices` neighbouring squares of `size` pixels, mostly near the joint.

    They are 2.4 to 6 mm apart, as an inferer takes them from any scan, and thin or thick, with or without gaps.
    """
    depth, *sides = tissue.codes.shape
    step = random.choice([2, 3, 4, 5], p=[0.17, 0.48, 0.3, 0.05])
    thin = random.uniform() < THIN_SHARE
    thickness = random.uniform(0.8, 2.4) if thin else step * SPACING[0] * random.uniform(0.7, 1.1)
    kind = random.uniform()
    joint = np.linalg.inv(tissue.grid.affine)[:3, 3]
    middle = random.randint(depth) if kind < 0.15 else random.choice(tissue.labelled_slices)
    if kind > 0.5 and tissue.plane != "sagittal":  # most such slices would miss the cartilage
        cartilage = joint[0] + (5 if tissue.plane == "axial" else -5)
        middle = int(np.clip(random.normal(cartilage, 14), 0, depth - 1))
    centres = middle + step * (np.arange(slices) - slices // 2)
    # At the end of a scan, the outermost slice stands in for those beyond.
    first, last = (random.choice([-slices * step, 0, -step], p=[0.88, 0.07, 0.05]) for _ in range(2))
    inside = centres[(centres >= max(middle + first, 0)) & (centres <= min(middle - last, depth - 1))]
    spread = 28 if random.uniform() < 0.7 else 80
    corner = random.normal(joint[1:] - (12, 0), spread) - size / 2
    top, left = np.clip(corner, 0, np.array(sides) - size).astype(int)
    return Window(centres.clip(inside[0], inside[-1]), thickness, top, left)


class RandSlicesd(Randomizable, Transform):
    """Cuts neighbouring squares of "size" pixels from "tissue", as `draw_window` and `cut_slices` do.

    Args:
        slices: How many are cut.
    """

    def __init__(self, slices: int) -> None:
        self.slices = slices

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        size = data["size"]
        centres, thickness, top, left = draw_window(data["tissue"], size, self.slices, self.R)
        return data | cut_slices(data["tissue"], centres, thickness, slice(top, top + size), slice(left, left + size))
