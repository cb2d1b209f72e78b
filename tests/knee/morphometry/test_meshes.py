import meshio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

from builders import affine
from knee_masks import cut, fine_knee
from susan.io.case import Case
from susan.io.geometry import Grid
from susan.io.labels import KNEE_NAMES, read_labels
from susan.io.volume import Volume
from susan.knee.morphometry import meshes
from susan.knee.morphometry.meshes import build_surfaces, encode_surfaces

CENTRE = np.array([40.0, -20, 10])


def is_watertight(mesh):
    """Whether each edge is walked once in each direction, and no two points coincide."""
    edges = np.stack([mesh.triangles, np.roll(mesh.triangles, 1, 1)], -1).reshape(-1, 2).tolist()
    walked = {(start, end) for start, end in edges}
    is_paired = len(walked) == len(edges) and walked == {(end, start) for start, end in edges}
    return is_paired and len(np.unique(mesh.points.astype(np.float32), axis=0)) == len(mesh.points)


def assert_sound(mask, names, most_slivers=0.01):
    built = build_surfaces(mask, names)
    assert set(built) == set(np.unique(mask.array)) - {0}
    for label, mesh in built.items():
        assert is_watertight(mesh)
        assert mesh.volume_mm3() == pytest.approx((mask.array == label).sum() * mask.grid.spacing.prod(), rel=0.03)
        assert (mesh.least_angles() < 10).mean() <= most_slivers
    return built


def capped_ball(slice_mm):
    """A femur of radius 20 mm, with 2 mm of cartilage on its lower part and a hole of 10 mm in that."""
    spacing = np.array([slice_mm, 0.4, 0.4])
    shape = (56 / spacing).astype(int)
    grid = Grid(tuple(shape), from_matvec(np.diag(spacing), CENTRE - 27))
    x, y, z = (apply_affine(grid.affine, np.indices(shape).T) - CENTRE).T
    radii = np.sqrt(x**2 + y**2 + z**2)
    is_cartilage = (radii < 22) & (z < -8) & (np.hypot(x, y) > 5)
    return Volume(np.where(radii < 20, 1, 2 * is_cartilage).astype(np.uint8), grid)


@pytest.mark.parametrize("slice_mm", [0.7, 4.0])
def test_a_ball_has_no_terraces_and_its_plate_has_its_thickness_and_its_hole(slice_mm):
    built = assert_sound(capped_ball(slice_mm), KNEE_NAMES)
    outward = built[1].points - CENTRE
    radii = np.linalg.norm(outward, axis=1)
    degrees = np.degrees(np.arccos((built[1].normals() * outward).sum(1).clip(max=radii) / radii))
    assert np.abs(radii - 20).mean() < 0.15
    assert np.median(degrees) < 3
    assert np.median(built[2].values["thickness_mm"]) == pytest.approx(2, abs=0.15)
    x, y, _ = (built[2].points - CENTRE).T
    assert np.abs(y[(x > -3) & (x < 1)]).min() > 2.5  # between the two thick slices that show the hole


def test_files_are_named_by_label_and_read_back_in_lps(tmp_path):
    files = encode_surfaces(capped_ball(4.0), KNEE_NAMES)
    assert list(files) == ["_1_femur.vtk", "_2_femoral_cartilage.vtk"]
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    femur, plate = (meshio.read(tmp_path / name) for name in files)
    assert femur.points.mean(0) == pytest.approx(CENTRE * (-1, -1, 1), abs=1)
    assert len(plate.point_data["thickness_mm"]) == len(plate.points)


def test_a_knee_that_its_view_cuts_is_capped_and_keeps_to_the_triangle_limit(shapes, monkeypatch):
    monkeypatch.setattr(meshes, "MOST_TRIANGLES", 25_000)
    knee = cut(fine_knee(shapes), "sagittal")
    built = assert_sound(knee.part([slice(6, None), slice(0, None), slice(0, None)]), KNEE_NAMES)
    assert sum(len(mesh.triangles) for mesh in built.values()) < 25_000
    assert [label for label, mesh in built.items() if mesh.values] == [2, 4, 6]


def test_cartilage_without_its_bone_is_still_closed():
    ball = capped_ball(0.7)
    assert_sound(Volume(ball.array * (ball.array == 2), ball.grid), KNEE_NAMES)


@pytest.mark.parametrize("size", [1, 2, 8])
def test_a_single_voxel_and_a_label_that_fills_its_volume_are_closed(size):
    array = np.zeros((8, 8, 8), np.uint8)
    array[:size, :size, :size] = 1
    assert_sound(Volume(array, Grid(array.shape, affine())), ["lesion"])


@given(st.integers(0, 1000), st.sampled_from([(1, 1, 1), (0.7, 0.7, 4), (-3, 0.5, 0.5), (2, 2, 8)]))
def test_any_blobs_are_closed_with_their_volume(seed, spacing):
    blobs = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(12, 12, 12)), 2)
    array = (blobs > np.quantile(blobs, 0.7)).astype(np.uint8)
    assert_sound(Volume(array, Grid(array.shape, affine(spacing, (0.3, 0.1, 0.2)))), ["blob"], most_slivers=0.03)


@pytest.mark.parametrize("name", ["dess/subject30", "sagittal/knee001"])
def test_real_knees_meet_every_limit(real_data, name):
    mask = read_labels(Case(name, real_data / "knee-labels" / f"{name}.nii.gz"), label_map={8: 1, 9: 3, 10: 5})
    assert sum(len(mesh.triangles) for mesh in assert_sound(mask, KNEE_NAMES).values()) < 60_000
