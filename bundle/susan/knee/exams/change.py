"""The change of one knee's cartilage between two visits."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from susan.errors import ScanError
from susan.io.case import Case
from susan.io.geometry import Slicing
from susan.io.volume import Volume
from susan.knee.exams.alignment import align_bones
from susan.knee.morphometry.measured import Measured
from susan.knee.morphometry.measures import ALL, MeasureRow
from susan.knee.morphometry.surface import CartilageSurface, KneeSurface
from susan.knee.shape.template import BONES

CHANGES = {  # by the column of the measures that each is the difference of
    "thickness_mm": "thickness_change_mm",
    "thickness_total_mm": "thickness_total_change_mm",
    "denuded_mm2": "denuded_change_mm2",
    "volume_mm3": "volume_change_mm3",
    **{
        f"{name}{layer}_ms": f"{name}{layer}_change_ms"
        for name in ("t2", "t2star")
        for layer in ("", "_deep", "_superficial")
    },
}
# Of thickness between two scans of an unchanged knee, about twice the 95% limits that docs/results.md gives.
DETECTABLE_MM = {"whole": 0.1, "region": 0.2, "subregion": 0.4}
OTHER_SPACING = 1.15  # a larger ratio between the visits' slice spacings, or their pixels, is another protocol
# Of the logarithm of the signal of marrow, and of the brightest tissue, over that of cartilage.
OTHER_CONTRAST = (0.15, 0.5)


@dataclass(eq=False)
class Visit:
    """One exam of a knee, by the mask that stands for it."""

    case: Case
    measured: Measured
    mask: Volume
    surface: KneeSurface

    @property
    def slicing(self) -> Slicing:
        return self.case.slicing or Slicing.of(self.mask.grid)


@dataclass(eq=False)
class Change:
    """What changed from one visit to a later one.

    Attributes:
        rows: One for each region and subregion of each cartilage.
        surface: Its thickness is the later less the earlier one, at the nodes that both have.
    """

    rows: list[MeasureRow]
    surface: KneeSurface = field(default_factory=lambda: KneeSurface({}))
    notes: Sequence[str] = ()


def measure_change(before: Visit, after: Visit) -> Change:
    """Return the later less the earlier figures.

    Raises:
        ScanError: Where the bones are not those of one knee.
    """
    alignment = align_bones(after.mask, before.mask)
    if not alignment.is_same_knee:
        apart = f"{alignment.residual_mm:.2f} mm apart, and one knee's at most {alignment.limit_mm:.2f} mm"
        raise ScanError(f"the bones are not one person's same knee, or a mask is wrong: once aligned, they lie {apart}")
    differences = _protocol_differences(before, after)
    notes = (
        [f"the protocols differ ({', '.join(differences)}), which alone can change the figures"] if differences else []
    )
    rows = []
    for is_subregion, earlier, later in (
        (False, before.measured.rows, after.measured.rows),
        (True, before.measured.subregions, after.measured.subregions),
    ):
        by_region = {(row["label"], row["region"]): row for row in later}
        for old in (row for row in earlier if row["label"] - 1 in BONES):
            new = by_region.get((old["label"], old["region"]), {"notes": "the later mask has none"})
            kind = "subregion" if is_subregion else "whole" if old["region"] == ALL else "region"
            rows.append(_subtract_rows(old, new, None if differences else DETECTABLE_MM[kind], notes))
    shared = before.surface.cartilages.keys() & after.surface.cartilages.keys()
    cartilages = {
        one: _subtract(before.surface.cartilages[one], after.surface.cartilages[one]) for one in sorted(shared)
    }
    return Change(rows, KneeSurface(cartilages), notes)


def contrast_difference(first: Case, second: Case) -> float:
    """Return how unlike the scans of two masks are. Above 1, they have other contrasts; 0 where that is not known."""
    pairs = zip(first.contrast, second.contrast, OTHER_CONTRAST, strict=False)
    return max((abs(old - new) / limit for old, new, limit in pairs), default=0)


def _subtract_rows(old: MeasureRow, new: MeasureRow, detectable_mm: float | None, notes: Sequence[str]) -> MeasureRow:
    row = {name: old[name] for name in ("label", "name", "region")}
    row |= {change: new[name] - old[name] for name, change in CHANGES.items() if name in old and name in new}
    if "thickness_change_mm" in row:
        row |= {"thickness_from_mm": old["thickness_mm"], "thickness_to_mm": new["thickness_mm"]}
        row["smallest_detectable_mm"] = detectable_mm
        own = []
    else:
        own = [f"at one visit, {(new if 'thickness_mm' in old else old)['notes'] or 'there is no thickness'}"]
    if old.get("cut_off") or new.get("cut_off"):
        row.pop("volume_change_mm3", None)
        own.append("a field of view cuts it off, so the visits may show different parts of it")
    return row | {"notes": "; ".join([*notes, *own])}


def _subtract(old: CartilageSurface, new: CartilageSurface) -> CartilageSurface:
    nodes, in_old, in_new = np.intersect1d(old.nodes, new.nodes, return_indices=True)
    in_old, in_new = in_old[nodes >= 0], in_new[nodes >= 0]
    arrays = {name: value[in_old] for name, value in vars(old).items() if name != "label"}
    return replace(
        CartilageSurface(old.label, **arrays),
        thickness=new.total_thickness[in_new] - old.total_thickness[in_old],
        denuded=new.denuded[in_new] - old.denuded[in_old],
        relaxation_ms=new.relaxation_ms[in_new] - old.relaxation_ms[in_old],
    )


def _protocol_differences(before: Visit, after: Visit) -> list[str]:
    def differ(first: float, second: float) -> bool:
        return max(first, second) > OTHER_SPACING * min(first, second)

    first, second = before.slicing, after.slicing
    pixels = [float(visit.mask.grid.sliced().spacing[1:].max()) for visit in (before, after)]
    found = []
    if first.plane != second.plane:
        found.append(f"{first.plane} and {second.plane} slices")
    if differ(first.spacing_mm, second.spacing_mm):
        found.append(f"slices {first.spacing_mm:.2g} and {second.spacing_mm:.2g} mm apart")
    if differ(*pixels):
        found.append(f"pixels of {pixels[0]:.2g} and {pixels[1]:.2g} mm")
    if contrast_difference(before.case, after.case) > 1:
        found.append("another contrast between marrow, cartilage and fluid")
    if before.case.weights != after.case.weights and before.case.weights and after.case.weights:
        found.append("masks from other weights")
    return found
