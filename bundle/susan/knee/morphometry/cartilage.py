"""The figures of one cartilage of a knee: of the whole, of its regions and of its subregions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from scipy.spatial import KDTree

from susan.io.geometry import Slicing
from susan.io.volume import Volume
from susan.knee.morphometry.faces import FINE_MM, are_thick
from susan.knee.morphometry.maps import SampledMap
from susan.knee.morphometry.plate import LEAST_COSINE, Plate, measure_plate
from susan.knee.morphometry.regions import CORE_MM, REGIONS, Places, Regions, bed_depths
from susan.knee.morphometry.subregions import SUBREGIONS, Subregions
from susan.knee.morphometry.surface import CartilageSurface, flatten, gather, gather_mean
from susan.knee.shape.template import BONES

ALL = "all"
MARGIN_MM = 8.0  # of bone around a cartilage and its usual bed
LEAST_SEEN = 0.6  # of a region's volume, that thickness times area must account for; sound masks give 0.75 to 1
MAX_OBLIQUE = 0.12  # of its usual bed; the rest alone would give a biased mean
THICK_MM = 2.0  # slices this far apart are as thick as the cartilage, so not even its volume holds where they graze it
MAX_ASTRAY = 0.1  # of a cartilage, away from the fitted knee's
MAX_UNSEEN_NODES = 4  # about 16 square millimetres of the usual bed
MeasureRow = dict[str, Any]


@dataclass(eq=False)
class Selection:
    """What belongs to one region: the bone's faces and nodes, the cartilage's voxels, and the samples of each map."""

    faces: np.ndarray
    nodes: np.ndarray
    voxels: np.ndarray
    samples: Sequence[np.ndarray]


class Cartilage:
    """One cartilage of a mask in slice order.

    Args:
        voxels: The indices of the label's voxels. There must be some.
        regions: None where no knee was fitted. `no_regions` then says why.
    """

    def __init__(
        self,
        mask: Volume,
        label: int,
        voxels: np.ndarray,
        slicing: Slicing,
        maps: Sequence[SampledMap],
        regions: Regions | None,
        no_regions: str = "",
    ) -> None:
        self.mask = mask
        self.label = label
        self.bone = BONES.index(label - 1)
        self.voxels = voxels
        self.slicing = slicing
        self.maps = maps
        self.regions = regions
        self.no_regions = no_regions
        points = apply_affine(mask.grid.affine, voxels)
        self.samples = [one.sample(label, label - 1) for one in maps]
        self._is_covered = [one.covers(points) for one in maps]
        self._at_edge = ((voxels == 0) | (voxels == np.array(mask.grid.shape) - 1)).any(1)
        if regions:
            self.of_voxels = regions.locate(self.bone, points)
            if (astray := np.mean(self.of_voxels.region < 0)) > MAX_ASTRAY:
                self.regions = None
                self.no_regions = f"{astray:.0%} of it lies away from the fitted knee's, as a second knee's would"
        self.plate = measure_plate(self._surroundings(), label - 1)
        self.denuded = self.plate.in_hole
        if self.regions:
            self.of_faces = self.regions.locate(self.bone, self.plate.points)
            self.of_nodes = self.regions.locate(self.bone, self.regions.nodes[self.bone])
            self.of_samples = [self.regions.locate(self.bone, own.points) for own in self.samples]
            self.denuded = _find_denuded(self.plate, self.of_faces.depth_mm)
            self._unseen = self.regions.unseen(self.bone)
            self._squareness = self.regions.squareness(self.bone, slicing)
            areas = self.plate.areas * (self.plate.covered | self.denuded)
            self._subregions = Subregions(self.regions.fit.model, self.bone, self.of_faces, areas)

    def region_rows(self) -> list[MeasureRow]:
        """Return the row of the whole, then one for each region."""
        whole = self._everything()
        names = REGIONS[self.bone]
        if not self.regions:
            row = self._measure(ALL, whole)
            row["notes"] = row["notes"] or "only holes count as denuded, since no knee was fitted"
            return [row, *({"region": name, "notes": self.no_regions} for name in names)]
        parts = self._divide(lambda places: places.region, len(names))
        rows = [self._measure(name, part) for name, part in zip(names, parts, strict=True)]
        # The rest of a cartilage is no measure of its whole.
        is_grazed = any(map(self._is_grazed, parts or [whole]))
        unresolved = next((row["region"] for row in rows if "total_mm2" not in row), "")
        return [self._measure(ALL, whole, is_grazed, unresolved), *rows]

    def subregion_rows(self) -> list[MeasureRow]:
        names = SUBREGIONS[self.bone]
        if not self.regions:
            return [{"region": name, "notes": self.no_regions} for name in names]
        parts = self._divide(self._subregions.of, len(names))
        return [self._measure(name, part) for name, part in zip(names, parts, strict=True)]

    def voxel_subregions(self) -> np.ndarray:
        """Return each voxel's index into the bone's `SUBREGIONS`, or -1."""
        return self._subregions.of(self.of_voxels) if self.regions else np.full(len(self.voxels), -1)

    def surface(self) -> CartilageSurface | None:
        """Return what was measured, node by node. There is nothing where the pixels are too coarse."""
        plate = self.plate
        subchondral = plate.covered | self.denuded
        if subchondral.sum() < 3 or self.mask.grid.spacing[1:].max() > FINE_MM:
            return None
        if not self.regions:
            return self._unfitted_surface(subchondral)
        model = self.regions.fit.model
        areas = plate.areas.clip(min=0)

        def mean(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
            return gather_mean(model, self.bone, self.of_faces.node, values, areas * chosen)

        nodes = np.flatnonzero(mean(subchondral, np.ones(len(areas))) > 0.5)
        thickness = mean(plate.thickness, np.isfinite(plate.thickness))
        if self.slicing.spacing_mm > FINE_MM:
            thickness[self._squareness < LEAST_COSINE] = np.nan
        values = dict.fromkeys((True, False), np.full(len(thickness), np.nan))
        for one, samples, places in zip(self.maps, self.samples, self.of_samples, strict=True):
            weights = (samples.is_sound & ~samples.is_border).astype(float)
            own = gather_mean(model, self.bone, places.node, samples.values * weights, weights)
            values[one.quantity == "map"] = np.where(gather(model, self.bone, places.node, weights) > 0.3, own, np.nan)
        subregion = self._subregions.of(self.of_nodes)
        return CartilageSurface(
            self.label,
            nodes,
            self.regions.nodes[self.bone][nodes],
            flatten(self.bone, model.bones[self.bone].nodes[nodes]) * self.regions.fit.knee.size,
            thickness[nodes],
            mean(self.denuded, subchondral)[nodes],
            self._squareness[nodes],
            subregion[nodes],
            values[False][nodes],
            values[True][nodes],
        )

    def _divide(self, index_of: Callable[[Places], np.ndarray], count: int) -> list[Selection]:
        """Return what belongs to each of `count` regions."""
        faces, nodes, voxels, *samples = map(index_of, (self.of_faces, self.of_nodes, self.of_voxels, *self.of_samples))
        return [
            Selection(faces == index, nodes == index, voxels == index, [own == index for own in samples])
            for index in range(count)
        ]

    def _everything(self) -> Selection:
        samples = [np.ones(len(own.values), bool) for own in self.samples]
        nodes = np.ones(len(self.regions.nodes[self.bone]) if self.regions else 0, bool)
        return Selection(np.ones(len(self.denuded), bool), nodes, np.ones(len(self.voxels), bool), samples)

    def _is_grazed(self, selection: Selection) -> bool:
        """Say whether thick slices run along too much of a region."""
        if self.slicing.spacing_mm <= FINE_MM:
            return False
        if not self.regions:
            return self.slicing.plane == ("coronal" if self.bone == 2 else "axial")
        on_bed = selection.nodes & (bed_depths(self.regions.fit.model, self.bone) > 0)
        return bool(on_bed.any() and np.mean(self._squareness[on_bed] < LEAST_COSINE) > MAX_OBLIQUE)

    def _measure(
        self, name: str, selection: Selection, is_grazed: bool | None = None, unresolved: str = ""
    ) -> MeasureRow:
        is_grazed = self._is_grazed(selection) if is_grazed is None else is_grazed
        is_cut = self._at_edge[selection.voxels].any()
        is_cut |= bool(self.regions) and np.count_nonzero(self._unseen & selection.nodes) > MAX_UNSEEN_NODES
        row: MeasureRow = {"region": name, "cut_off": bool(is_cut)}
        if is_grazed and self.slicing.spacing_mm >= THICK_MM:
            return row | {"notes": f"no figures: {self._too_oblique()}"}
        volume = float(np.count_nonzero(selection.voxels) * self.mask.grid.spacing.prod())
        figures: dict[str, float]
        if is_grazed:
            figures, note = {}, f"no thickness or area: {self._too_oblique()}"
        elif unresolved:
            figures, note = {}, f"no thickness or area, as its {unresolved} region has none"
        else:
            figures, note = self._measure_plate(selection.faces, volume)
        row |= {"volume_mm3": volume, **figures}
        notes = [note]
        for one, samples, chosen, is_covered in zip(
            self.maps, self.samples, selection.samples, self._is_covered, strict=True
        ):
            statistics, note = one.summarise(samples, chosen, is_covered[selection.voxels])
            row |= statistics
            notes.append(note)
        return row | {"notes": "; ".join(filter(None, notes))}

    def _measure_plate(self, faces: np.ndarray, volume: float) -> tuple[dict[str, float], str]:
        """Return the thickness and the areas of some faces, and why any are missing."""
        plate = self.plate
        spacing = self.mask.grid.spacing
        if spacing[1:].max() > FINE_MM:
            return {}, f"pixels of {spacing[1:].max():.2g} mm are too coarse for thickness and area"
        known = faces & plate.covered & np.isfinite(plate.thickness)
        seen = float(plate.thickness[known] @ plate.areas[known])
        if seen < LEAST_SEEN * volume:
            oblique = f", or {self._too_oblique()}" if are_thick(spacing) and seen > 0 else ""
            return {}, f"no thickness or area: it does not lie on its bone{oblique}"
        covered = max(0.0, float(plate.areas[faces & plate.covered].sum()))
        bare = max(0.0, float(plate.areas[faces & self.denuded].sum()))
        figures = {"covered_mm2": covered, "denuded_mm2": bare, "total_mm2": covered + bare}
        if not seen:
            return figures | ({"thickness_total_mm": 0.0} if bare else {}), "no cartilage is left here"
        thickness = seen / float(plate.areas[known].sum())
        return figures | {"thickness_mm": thickness, "thickness_total_mm": thickness * covered / (covered + bare)}, ""

    def _surroundings(self) -> Volume:
        """Return the part of the mask that holds the cartilage, and the bone that it may have lost."""
        grid = self.mask.grid
        both = np.vstack([self.voxels, self.regions.bed(self.bone)]) if self.regions else self.voxels
        margin = np.ceil(MARGIN_MM / grid.spacing).astype(int)
        first = (both.min(0) - margin).clip(min=0)
        last = np.minimum(both.max(0) + margin + 1, grid.shape)
        return Volume(np.ascontiguousarray(self.mask.array[*map(slice, first, last)]), grid.box(first, last - first))

    def _unfitted_surface(self, subchondral: np.ndarray) -> CartilageSurface:
        """Without nodes, the bone's own faces are the points, and the map is the plane that fits them best."""
        points = self.plate.points[subchondral]
        places = points @ np.linalg.eigh(np.cov(points.T))[1][:, 1:]
        none = np.full(len(points), -1)
        unknown = np.full(len(points), np.nan)
        thickness = self.plate.thickness[subchondral]
        denuded = self.denuded[subchondral].astype(float)
        return CartilageSurface(self.label, none, points, places, thickness, denuded, unknown, none, unknown, unknown)

    def _too_oblique(self) -> str:
        return f"the {self.slicing.spacing_mm:.2g} mm {self.slicing.plane} slices run along it"


def _find_denuded(plate: Plate, depth_mm: np.ndarray) -> np.ndarray:
    """Mark holes, bare bone in the core of the usual bed, and what goes on from there towards the rim."""
    bare = ~plate.covered & (depth_mm > 0)
    seeds = bare & (depth_mm > CORE_MM)
    rim = np.flatnonzero(bare & (depth_mm > CORE_MM / 2))
    denuded = bare & plate.in_hole
    denuded[rim] |= KDTree(plate.points[seeds]).query(plate.points[rim], distance_upper_bound=CORE_MM / 2)[0] < np.inf
    return denuded
