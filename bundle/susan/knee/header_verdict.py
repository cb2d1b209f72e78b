"""Reasons to doubt what a scan's header says of its slices and its side, from the image and the knee fitted to it."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.affines import apply_affine

from susan.doubts import Cause, Doubt
from susan.io.geometry import Grid, Slicing
from susan.io.volume import Volume
from susan.knee.shape.fit import Fit
from susan.knee.shape.stretch import find_stretch
from susan.knee.slice_order import order_doubts
from susan.knee.true_slicing import runs_along_cartilage, true_slicing

# Boxes in the knee frame: a block around the joint, and its core, in which every slice has much of the bones.
JOINT = np.array(list(itertools.product((-42, 42), (-35, 50), (-30, 50))))
CORE_MIDDLE, CORE_REACH = np.array([0, 6, 10]), np.array([32, 30, 30])
MAX_STRETCH = 1.22  # and its inverse; real label maps give 0.87 to 1.12
MAX_STRETCHED_ERROR_MM = 2.3  # bones that are further from the mean knee's are no knee's at any spacing
DIRECTIONS = ("side to side", "front to back", "head to foot")


@dataclass(frozen=True)
class HeaderVerdict:
    """How a scan was truly sliced, and the doubts about that, its spacing, the order of its slices and its side."""

    slicing: Slicing
    doubts: list[Doubt]


def judge_header(scan: Volume, fit: Fit, is_knee: bool, side: str = "") -> HeaderVerdict:
    """Hold the header of a scan against its anatomy.

    Args:
        scan: The image, in slice order.
        fit: The shape model, fitted to the scan's mask.
        is_knee: Whether that fit is sound. Without a knee, the order of slices and the side cannot be judged.
        side: The side that the knee is said to be, or "".
    """
    joint = scan.part(_joint_box(fit, scan.grid))
    slicing = true_slicing(joint)
    is_as_acquired = np.allclose(slicing.normal, scan.grid.directions[:, 0])  # and not cut anew in another plane
    doubts = _spacing_doubts(fit, scan.grid)
    if is_knee and is_as_acquired:
        doubts = order_doubts(joint, _through_core(fit, joint.grid)) or doubts  # missing slices shorten the bones too
    if is_knee and not doubts and fit.is_side_clear and side not in ("", fit.side):
        text = f"the side is given as {side}, but the bones are a {fit.side} knee's"
        doubts.append(Doubt(Cause.SIDE, f"{text}: check the side, and whether the scan is mirrored"))
    if runs_along_cartilage(slicing):
        resampled = "" if np.isclose(slicing.spacing_mm, scan.grid.spacing[0]) else ", by the detail in the image"
        text = f"the slices are axial and {slicing.spacing_mm:.2g} mm apart{resampled}"
        doubts.append(Doubt(Cause.PLANE, f"{text}: they run along the cartilage between femur and tibia"))
    return HeaderVerdict(slicing, doubts)


def stated_side(data: Mapping[str, Any]) -> str:
    """Return the side of a data dictionary's "case", unless its "scan" has no pose by which to check that."""
    return data["case"].side if "case" in data and data["scan"].is_posed else ""


def mask_doubts(doubts: Iterable[Doubt]) -> list[Doubt]:
    """Return the doubts that a better mask could remove, which those about the plane and the side are not."""
    return [doubt for doubt in doubts if doubt.cause not in (Cause.PLANE, Cause.SIDE)]


def _spacing_doubts(fit: Fit, grid: Grid) -> list[Doubt]:
    stretch = find_stretch(fit, grid.directions)
    if 1 / MAX_STRETCH <= stretch.factor <= MAX_STRETCH or stretch.error_mm > MAX_STRETCHED_ERROR_MM:
        return []
    direction = DIRECTIONS[np.abs(grid.directions[:, stretch.axis]).argmax()]
    text = f"from {direction} the bones are {stretch.factor:.2f} times as long as a knee's of their size"
    if stretch.axis > 0:
        return [Doubt(Cause.GEOMETRY, f"{text}: check the header's pixel size")]
    spacing = f"the header has the slices {grid.spacing[0]:.2g} mm apart"
    return [Doubt(Cause.GEOMETRY, f"{text}: {spacing}, and about {grid.spacing[0] / stretch.factor:.2g} mm would fit")]


def _joint_box(fit: Fit, grid: Grid) -> list[slice]:
    """Return the block of a grid around the joint. It holds a voxel even where the joint is out of view."""
    corners = apply_affine(np.linalg.inv(fit.pose @ grid.affine), JOINT).astype(int)
    corners = corners.clip(0, np.subtract(grid.shape, 1))
    return [slice(first, last + 1) for first, last in zip(corners.min(0), corners.max(0), strict=True)]


def _through_core(fit: Fit, grid: Grid) -> np.ndarray:
    """Say of each slice whether it cuts the ellipsoid at the joint's core."""
    to_slice = np.linalg.inv(fit.pose @ grid.affine)[0]
    middle = to_slice @ [*CORE_MIDDLE, 1]
    return np.abs(np.arange(grid.shape[0]) - middle) <= np.linalg.norm(to_slice[:3] * CORE_REACH)
