import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from susan.reports.distributions import Axis, summarise
from susan.reports.flat_maps import CELL_MM, DENUDED, PIXELS_PER_CELL, VIRIDIS, Panel, Raster, Scale, draw_maps

PLACES = 2.0 * np.indices((20, 30)).reshape(2, -1).T
DOWN, ACROSS = PLACES.T
IS_RIGHT = ACROSS > 29


def plate(values):
    return Panel("Plate", PLACES, values, np.hypot(DOWN - 10, ACROSS - 10) < 5, IS_RIGHT.astype(int), ("a", "b"))


def test_values_holes_and_borders_lie_where_their_points_do():
    raster = Raster(plate(np.where(DOWN > 31, np.nan, 1.0 + IS_RIGHT)))
    middle = np.argwhere(raster.inside).mean(0)

    def pixel(down, across):
        return tuple(
            np.rint(middle + (np.array([down, across]) - PLACES.mean(0)) * PIXELS_PER_CELL / CELL_MM).astype(int)
        )

    assert [raster.values[pixel(20, across)] for across in (20, 40)] == pytest.approx([1, 2])
    assert np.isnan(raster.values[pixel(35, 20)]) and raster.inside[pixel(35, 20)]
    assert raster.is_denuded[pixel(10, 10)] and not raster.is_denuded[pixel(10, 17)]
    assert [raster.regions()[pixel(20, across)] for across in (28, 30)] == [0, 1]


def test_a_scale_grows_so_that_high_values_stay_apart():
    def commonest_colours(values):
        picture = Image.open(io.BytesIO(draw_maps([(Scale("Thickness", (0, 5), VIRIDIS, ""), [plate(values)])])))
        return [colour for count, colour in picture.convert("RGB").getcolors() if count > 1500]

    colours = commonest_colours(np.where(IS_RIGHT, 6.0, 8.0))
    assert DENUDED in colours and len(colours) == 4  # with the paper


@given(st.floats(-1e4, 1e4).map(lambda low: round(low, 3)), st.integers(0, 10**7))
def test_an_axis_holds_its_values_with_few_ticks(low, thousandths):
    high = low + thousandths / 1000
    axis = Axis.covering(low, high)
    assert -1e-6 <= axis.share(low) <= axis.share(high) <= 1 + 1e-6 and 2 <= len(axis.ticks) <= 11


def test_outliers_lie_beyond_tukeys_fences_and_need_a_cohort():
    spread = summarise("", dict(zip("abcdefg", (-9.0, 2, 3, 4, 5, 6, 30), strict=True)))
    assert spread.quartiles == (2.5, 4, 5.5) and spread.whiskers == (2, 6)
    assert [point.case for point in spread.outliers] == ["g", "a"]
    assert not summarise("", {"a": 1, "b": 1, "c": 1, "d": 99}).outliers
    assert len(summarise("", {str(number): number for number in range(2000)} | {"far": 9999}).dots) == 1


def test_no_change_keeps_its_colour_when_a_scale_of_change_grows():
    scale = Scale("Change", (-1, 1), ((200, 0, 0), (0, 200, 0), (0, 0, 200)), "", is_centred=True)
    picture = Image.open(io.BytesIO(draw_maps([(scale, [plate(np.where(ACROSS > 50, -3.0, 0.0))])]))).convert("RGB")
    _, (_, commonest), *_ = sorted(picture.getcolors(), reverse=True)  # the paper comes first
    assert commonest == pytest.approx((0, 200, 0), abs=10)
