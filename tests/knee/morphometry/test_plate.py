import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat

from susan.io.geometry import Grid
from susan.io.volume import Volume
from susan.knee.morphometry.plate import measure_plate

TOLERANCE_MM = 0.15
SPACINGS = [(0.7, 0.365, 0.365), (3.0, 0.357, 0.357)]


def phantom(kind, thickness, spacing, turn=(0, 0, 0), radius=20.0, hole=0.0):
    """Bone (1) under cartilage (2) that faces along z before the turn, and the area that it covers with no hole."""
    shape = np.rint(np.array([54, 54, 54]) / spacing).astype(int)
    axes = np.ogrid[*(slice(size) for size in shape)]
    axes = [np.float32(step * (axis - size / 2 + 0.3)) for axis, size, step in zip(axes, shape, spacing, strict=True)]
    x, y, z = (
        sum(np.float32(weight) * axis for weight, axis in zip(row, axes, strict=True)) for row in euler2mat(*turn)
    )
    if kind == "flat":
        height, within, area = z, (abs(x) < 16) & (abs(y) < 16), 32.0**2
    elif kind == "cylinder":
        height, area = np.hypot(y, z) - radius, 30 * np.pi * radius
        within = (abs(x) < 15) & (z > 0)
    else:
        distance = np.sqrt(x**2 + y**2 + z**2)
        height, within, area = distance - radius, z > 0.5 * distance, np.pi * radius**2
    labels = (height < 0) + 2 * ((height >= 0) & (height < thickness) & within & (np.hypot(x, y) >= hole))
    return Volume(labels.astype(np.uint8), Grid(tuple(shape), from_matvec(np.diag(spacing)))), area


def mean_thickness(plate):
    known = np.isfinite(plate.thickness)
    return np.average(plate.thickness[known], weights=plate.areas[known])


@pytest.mark.parametrize("spacing", SPACINGS)
@pytest.mark.parametrize("kind", ["flat", "cylinder", "sphere"])
@pytest.mark.parametrize(("thickness", "turn"), [(1.0, (0.1, 0.05, 0.2)), (2.0, (0, 0.6, 0.1)), (3.5, (0.3, 0.2, 0.7))])
def test_phantoms_have_their_thickness_and_area(kind, spacing, thickness, turn):
    mask, area = phantom(kind, thickness, spacing, turn)
    plate = measure_plate(mask, 1)
    assert mean_thickness(plate) == pytest.approx(thickness, abs=TOLERANCE_MM)
    assert plate.areas[plate.covered].sum() == pytest.approx(area, rel=0.12 if kind == "sphere" else 0.03)
    assert plate.areas[plate.in_hole].sum() < 0.005 * area


@given(st.floats(1, 4), st.floats(14, 22), st.tuples(st.floats(-3, 3), st.floats(-0.5, 0.5), st.floats(-3, 3)))
def test_thickness_does_not_depend_on_curvature_or_pose(thickness, radius, turn):
    plate = measure_plate(phantom("sphere", thickness, (3.0, 0.5, 0.5), (0, *turn[1:]), radius)[0], 1)
    assert mean_thickness(plate) == pytest.approx(thickness, abs=TOLERANCE_MM)


@pytest.mark.parametrize("spacing", SPACINGS)
def test_a_hole_is_bare_area_and_does_not_thin_the_rest(spacing):
    plate = measure_plate(phantom("flat", 2.0, spacing, (0.1, 0.2, 0.1), hole=7.0)[0], 1)
    assert plate.areas[plate.in_hole].sum() == pytest.approx(np.pi * 7**2, rel=0.1)
    assert mean_thickness(plate) == pytest.approx(2.0, abs=TOLERANCE_MM)


def test_cartilage_that_lies_along_thick_slices_has_no_thickness():
    plate = measure_plate(phantom("flat", 3.0, SPACINGS[1], (0, np.pi / 2 - 0.2, 0))[0], 1)
    assert plate.covered.any()
    assert np.isnan(plate.thickness).all()
