import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import apply_affine

from builders import affine
from susan.io.geometry import Grid
from susan.io.volume import Volume
from susan.knee.morphometry.distances import Distances

RADIUS_MM = 15


@given(st.floats(0.6, 4.5), st.floats(0.4, 0.8), st.tuples(*[st.floats(-3, 3)] * 3))
def test_distances_to_a_ball_are_true_in_any_slices_and_pose(slice_mm, pixel_mm, angles):
    spacing = np.array([slice_mm, pixel_mm, pixel_mm])
    shape = (44 / spacing).astype(int)
    grid = Grid(tuple(shape), affine(spacing, angles))
    centre = apply_affine(grid.affine, 20.7 / spacing)
    radii = np.linalg.norm(apply_affine(grid.affine, np.indices(shape).T) - centre, axis=-1).T
    distances = Distances(Volume(radii < RADIUS_MM, grid))
    directions = np.random.default_rng(0).normal(size=(300, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    for offset in (-1, 0, 1):
        errors = distances.at(centre + (RADIUS_MM + offset) * directions) - offset
        assert np.median(np.abs(errors)) < 0.15
    assert np.median(np.abs(np.linalg.norm(distances.surface_points() - centre, axis=1) - RADIUS_MM)) < 0.15
