import numpy as np
import pytest
import torch

import susan
from builders import AXIS_ORDERS, affine, noise, read, save, voxels
from susan.analysis.metrics import dice
from susan.errors import UsageError
from susan.io.geometry import Grid
from susan.knee.shape.profiles import learn_forms, log_odds
from susan.knee.simulation.scans import Protocol, labels_of, scan_knee
from susan.knee.verdict import fit_doubts


@pytest.mark.parametrize(("family", "plane"), [("dess", "sagittal"), ("pd", "coronal")])
def test_the_joint_is_found_anywhere_and_no_network_runs(tissues, family, plane, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.nn.Module, "__call__", None)
    image, codes = scan_knee(tissues[plane], Protocol(family, plane, field_mm=130), 2)
    margins = ((0, 0), (0, 0), (70, 0))
    array, truth = np.pad(image.array, margins), np.pad(labels_of(codes), margins)
    grid = Grid(array.shape, affine((-1, 1, 1), (0.1, 0.05, 0.1), (90, -40, 200)) @ image.grid.affine)
    (row,) = susan.shape_fit(save(tmp_path / "a.nii", array, grid.affine, AXIS_ORDERS[17]), tmp_path / "out").rows
    mask = read(tmp_path / "out/a_seg.nii.gz").on(grid)
    scores = [dice(mask == label, truth == label) for label in range(1, 5)]
    assert row.status == "ok" and mask.max() == 4 and min(scores[::2]) > 0.88 and min(scores[1::2]) > 0.55, (
        row,
        scores,
    )


def test_a_fit_that_fails_says_so(tissues, tmp_path):
    image, _ = scan_knee(tissues["sagittal"], Protocol("pd-fs", field_mm=130), 3)
    for name, array in {
        "noise": noise((20, 120, 120)),
        "upturned": image.array[:, ::-1],
        "thigh": image.array[:, :70],
        "tiny": noise(),
    }.items():
        save(tmp_path / "in" / f"{name}.nii", array, image.grid.affine)
    save(tmp_path / "in/metres.nii", image.array, affine((0.0036, 0.0006, 0.0006)))
    rows = susan.shape_fit(tmp_path / "in", tmp_path / "out").rows
    assert len(rows) == 5 and all(row.status == "check" for row in rows), rows


def test_one_bone_astray_is_doubted_though_it_found_some_outline():
    assert not fit_doubts([1.2, 0.5], 4) and not fit_doubts([3.3, 3.2], 6)
    assert "lays the femur;" in fit_doubts([0.3, 3.0], 4)[0].text and "twisted by 22" in fit_doubts([2, 2], 22)[0].text


def test_a_file_that_is_no_shape_model_is_refused(tmp_path):
    with pytest.raises(UsageError, match="susan shape build"):
        susan.shape_fit(save(tmp_path / "a.nii"), tmp_path / "out", model=tmp_path / "a.nii")
    assert not (tmp_path / "out").exists()


def test_a_quadratic_discriminant_learns_a_circle():
    features = np.random.default_rng(0).normal(size=(2000, 3)).astype(np.float32) * (1, 1, 0) + (0, 0, 1)
    inside = np.hypot(*features.T[:2]) < 1
    assert ((log_odds(features, learn_forms(features, inside[:, None])[0]) > 0) == inside).mean() > 0.97


def test_a_real_knee_is_fitted_and_a_real_brain_is_not(real_data, tmp_path):
    (knee,) = susan.shape_fit(real_data / "knee-scans/tse-fs/image.nii.gz", tmp_path / "knee").rows
    mask, truth = voxels(tmp_path / "knee" / knee.mask), voxels(real_data / "knee-scans/tse-fs/label.nii.gz")
    scores = [dice(mask == label, truth == label) for label in range(1, 5)]
    assert knee.status == "ok" and np.greater(scores, (0.9, 0.7, 0.9, 0.6)).all()
    (brain,) = susan.shape_fit(min((real_data / "brain-pairs/t2").iterdir()), tmp_path / "brain").rows
    assert "the fit failed" in brain.notes
