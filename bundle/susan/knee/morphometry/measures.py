"""The measurements of one mask: a row for each label, and for each region and subregion of a knee's cartilage."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from susan.io.geometry import MIN_SLICES, Slicing, box_around
from susan.io.labels import are_knee
from susan.io.volume import Volume
from susan.knee.morphometry.cartilage import ALL, Cartilage, MeasureRow
from susan.knee.morphometry.maps import SampledMap
from susan.knee.morphometry.regions import REGIONS, NoRegions, Regions
from susan.knee.morphometry.subregions import SUBREGIONS
from susan.knee.morphometry.surface import KneeSurface
from susan.knee.shape.fit import Fit
from susan.knee.shape.model import ShapeModel
from susan.knee.shape.template import BONES, NAMES

__all__ = ["ALL", "MeasureRow", "Measurement", "Morphometry"]

CUT_MM = 750.0  # area of a mask's outermost layer over its depth; the round sides of real knees give up to 670
FIRST_VALUES = (1, 1 + len(SUBREGIONS[0]), 0)  # in a map of subregions, those of each bone start here


@dataclass(eq=False)
class Measurement:
    """What one mask gives. `subregion_map` covers the box of its knee, with values from 1 as in `SUBREGIONS`."""

    rows: list[MeasureRow] = field(default_factory=list)
    subregions: list[MeasureRow] = field(default_factory=list)
    surface: KneeSurface = field(default_factory=lambda: KneeSurface({}))
    subregion_map: Volume | None = None


class Morphometry:
    """Measures one mask.

    Args:
        names: Those of labels 1 to N. A knee's cartilage gets thickness, area and regions, and all else its volume.
        side: As DICOM or a case list states it.
        slicing: That of the scan, where its image showed another than the mask's grid has.
        fit: One to the mask's bones, where there is one already.
    """

    def __init__(
        self,
        mask: Volume,
        names: Sequence[str],
        model: ShapeModel,
        side: str = "",
        slicing: Slicing | None = None,
        fit: Fit | None = None,
    ) -> None:
        self.names = names
        self.side = side
        self.is_knee = are_knee(names)
        self.mask = _without_margins(mask.sliced()) if self.is_knee else mask.sliced()
        self.slicing = slicing or Slicing.of(self.mask.grid)
        self.boxes = ndimage.find_objects(self.mask.array, max(len(names), int(self.mask.array.max())))
        self.regions = None
        self.no_regions = ""
        if self.is_knee:
            try:
                self.regions = Regions(model, self.mask, side, fit)
            except NoRegions as reason:
                self.no_regions = f"medial cannot be told from lateral: {reason}"

    def measure(self, maps: Sequence[SampledMap] = ()) -> Measurement:
        """Return all figures, with those of the `maps`."""
        result = Measurement()
        surfaces = {}
        subregion_map = np.zeros_like(self.mask.array)
        for label, box in enumerate(self.boxes, 1):
            name = self.names[label - 1] if label <= len(self.names) else f"label {label}"
            rows: list[MeasureRow] = []
            subregions: list[MeasureRow] = []
            if not (self.is_knee and label - 1 in BONES and name == NAMES[label - 1]):
                rows = [self._measure_whole(label, maps)] if box or name != f"label {label}" else []
            elif box:
                voxels = self._voxels(label)
                cartilage = Cartilage(self.mask, label, voxels, self.slicing, maps, self.regions, self.no_regions)
                rows = cartilage.region_rows()
                subregions = cartilage.subregion_rows()
                index = cartilage.voxel_subregions()
                subregion_map[*voxels.T] = np.where(index < 0, 0, FIRST_VALUES[cartilage.bone] + index)
                if surface := cartilage.surface():
                    surfaces[label] = surface
            else:
                bone = BONES.index(label - 1)
                rows = [self._measure_whole(label, ()) | {"notes": "the mask has none"}]
                rows += [{"region": region} for region in REGIONS[bone]]
                subregions = [{"region": region, "notes": "the mask has none"} for region in SUBREGIONS[bone]]
            result.rows += [self._describe(row, label, name) for row in rows]
            result.subregions += [self._describe(row, label, name) for row in subregions]
        result.surface = KneeSurface(surfaces)
        if self.regions:
            result.subregion_map = Volume(subregion_map, self.mask.grid, is_cropped=True)
        return result

    def _describe(self, row: MeasureRow, label: int, name: str) -> MeasureRow:
        """Add what all rows of a mask share."""
        side = self.regions.side if self.regions else self.side
        evidence = self.regions.evidence if self.regions else "header"
        conflict = f"the header says {self.side}, but the bones are a {side} knee's" * (self.side not in ("", side))
        return row | {
            "label": label,
            "name": name,
            "side": side,
            "side_from": side and evidence,
            "slice_mm": round(self.slicing.spacing_mm, 2),
            "notes": "; ".join(filter(None, [row.get("notes"), conflict])),
        }

    def _measure_whole(self, label: int, maps: Sequence[SampledMap]) -> MeasureRow:
        box = self.boxes[label - 1] or (slice(1, 1),) * 3
        count = np.count_nonzero(self.mask.array[box] == label)
        is_cut = any(own.start == 0 or own.stop == size for own, size in zip(box, self.mask.grid.shape, strict=True))
        is_shaft = bool(self.regions) and label in BONES[:2]  # blank margins can hide where the shafts end
        row: MeasureRow = {"region": ALL, "volume_mm3": float(count * self.mask.grid.spacing.prod())}
        row["cut_off"] = is_cut or is_shaft
        notes = []
        # The T2 of marrow is that of its fat, and a map that was given is often empty there on purpose.
        is_bone = self.is_knee and label in BONES
        for one in (one for one in maps if count and not (is_bone and one.quantity != "map")):
            samples = one.sample(label)
            points = apply_affine(self.mask.grid.affine, self._voxels(label)[:: 1 + count // 20_000])
            figures, note = one.summarise(samples, np.ones(len(samples.values), bool), one.covers(points))
            row |= figures
            notes.append("" if is_bone else note)
        return row | {"notes": "; ".join(filter(None, notes))}

    def _voxels(self, label: int) -> np.ndarray:
        box = self.boxes[label - 1]
        return np.argwhere(self.mask.array[box] == label) + np.array([side.start for side in box])


def _without_margins(mask: Volume) -> Volume:
    """Where a knee ends in a large flat face, the field of view ended, whatever padding follows."""
    first = np.zeros(3, int)
    last = np.array(mask.grid.shape)
    spacing = mask.grid.spacing
    filled = mask.array > 0
    for axis, box in enumerate(box_around(filled)):
        least = CUT_MM * spacing[axis] ** 2 / spacing.prod()
        starts, stops = (np.count_nonzero(filled.take(end, axis)) > least for end in (box.start, box.stop - 1))
        if box.stop - box.start >= MIN_SLICES:
            first[axis] = box.start if starts else 0
            last[axis] = box.stop if stops else last[axis]
    return mask.part([*map(slice, first, last)])
