import shutil

import numpy as np
import pytest
from nibabel.affines import apply_affine
from scipy import ndimage

import susan
from builders import AXIS_ORDERS, affine, noise, read, save, voxels
from phantom import simulate_knee
from susan.analysis.metrics import dice
from susan.baselines import store
from susan.baselines.deformable import MIRROR, Warp, deform, surroundings, working_copy
from susan.baselines.fusion import Vote, local_weights
from susan.errors import ScanError, UsageError
from susan.io.volume import Volume
from susan.knee.simulation.scans import Protocol, labels_of, scan_knee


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
def test_a_known_deformation_is_recovered_to_within_a_voxel(tissues, mirror):
    (atlas, codes), (scan, _) = (
        scan_knee(tissues["sagittal"], Protocol(family, "sagittal", 1.2, 1.2, 130, sequence=0), seed)
        for family, seed in (("spgr-fs", 1), ("t2-fs", 3))
    )
    spacing, here = atlas.grid.spacing[:, None, None, None], np.indices(codes.shape).astype(np.float32)
    from_middle = (here - here.mean((1, 2, 3), keepdims=True)) * spacing
    there = here + (0.04 * from_middle + 3 * np.sin(np.roll(from_middle, 1, 0) / 18)) / spacing
    scan.array = ndimage.map_coordinates(scan.array, there, order=1, mode="nearest")
    tilt, labels = affine((1, 1, 1), (0.03, 0.02, -0.04), (40, -25, 10)), Volume(labels_of(codes), atlas.grid)
    scan, moving = scan.moved(MIRROR @ tilt if mirror else tilt), working_copy(atlas)
    transform = deform(moving, surroundings(labels, moving.grid), working_copy(scan), mirror).transform()
    inside = ndimage.map_coordinates(labels.array, there, order=0) > 0
    points = apply_affine(scan.grid.affine, here[:, inside].T[::200]).tolist()
    found = apply_affine(np.linalg.inv(atlas.grid.affine), [transform.TransformPoint(point) for point in points])
    errors = np.linalg.norm(found - there[:, inside].T[::200], axis=1)
    assert np.linalg.norm(there - here, axis=0)[inside].mean() > 5 and errors.mean() < 1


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


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_registration_that_was_cut_off_is_made_again(tmp_path, monkeypatch, kept):
    image, labels = simulate_knee(1, "target", 32)
    calls = []
    monkeypatch.setattr(store, "load_itk", lambda: None)
    monkeypatch.setattr(store, "deform", lambda *given: calls.append(given) or Warp.linear(MIRROR))
    registrations = store.Registrations([store.Atlas(image, lambda: labels)], tmp_path, mirror=False)
    registrations.onto(image)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    for _ in range(2):
        (found,) = registrations.onto(image)
        assert len(calls) == 2 and np.array_equal(found.warp.before, MIRROR)


def test_a_scan_of_something_else_is_not_ok(knees, tmp_path):
    blobs = ndimage.gaussian_filter(noise((12, 64, 64)).astype(float), (0.5, 3, 3))
    save(tmp_path / "in/a.nii", blobs, affine((7, 1.9, 1.9)))
    (row,) = susan.register(knees / "source", tmp_path / "in", tmp_path / "out", jobs=1).rows
    assert row.status == "check"


def test_faulty_atlases_and_a_wrong_method_are_refused_before_any_work(knees, tmp_path):
    atlases = shutil.copytree(knees / "source", tmp_path / "atlases")
    with pytest.raises(UsageError, match="--method is multi-atlas or direct"):
        susan.register(atlases, knees / "target", tmp_path / "out", method="$1+1")
    save(atlases / "out/a_seg.nii")  # an earlier output is no atlas
    (atlases / "labels/knee001.nii.gz").unlink()
    with pytest.raises(UsageError, match=r"(?s)used as atlases.*knee001 has no label map$"):
        susan.register(atlases, knees / "target", tmp_path / "out")
    assert not (tmp_path / "out").exists()
