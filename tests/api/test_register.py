import shutil

import numpy as np
import pytest
from nibabel.affines import apply_affine
from scipy import ndimage

import susan
from builders import AXIS_ORDERS, affine, noise, read, save, voxels
from phantom import simulate_knee
from susan.analysis.metrics import dice
from susan.errors import ScanError, UsageError
from susan.registration import store
from susan.registration.deformable import MIRROR, deform, surroundings, working_copy
from susan.registration.fusion import Vote, local_weights


@pytest.fixture(scope="module")
def registered(knees, tmp_path_factory):
    """One scan in an unusual axis order, and its masks from four atlases."""
    folder = tmp_path_factory.mktemp("registered")
    for name, volume in zip(("in/a.nii", "truth.nii"), simulate_knee(10, "target", 64), strict=True):
        save(folder / name, volume.array, volume.grid.affine, AXIS_ORDERS[21])
    return folder, susan.register(knees / "source", folder / "in", folder / "out", jobs=2)


def bone_dice(folder, output):
    mask, truth = voxels(output / "a_seg.nii.gz"), voxels(folder / "truth.nii")
    return min(dice(mask == label, truth == label) for label in (1, 3))


@pytest.mark.parametrize("mirror", [False, True])
def test_a_known_deformation_is_recovered_to_within_a_voxel(mirror):
    (atlas, labels), (scan, _) = (simulate_knee(3, contrast, 80, 56) for contrast in ("source", "target"))
    random, voxel_mm = np.random.default_rng(0), scan.grid.spacing[0]
    texture = ndimage.gaussian_filter(random.normal(size=scan.array.shape), 1.5)  # or flat bone would tell nothing
    texture *= 0.15 / texture.std()
    atlas.array, here = atlas.array * (1 + texture), np.indices(scan.array.shape).astype(float)
    there = here * 1.04 + 2 * np.sin(np.roll(here, 1, 0) / 12)
    scan.array = ndimage.map_coordinates(scan.array * (1 - texture), there, order=1, mode="nearest")
    tilt = affine((1, 1, 1), (0.05, 0.04, -0.06), (40, -25, 10))
    scan, moving = scan.moved(MIRROR @ tilt if mirror else tilt), working_copy(atlas)
    transform = deform(moving, surroundings(labels, moving.grid), working_copy(scan), mirror).transform()
    inside = ndimage.map_coordinates(labels.array, there, order=0) > 0
    points, wanted = (
        apply_affine(one.grid.affine, at[:, inside].T[::20]) for one, at in ((scan, here), (atlas, there))
    )
    errors = np.linalg.norm([transform.TransformPoint(point) for point in points.tolist()] - wanted, axis=1) / voxel_mm
    assert errors.mean() < 0.5 and np.percentile(errors, 95) < 1


def test_each_atlas_wins_where_it_matches_whatever_its_contrast():
    fixed = working_copy(simulate_knee(1, "target", 64)[0])
    vote, half = Vote(3, fixed.grid.shape), np.arange(64) < 32
    for label, matches in ((1, half), (2, ~half)):
        moved = np.where(matches, 1 - fixed.array, noise(fixed.grid.shape) / 1000)
        vote.add(np.full(fixed.grid.shape, label), local_weights(moved, fixed, fixed.grid))
    assert (vote.winners()[..., :20] == 1).all() and (vote.winners()[..., 44:] == 2).all()


def test_the_vote_finds_the_bones_on_the_scans_own_grid(registered):
    folder, outcome = registered
    assert [row.status for row in outcome.rows] == ["ok"] and bone_dice(folder, folder / "out") > 0.9
    assert np.allclose(read(folder / "out/a_seg.nii.gz").grid.affine, read(folder / "in/a.nii").grid.affine)


def test_a_resume_registers_only_what_is_missing_and_a_failure_has_no_vote(registered, knees, tmp_path, monkeypatch):
    folder, calls = registered[0], []
    output = shutil.copytree(folder / "out", tmp_path / "out")
    min(output.glob(".susan/registrations/*")).unlink()

    def fail(*arguments):
        calls.append(arguments)
        raise ScanError("drifted off")

    monkeypatch.setattr(store, "deform", fail)
    (output / "a_seg.nii.gz").unlink()
    for method in ("multi-atlas", "direct"):
        (row,) = susan.register(knees / "source", folder / "in", output, method=method, jobs=1).rows
        assert len(calls) == 1 and "1 of 4 registrations failed" in row.notes and bone_dice(folder, output) > 0.85
    outcome = susan.register(knees / "source", folder / "in", tmp_path / "none", jobs=1)
    assert outcome.exit_code == 1 and outcome.rows[0].notes == "no atlas could be registered to it"


def test_a_scan_of_something_else_is_not_ok(knees, tmp_path):
    blobs = ndimage.gaussian_filter(noise((12, 64, 64)).astype(float), (0.5, 3, 3))
    save(tmp_path / "in/a.nii", blobs, affine((7, 1.9, 1.9)))
    (row,) = susan.register(knees / "source", tmp_path / "in", tmp_path / "out", jobs=1).rows
    assert row.status == "check"


def test_faulty_atlases_and_a_wrong_method_are_refused_before_any_work(knees, tmp_path):
    atlases = shutil.copytree(knees / "source", tmp_path / "atlases")
    with pytest.raises(UsageError, match="--method is multi-atlas or direct"):
        susan.register(atlases, knees / "target", tmp_path / "out", method="$1+1")
    (atlases / "labels/knee001.nii.gz").unlink()
    with pytest.raises(UsageError, match=r"(?s)used as atlases.*knee001 has no label map"):
        susan.register(atlases, knees / "target", tmp_path / "out")
    assert not (tmp_path / "out").exists()
