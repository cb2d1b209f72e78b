"""The measurements of one mask: a row for each label, and for each region of a knee's cartilage."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial import KDTree

from susan.io.geometry import MIN_SLICES, box_around
from susan.io.labels import are_knee
from susan.io.volume import Volume
from susan.knee.morphometry.faces import FINE_MM, are_thick
from susan.knee.morphometry.plate import LEAST_COSINE, Plate, measure_plate
from susan.knee.morphometry.regions import CORE_MM, REGIONS, NoRegions, Regions
from susan.knee.shape.model import ShapeModel
from susan.knee.shape.template import BONES, NAMES

ALL = "all"
MARGIN_MM = 8.0  # of bone around a cartilage and its usual bed
LEAST_SEEN = 0.6  # of a region's volume, that thickness times area must account for; sound masks give 0.75 to 1
MAX_OBLIQUE = 0.12  # of its usual bed; the rest alone would give a biased mean
MAX_ASTRAY = 0.1  # of a cartilage, away from the fitted knee's
MAX_UNSEEN_NODES = 4  # about 16 square millimetres of the usual bed
CUT_MM = 750.0  # area of a mask's outermost layer over its depth; the round sides of real knees give up to 670
Row = dict[str, Any]


@dataclass(eq=False)
class Surface:
    """What a thickness map shows. `places` are millimetres down and across it."""

    label: int
    places: np.ndarray
    thickness: np.ndarray  # 0 where denuded, NaN where the slices do not resolve it


@dataclass(eq=False)
class Measurement:
    rows: list[Row] = field(default_factory=list)
    surfaces: list[Surface] = field(default_factory=list)
    is_oriented: bool = False  # whether the maps have medial on the left


class Morphometry:
    """`names` are those of labels 1 to N. `values`, such as a T2 map, lie on any grid in the mask's world space."""

    def __init__(
        self, mask: Volume, names: Sequence[str], model: ShapeModel, side: str = "", values: Volume | None = None
    ) -> None:
        self.names = names
        self.side = side
        self.is_knee = are_knee(names)
        self.mask = _without_margins(mask.sliced()) if self.is_knee else mask.sliced()
        self.boxes = ndimage.find_objects(self.mask.array, max(len(names), int(self.mask.array.max())))
        self.regions = None
        self.no_regions = ""
        if self.is_knee:
            try:
                self.regions = Regions(model, self.mask, side)
            except NoRegions as reason:
                self.no_regions = f"medial cannot be told from lateral: {reason}"
        self.samples = _samples(self.mask, values) if values else None
        self.result = Measurement(is_oriented=bool(self.regions))

    def measure(self) -> Measurement:
        for label, box in enumerate(self.boxes, 1):
            name = self.names[label - 1] if label <= len(self.names) else f"label {label}"
            if self.is_knee and label - 1 in BONES and name == NAMES[label - 1]:
                rows = self._cartilage(label)
            else:
                rows = [self._whole(label)] if box or label <= len(self.names) else []
            self.result.rows += [row | {"label": label, "name": name} for row in rows]
        side, evidence = (self.regions.side, self.regions.evidence) if self.regions else (self.side, "header")
        conflict = [f"the header says {self.side}, but the bones are a {side} knee's"] * (self.side not in ("", side))
        for row in self.result.rows:
            row |= {
                "side": side,
                "side_from": side and evidence,
                "slice_mm": round(float(self.mask.grid.spacing[0]), 2),
            }
            row["notes"] = "; ".join(filter(None, [row.get("notes"), *conflict]))
        return self.result

    def _whole(self, label: int) -> Row:
        box = self.boxes[label - 1] or (slice(1, 1),) * 3
        row: Row = {"region": ALL, "volume_mm3": self._volume(np.count_nonzero(self.mask.array[box] == label))}
        row["cut_off"] = any(one.start == 0 or one.stop == n for one, n in zip(box, self.mask.grid.shape, strict=True))
        row["cut_off"] |= bool(self.regions) and label in BONES[:2]  # blank margins can hide where the shafts end
        return row | (_statistics(self.samples[2][self.samples[0] == label]) if self.samples else {})

    def _cartilage(self, label: int) -> list[Row]:
        bone = BONES.index(label - 1)
        whole = self._whole(label)
        box = self.boxes[label - 1]
        names = REGIONS[bone]
        if not box:
            return [whole | {"notes": "the mask has none"}, *({"region": name} for name in names)]
        voxels = np.argwhere(self.mask.array[box] == label) + np.array([one.start for one in box])
        regions = self.regions
        no_regions = self.no_regions
        if regions:
            of_voxels = regions.locate(bone, apply_affine(self.mask.grid.affine, voxels)).region
            if (astray := np.mean(of_voxels < 0)) > MAX_ASTRAY:
                regions = None
                no_regions = f"{astray:.0%} of it lies away from the fitted knee's, as a second knee's would"
        plate = measure_plate(self._around(voxels, regions.bed(bone) if regions else voxels), label - 1)
        if not regions:
            self._draw(label, plate, plate.in_hole, None)
            whole |= self._surface(plate, plate.covered, plate.in_hole, whole["volume_mm3"])
            whole["notes"] = whole.get("notes") or "only holes count as denuded, since no knee was fitted"
            return [whole, *({"region": name, "notes": no_regions} for name in names)]

        places = regions.locate(bone, plate.points)
        unseen = regions.unseen(bone)
        denuded = _denuded(plate, places.depth_mm)
        self._draw(label, plate, denuded, regions)
        whole["cut_off"] |= len(unseen) > MAX_UNSEEN_NODES
        rows = []
        at_edge = ((voxels == 0) | (voxels == np.array(self.mask.grid.shape) - 1)).any(1)
        if self.samples:
            own = self.samples[0] == label
            values = self.samples[2][own]
            of_values = regions.locate(bone, self.samples[1][own]).region
        for index, name in enumerate(names):
            within = places.region == index
            volume = self._volume(np.count_nonzero(of_voxels == index))
            is_cut = at_edge[of_voxels == index].any() or np.count_nonzero(unseen == index) > MAX_UNSEEN_NODES
            row = {"region": name, "volume_mm3": volume, "cut_off": bool(is_cut)}
            if are_thick(self.mask.grid.spacing) and regions.facing_slices(bone, index, LEAST_COSINE) > MAX_OBLIQUE:
                row["notes"] = f"no thickness or area: {self._too_oblique()}"
            else:
                row |= self._surface(plate, plate.covered & within, denuded & within, volume)
            rows.append(row | (_statistics(values[of_values == index]) if self.samples else {}))
        if unresolved := [row["region"] for row in rows if "total_mm2" not in row]:
            return [whole | {"notes": f"no thickness or area, as its {unresolved[0]} region has none"}, *rows]
        return [whole | self._surface(plate, plate.covered, denuded, whole["volume_mm3"]), *rows]

    def _surface(self, plate: Plate, covered: np.ndarray, denuded: np.ndarray, volume: float) -> Row:
        spacing = self.mask.grid.spacing
        known = covered & np.isfinite(plate.thickness)
        if spacing[1:].max() > FINE_MM:
            return {"notes": f"pixels of {spacing[1:].max():.2g} mm are too coarse for thickness and area"}
        seen = float(plate.thickness[known] @ plate.areas[known])
        if seen < LEAST_SEEN * volume:
            oblique = f", or {self._too_oblique()}" * (are_thick(spacing) and seen > 0)
            return {"notes": f"no thickness or area: it does not lie on its bone{oblique}"}
        area, bare = (max(0.0, float(plate.areas[part].sum())) for part in (covered, denuded))
        row = {"covered_mm2": area, "denuded_mm2": bare, "total_mm2": area + bare}
        if not seen:
            return row | {"notes": "no cartilage is left here"} | ({"thickness_total_mm": 0.0} if bare else {})
        thickness = seen / float(plate.areas[known].sum())
        return row | {"thickness_mm": thickness, "thickness_total_mm": thickness * area / (area + bare)}

    def _around(self, voxels: np.ndarray, bed: np.ndarray) -> Volume:
        """The part of the mask that holds a cartilage and the bone that it may have lost."""
        grid = self.mask.grid
        both = np.vstack([voxels, bed])
        margin = np.ceil(MARGIN_MM / grid.spacing).astype(int)
        first = (both.min(0) - margin).clip(min=0)
        last = np.minimum(both.max(0) + margin + 1, grid.shape)
        return Volume(np.ascontiguousarray(self.mask.array[*map(slice, first, last)]), grid.box(first, last - first))

    def _draw(self, label: int, plate: Plate, denuded: np.ndarray, regions: Regions | None) -> None:
        shown = plate.covered | denuded
        if shown.sum() < 3 or self.mask.grid.spacing[1:].max() > FINE_MM:
            return
        points = plate.points[shown]
        if regions:
            places = regions.flattened(BONES.index(label - 1), points)
        else:
            places = points @ np.linalg.eigh(np.cov(points.T))[1][:, 1:]
        self.result.surfaces.append(Surface(label, places, np.where(denuded, 0, plate.thickness)[shown]))

    def _too_oblique(self) -> str:
        return f"the {self.mask.grid.spacing[0]:.2g} mm {self.mask.grid.plane} slices cut it too obliquely"

    def _volume(self, voxels: int | np.integer) -> float:
        return float(voxels * self.mask.grid.spacing.prod())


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


