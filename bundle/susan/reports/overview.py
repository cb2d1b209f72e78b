"""The picture by which a case is judged at a glance: close-ups of the joint, with thin outlines."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from susan.reports.scene import Scene, View, outline_colour

COLUMNS = 4
ROWS = 2
OWN_SLICES = COLUMNS * ROWS - 2  # the last two tiles are cuts in the other planes
TILE = (372, 320)  # width and height in pixels
GAP = 4
SIZE = (COLUMNS * (TILE[0] + GAP) - GAP, ROWS * (TILE[1] + GAP) - GAP)
# In a knee these cuts cross a condyle, the plateaus and the trochlea. Cuts through the middle would run along them.
CUT_AT = {"sagittal": 0.25, "coronal": 0.55, "axial": 0.75}
QUALITY = 85
FONT_PIXELS = 14


def draw_overview(scene: Scene) -> bytes:
    """Return a JPEG of slices from one end of the joint to the other, and of a cut in each of the other planes."""
    own, *others = scene.views
    cuts = [(own, index) for index in _choose_slices(scene)]
    cuts += [(view, _choose_cut(scene, view)) for view in others]
    sheet = Image.new("RGB", SIZE)
    for position, (view, index) in enumerate(cuts):
        row, column = divmod(position, COLUMNS)
        tile = draw_tile(scene, view, index, TILE)
        _caption(tile, view, index)
        sheet.paste(tile, (column * (TILE[0] + GAP), row * (TILE[1] + GAP)))
    buffer = io.BytesIO()
    sheet.save(buffer, "JPEG", quality=QUALITY, subsampling=0)
    return buffer.getvalue()


def draw_tile(scene: Scene, view: View, index: int, size: tuple[int, int]) -> Image.Image:
    """Return the close-up of one slice of a view, with the mask's outlines, at true proportions."""
    field = _field_of_view(scene, view, size)
    low, high = scene.window
    levels = np.interp(np.arange(256), (low, high), (0, 255)).astype(np.uint8)
    grey = Image.fromarray(levels[view.arrange(scene.grey)[index]])
    grey = grey.transform(size, Image.Transform.EXTENT, field, Image.Resampling.BILINEAR)
    labels = Image.fromarray(view.arrange(scene.labels)[index])
    labels = labels.transform(size, Image.Transform.EXTENT, field, Image.Resampling.NEAREST)
    picture = np.array(grey.convert("RGB"))
    outlines = _outlines(np.asarray(labels), scene.is_joint_label)
    palette = np.array([outline_colour(label) for label in range(int(outlines.max()) + 1)], np.uint8)
    is_outline = outlines > 0
    picture[is_outline] = palette[outlines[is_outline]]
    return Image.fromarray(picture)


def _choose_slices(scene: Scene) -> list[int]:
    """Return slices that are spread over the joint. The one with the first doubt replaces its nearest."""
    filled = np.flatnonzero(scene.joint.any((1, 2)))
    if not len(filled):
        filled = np.arange(len(scene.joint))
    count = min(OWN_SLICES, len(filled))
    chosen = filled[((np.arange(count) + 0.5) * len(filled) / count).astype(int)]
    if scene.spots:
        chosen[np.abs(chosen - scene.start[0]).argmin()] = scene.start[0]
    return chosen.tolist()


def _choose_cut(scene: Scene, view: View) -> int:
    """Return the cut of another plane that has its share of the joint before it."""
    areas = view.arrange(scene.joint).sum((1, 2))
    if not areas.any():
        return len(areas) // 2
    return int(np.searchsorted(areas.cumsum(), CUT_AT[view.plane] * areas.sum()))


def _field_of_view(scene: Scene, view: View, size: tuple[int, int]) -> tuple[float, ...]:
    """Return the left, top, right and bottom, in voxels of the view, of the least field that holds the close-up."""
    axes = [view.axes[2], view.axes[1]]
    spacing = scene.grid.spacing[axes]
    spans = np.array([(scene.close_up[axis].start, scene.close_up[axis].stop) for axis in axes])
    centre = spans.mean(1)
    centre = np.where([view.flips[2], view.flips[1]], np.take(scene.grid.shape, axes) - centre, centre)
    pixel_mm = (np.ptp(spans, axis=1) * spacing / size).max()
    half = np.multiply(size, pixel_mm / 2) / spacing
    return tuple(np.concatenate([centre - half, centre + half]).tolist())


def _outlines(labels: np.ndarray, is_joint_label: np.ndarray) -> np.ndarray:
    """Return the labels on the outermost pixels of each region, and 0 elsewhere.

    Where a bone meets cartilage, only the cartilage is outlined, so that the line stays one pixel thin.
    """
    around = np.pad(labels, 1, "edge")
    is_joint = is_joint_label[labels]
    is_edge = np.zeros(labels.shape, bool)
    for neighbour in (around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]):
        is_edge |= (labels != neighbour) & (is_joint | ~is_joint_label[neighbour])
    return labels * is_edge


def _caption(tile: Image.Image, view: View, index: int) -> None:
    """Write the slice's number on the tile, and the patient's sides at its left, right and top."""
    width, height = tile.size
    texts = [(f"{view.name} {index + 1}", (5, height - 4), "ld")]
    _, rows, columns = view.sides
    if columns:
        texts.append((columns[0], (5, height // 2), "lm"))
        texts.append((columns[1], (width - 5, height // 2), "rm"))
        texts.append((rows[0], (width // 2, 3), "ma"))
    font = ImageFont.load_default(FONT_PIXELS)
    pen = ImageDraw.Draw(tile)
    for text, place, anchor in texts:
        pen.text(place, text, "white", font, anchor, stroke_width=1, stroke_fill="black")
