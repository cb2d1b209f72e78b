"""The picture of a knee's cartilage, laid flat: its thickness, and any T2 or given map."""

from collections.abc import Sequence

import numpy as np

from susan.knee.morphometry.measures import MeasureRow
from susan.knee.morphometry.subregions import SUBREGIONS
from susan.knee.morphometry.surface import CartilageSurface, KneeSurface
from susan.knee.shape.template import BONES
from susan.reports.flat_maps import PLASMA, VIRIDIS, Panel, Scale, draw_maps
from susan.reports.picture_store import data_uri

TITLES = ("Femur, unrolled", "Tibia", "Patella")
THICKNESS = Scale("Thickness, mm", (0, 5), VIRIDIS, "not resolved by the slices")
USUAL_RELAXATION_MS = (10, 80)
UNFITTED_REACH_MM = 2.6  # the points are then the mask's own, and lie in its slices


def thickness_maps(knee: KneeSurface, rows: Sequence[MeasureRow] = ()) -> str:
    """Return the picture as a data URI, or "" where there is no cartilage.

    Args:
        knee: What was measured at each point.
        rows: The knee's measurements, which tell T2 from T2* and give a map's unit.
    """
    surfaces = [own for own in knee.cartilages.values() if len(own.nodes)]
    if not surfaces:
        return ""
    sheets = [(THICKNESS, [panel_of(own, own.thickness) for own in surfaces])]
    if any(np.isfinite(own.relaxation_ms).any() for own in surfaces):
        name = "T2*" if any("t2star_coverage" in row for row in rows) else "T2"
        scale = Scale(f"{name}, ms", USUAL_RELAXATION_MS, PLASMA, "too thin, or no sound fit")
        sheets.append((scale, [panel_of(own, own.relaxation_ms) for own in surfaces]))
    if any(np.isfinite(own.map_values).any() for own in surfaces):
        unit = next((row["map_unit"] for row in rows if row.get("map_unit")), "in its own unit")
        scale = Scale(f"The given map, {unit}", (), PLASMA, "no value")
        sheets.append((scale, [panel_of(own, own.map_values) for own in surfaces]))
    return data_uri(draw_maps(sheets), "png")


def panel_of(surface: CartilageSurface, values: np.ndarray) -> Panel:
    """Return the panel that shows a value for each point of a cartilage, with its subregions."""
    bone = BONES.index(surface.label - 1)
    if (surface.nodes < 0).any():
        title = f"{TITLES[bone].partition(',')[0]}, not oriented"
        return Panel(title, surface.places, values, surface.denuded, surface.subregion, (), UNFITTED_REACH_MM)
    return Panel(TITLES[bone], surface.places, values, surface.denuded, surface.subregion, SUBREGIONS[bone])