def _denuded(plate: Plate, depth_mm: np.ndarray) -> np.ndarray:
    """Holes, bare bone in the core of the usual bed, and what goes on from there towards the rim."""
    bare = ~plate.covered & (depth_mm > 0)
    seeds = bare & (depth_mm > CORE_MM)
    rim = np.flatnonzero(bare & (depth_mm > CORE_MM / 2))
    denuded = bare & plate.in_hole
    denuded[rim] |= KDTree(plate.points[seeds]).query(plate.points[rim], distance_upper_bound=CORE_MM / 2)[0] < np.inf
    return denuded


def _samples(mask: Volume, values: Volume) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The label, place and value of each of the map's own voxels in the mask. Fitting leaves 0 where it fails."""
    to_mask = np.linalg.inv(mask.grid.affine) @ values.grid.affine
    labels = ndimage.affine_transform(
        mask.array, to_mask, output_shape=values.grid.shape, order=0, mode="grid-constant"
    )
    voxels = np.nonzero((labels > 0) & np.isfinite(values.array) & (values.array != 0))
    return labels[voxels], apply_affine(values.grid.affine, np.stack(voxels, 1)), values.array[voxels].astype(float)


def _statistics(values: np.ndarray) -> Row:
    if not len(values):
        return {"map_voxels": 0}
    figures = {"map_mean": values.mean(), "map_sd": values.std(), "map_median": np.median(values)}
    return {"map_voxels": len(values)} | {name: float(value) for name, value in figures.items()}
