"""Maps of values on flattened surfaces, with the borders of their regions and a colour scale."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from susan.reports.distributions import Axis

Colour = tuple[int, int, int]
VIRIDIS = ((68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37))
PLASMA = ((13, 8, 135), (126, 3, 168), (204, 71, 120), (248, 149, 64), (240, 249, 33))
PAPER = (255, 255, 255)
INK = (28, 28, 28)
DENUDED = (228, 26, 28)
NO_VALUE = (190, 190, 190)
LEVELS = 50  # of a scale's colours; few keep the file small
GREYS = 12  # for the edges of letters

CELL_MM = 0.8  # of the lattice on which values are smoothed
PIXELS_PER_CELL = 4
SMOOTHING_MM = 0.9  # just enough to fill the space between points
BORDER_SMOOTHING_MM = 2.0
LONGEST_SIDE_MM = 200.0  # a stray point must not make a picture of any size
FONT_PIXELS = 20
LINE = 30  # pixels, for a line of text
BAR = (360, 18)  # the width and height of the colour scale


@dataclass(frozen=True, eq=False)
class Panel:
    """One flattened surface. Each array has an entry for each of its points.

    Args:
        places: In millimetres down and across.
        values: NaN where there is none.
        denuded: The share of bare bone, which is drawn in a colour of its own.
        regions: An index into `region_names`, or -1.
        reach_mm: A point stands for the surface up to this far from it.
    """

    title: str
    places: np.ndarray
    values: np.ndarray
    denuded: np.ndarray
    regions: np.ndarray
    region_names: Sequence[str]
    reach_mm: float = 1.8


@dataclass(frozen=True)
class Scale:
    """The colours of a quantity.

    Args:
        title: The quantity, with its unit.
        usual: The least range that the scale spans, so that most pictures share one. It grows to hold every value.
        missing: What it means that a point has no value.
        is_centred: Whether it spans as much below zero as above.
    """

    title: str
    usual: tuple[float, ...]
    ramp: Sequence[Colour]
    missing: str
    is_centred: bool = False

    def colours(self, shares: np.ndarray) -> np.ndarray:
        """Return the colour of each share of the scale's length."""
        stops = np.linspace(0, 1, len(self.ramp))
        palette = np.stack([np.interp(np.linspace(0, 1, LEVELS), stops, part) for part in np.transpose(self.ramp)], 1)
        return palette.astype(np.uint8)[(np.nan_to_num(shares) * LEVELS).astype(int).clip(0, LEVELS - 1)]


def draw_maps(sheets: Sequence[tuple[Scale, Sequence[Panel]]]) -> bytes:
    """Return a PNG with one sheet below the other. A sheet has its first panel on the left, and the rest beside it."""
    picture = _join([_draw_sheet(scale, panels) for scale, panels in sheets], axis=0)
    ramps = [scale.colours((np.arange(LEVELS) + 0.5) / LEVELS) for scale, _ in sheets]
    greys = np.linspace(INK, PAPER, GREYS)
    palette = Image.new("P", (1, 1))
    palette.putpalette(np.vstack([DENUDED, NO_VALUE, greys, *ramps]).astype(np.uint8).tobytes())
    buffer = io.BytesIO()
    picture.quantize(palette=palette, dither=Image.Dither.NONE).save(buffer, "PNG")
    return buffer.getvalue()


