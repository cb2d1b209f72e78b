"""Maps of cartilage thickness, as data URIs."""

import io

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from susan.knee.morphometry.surface import CartilageSurface, KneeSurface
from susan.reports.picture_store import data_uri

PIXEL_MM = 0.5
MAX_MM = 4.0
MAX_SIDE_MM = 200.0
RAMP = ((68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37))  # viridis, from 0 to MAX_MM
DENUDED, UNRESOLVED, PAPER = (228, 26, 28), (190, 190, 190), (255, 255, 255)
LEVELS = 40


def thickness_maps(knee: KneeSurface) -> str:
    """Side by side, and all to one scale."""
    surfaces = [own for own in knee.cartilages.values() if len(own.nodes)]
    if not surfaces:
        return ""
    panels = [_panel(surface) for surface in surfaces]
    height = max(map(len, panels))
    picture = Image.fromarray(np.hstack([np.pad(one, ((0, height - len(one)), (0, 20))) for one in panels]))
    ramp = [np.interp(np.linspace(0, 1, LEVELS), np.linspace(0, 1, len(RAMP)), part) for part in np.transpose(RAMP)]
    picture.putpalette(np.vstack([PAPER, UNRESOLVED, DENUDED, np.transpose(ramp)]).astype(np.uint8).tobytes())
    buffer = io.BytesIO()
    picture.save(buffer, "PNG")
    return data_uri(buffer.getvalue(), "png")


def _panel(surface: CartilageSurface) -> np.ndarray:
    """Each pixel shows its nearest face."""
    places = surface.places - surface.places.min(0) + 2
    shape = np.ceil((places.max(0) + 2).clip(max=MAX_SIDE_MM) / PIXEL_MM).astype(int)
    pixels = np.indices(shape).reshape(2, -1).T * PIXEL_MM
    _, nearest = KDTree(places, balanced_tree=False).query(pixels, distance_upper_bound=2.0)
    levels = 3 + (np.nan_to_num(surface.thickness) * LEVELS / MAX_MM).clip(max=LEVELS - 1).astype(int)
    codes = np.select([surface.denuded > 0.5, np.isnan(surface.thickness)], [2, 1], levels)
    return np.append(codes, 0)[nearest].reshape(shape).astype(np.uint8)
