import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import apply_affine

from builders import affine, noise
from susan.io.geometry import Grid
from susan.io.volume import Volume
from susan.registration.intensity import standardise_tissue
from susan.registration.resample import coarsen, resample, upsample

SPACINGS = st.tuples(*[st.floats(0.5, 4)] * 3)
ANGLES = st.tuples(*[st.floats(-3, 3)] * 3)


def ramp(grid):
    return apply_affine(grid.affine, np.moveaxis(np.indices(grid.shape), 0, -1)) @ (0.3, -0.5, 0.8)


@given(SPACINGS, SPACINGS, ANGLES)
def test_refining_is_b_spline_resampling_about_the_same_centre(old, new, angles):
    volume = Volume(noise().astype(np.float32), Grid((12, 10, 6), affine(old, angles)))
    fine = upsample(volume, np.array(new))
    centres = [apply_affine(one.grid.affine, (np.array(one.grid.shape) - 1) / 2) for one in (volume, fine)]
    assert np.allclose(*centres) and np.allclose(fine.grid.spacing, new)
    assert np.allclose(fine.array, resample(volume, fine.grid), atol=1)


@given(SPACINGS, ANGLES)
def test_resampling_keeps_things_where_they_are_in_the_world(spacing, angles):
    grid, other = Grid((30, 30, 30), affine(spacing, angles)), Grid((4, 5, 6), affine((0.2,) * 3, angles[::-1]))
    volume, shift = Volume(ramp(grid).astype(np.float32), grid), np.eye(4)
    shift[:3, 3] = apply_affine(grid.affine, (15, 15, 15)) - other.affine[:3, 3]
    assert np.allclose(resample(volume, other, shift), ramp(Grid(other.shape, shift @ other.affine)), atol=0.01)
    assert np.isnan(resample(volume, other, np.linalg.inv(shift))).all()
    coarse = coarsen(volume, 1.5)
    assert np.allclose(coarse.array[1:-1, 1:-1, 1:-1], ramp(coarse.grid)[1:-1, 1:-1, 1:-1], atol=0.15)


@pytest.mark.parametrize("change", [lambda a: a * 1e-4, lambda a: a / 50 - 7, lambda a: np.pad(a, 12)])
def test_standard_intensities_ignore_scale_and_air(change):
    array = np.pad(noise().astype(np.float32) + 400, 2)
    assert standardise_tissue(change(array)).max() == pytest.approx(standardise_tissue(array).max(), rel=1e-3)