class Raster:
    """A panel's points as pixels."""

    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        margin = panel.reach_mm + CELL_MM
        places = (panel.places - panel.places.min(0) + margin).clip(max=LONGEST_SIDE_MM)
        self._cells = tuple((places / CELL_MM).astype(int).T)
        self._shape = tuple(np.ceil((places.max(0) + margin) / CELL_MM).astype(int))
        self._spread_mm = max(SMOOTHING_MM, panel.reach_mm / 2)
        is_empty = np.ones(self._shape, bool)
        is_empty[self._cells] = False
        # Bare bone has points too, so a hole among them is only a gap in their spacing.
        is_near = ndimage.binary_fill_holes(ndimage.distance_transform_edt(is_empty, CELL_MM) <= panel.reach_mm)
        self.inside = _enlarge(ndimage.gaussian_filter(is_near.astype(float), 1.5, mode="constant")) > 0.65
        is_known = np.isfinite(panel.values)
        has_value = self._mean(is_known) > 0.5
        self.values = np.where(self.inside & has_value, self._mean(np.nan_to_num(panel.values), is_known), np.nan)
        self.is_denuded = self.inside & (self._mean(np.nan_to_num(panel.denuded)) > 0.5)

    def regions(self) -> np.ndarray:
        """Return each pixel's index into the panel's region names, or -1."""
        found = np.full(self.inside.shape, -1)
        strongest = np.zeros(self.inside.shape, np.float32)
        for index in np.unique(self.panel.regions[self.panel.regions >= 0]):
            strength = _enlarge(self._spread(self.panel.regions == index, BORDER_SMOOTHING_MM))
            found[strength > strongest] = index
            strongest = np.maximum(strongest, strength)
        return np.where(self.inside, found, -1)

    def _spread(self, amounts: np.ndarray, width_mm: float) -> np.ndarray:
        sums = np.zeros(self._shape)
        np.add.at(sums, self._cells, amounts)
        return ndimage.gaussian_filter(sums, width_mm / CELL_MM, mode="constant", truncate=6)

    def _mean(self, values: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
        """Return at each pixel the weighted mean of the values at the points around it."""
        total = self._spread(np.broadcast_to(weights, len(values)), self._spread_mm)
        return _enlarge(self._spread(values * weights, self._spread_mm) / total.clip(min=1e-12))


def _draw_sheet(scale: Scale, panels: Sequence[Panel]) -> Image.Image:
    rasters = [Raster(panel) for panel in panels]
    values = np.concatenate([scale.usual, *(one.values[np.isfinite(one.values)] for one in rasters)])
    values = np.concatenate([values, -values]) if scale.is_centred else values
    axis = Axis.covering(float(values.min()), float(values.max())) if len(values) else Axis.covering(0, 1)
    first, *others = (_draw_panel(raster, scale, axis) for raster in rasters)
    body = _join([first, _join(others, axis=0)], axis=1) if others else first
    keys = []
    if any(one.is_denuded.any() for one in rasters):
        keys.append((DENUDED, "denuded"))
    if any((one.inside & ~one.is_denuded & np.isnan(one.values)).any() for one in rasters):
        keys.append((NO_VALUE, scale.missing))
    return _join([_draw_scale(scale, axis, keys), body], axis=0)


def _draw_panel(raster: Raster, scale: Scale, axis: Axis) -> Image.Image:
    pixels = scale.colours(axis.share(raster.values))
    pixels[np.isnan(raster.values)] = NO_VALUE
    pixels[raster.is_denuded] = DENUDED
    pixels[~raster.inside] = PAPER
    regions = raster.regions()
    pixels[:-1][regions[1:] != regions[:-1]] = PAPER
    pixels[:, :-1][regions[:, 1:] != regions[:, :-1]] = PAPER
    height, width = regions.shape
    title_width = math.ceil(_font().getlength(raster.panel.title))
    picture = Image.new("RGB", (max(width, title_width) + LINE, height + LINE), PAPER)
    picture.paste(Image.fromarray(pixels), (0, LINE))
    pen = ImageDraw.Draw(picture)
    pen.text((max(width, title_width) / 2, LINE / 2), raster.panel.title, INK, _font(), "mm")
    coarse = regions[::PIXELS_PER_CELL, ::PIXELS_PER_CELL]
    for index in np.unique(coarse[coarse >= 0]):
        deepest = ndimage.maximum_position(ndimage.distance_transform_edt(coarse == index))
        row, column = np.multiply(deepest, PIXELS_PER_CELL).tolist()
        name = raster.panel.region_names[index]
        pen.text((column, row + LINE), name, PAPER, _font(0.8), "mm", stroke_width=1, stroke_fill=INK)
    return picture


def _draw_scale(scale: Scale, axis: Axis, keys: Sequence[tuple[Colour, str]]) -> Image.Image:
    """Return the title, the bar of colours with its ticks, and beside it the colours that mean something else."""
    width, height = BAR
    picture = Image.new("RGB", (2 * width + LINE, 3 * LINE), PAPER)
    bar = scale.colours(np.tile(np.linspace(0, 1, width), (height, 1)))
    picture.paste(Image.fromarray(bar), (LINE, LINE + 5))
    pen = ImageDraw.Draw(picture)
    pen.text((LINE, LINE), scale.title, INK, _font(), "ld")
    for tick in axis.ticks:
        across = LINE + axis.share(tick) * (width - 1)
        pen.line((across, LINE + 5 + height, across, 2 * LINE - 2), INK)
        pen.text((across, 2 * LINE), f"{tick:g}", INK, _font(0.9), "ma")
    left = width + 2 * LINE
    for position, (colour, meaning) in enumerate(keys):
        top = (position + 1) * LINE + 5
        pen.rectangle((left, top, left + height, top + height), colour)
        pen.text((left + LINE, top + height / 2), meaning, INK, _font(0.9), "lm")
    return picture


def _font(size: float = 1.0) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(round(size * FONT_PIXELS))


def _enlarge(cells: np.ndarray) -> np.ndarray:
    size = (cells.shape[1] * PIXELS_PER_CELL, cells.shape[0] * PIXELS_PER_CELL)
    return np.asarray(Image.fromarray(cells.astype(np.float32)).resize(size, Image.Resampling.BILINEAR))


def _join(pictures: Sequence[Image.Image], axis: int) -> Image.Image:
    """Return the pictures one below the other for axis 0, or side by side for axis 1."""
    widths, heights = np.transpose([picture.size for picture in pictures]).tolist()
    joined = Image.new("RGB", (sum(widths), max(heights)) if axis else (max(widths), sum(heights)), PAPER)
    offset = 0
    for picture in pictures:
        joined.paste(picture, (offset, 0) if axis else (0, offset))
        offset += picture.width if axis else picture.height
    return joined
