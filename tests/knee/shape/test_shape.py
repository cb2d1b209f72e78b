import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nibabel.affines import apply_affine, from_matvec
from nibabel.eulerangles import euler2mat

import susan
from builders import knee_labels, save
from susan.errors import UsageError
from susan.knee.shape.build import bone_surfaces, register_knee
from susan.knee.shape.fit import fit_shape
from susan.knee.shape.model import load_shape_model

angle = st.floats(-0.35, 0.35)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@settings(max_examples=8)
@given(st.integers(0, 99), st.tuples(angle, angle, angle), st.sampled_from([-1, 1]), st.floats(0.85, 1.15))
def test_a_fit_finds_a_knee_of_either_side_wherever_it_lies(shapes, seed, angles, side, size):
    knee = shapes.sample(np.random.default_rng(seed))
    to_world = from_matvec(euler2mat(*angles) * (side, 1, 1) * size, (90, -200, 35))
    surfaces = [
        apply_affine(to_world, bone.unwarped(bone.nodes[::6], warp))
        for bone, warp in zip(shapes.bones, knee.warps, strict=True)
    ]
    fit = fit_shape(shapes, surfaces)
    assert np.sign(np.linalg.det(fit.pose)) == side and fit.knee.size == pytest.approx(size, rel=0.04)
    assert max(rms(fit.errors_mm(bone, points)) for bone, points in enumerate(surfaces)) < 0.5
    assert np.abs(fit.to_world(0, fit.to_template(0, surfaces[0])) - surfaces[0]).mean() < 0.05


def test_registration_recovers_cartilage_thickness(shapes):
    knee = shapes.sample(np.random.default_rng(3))
    found = register_knee(shapes.bones, knee_labels(shapes, knee, spacing=1.0))
    assert found.error_mm < 0.5
    for true, measured in zip(knee.thickness[:2], found.knee.thickness[:2], strict=True):
        assert measured[true > 1].mean() == pytest.approx(true[true > 1].mean(), abs=0.25)


def test_a_built_model_fits_a_new_knee_and_reports_on_people_held_out(shapes, tmp_path):
    random = np.random.default_rng(0)
    for name in ("subject1_a", "subject1_b", "subject2", "subject3", "subject4"):
        labels = knee_labels(shapes, shapes.sample(random), np.diag([-1 if name == "subject2" else 1, 1, 1, 1]))
        labels.array[25:28, 28:31, 45:48] = 8  # a lesion inside the femur
        save(tmp_path / "in" / f"{name}.nii.gz", labels.array, labels.grid.affine)
    outcome = susan.shape_build(tmp_path / "in", tmp_path / "shape")
    assert "from 3 people. On 1 more" in outcome.summary
    assert [row["modes"] for row in outcome.rows] == [0, 3] and outcome.rows[-1]["compactness"] == pytest.approx(1)
    surfaces = bone_surfaces(knee_labels(shapes, shapes.mean_knee))
    fit = fit_shape(load_shape_model(tmp_path / "shape"), surfaces)
    assert np.linalg.det(fit.pose) > 0 and rms(fit.errors_mm(0, surfaces[0])) < 1.2

    save(tmp_path / "in" / "subject5.nii", labels.array * (labels.array < 5), labels.grid.affine)
    with pytest.raises(UsageError, match=r"subject5: has no patella \(5\)"):
        susan.shape_build(tmp_path / "in", tmp_path / "other")


def test_a_newer_format_is_refused(tmp_path):
    np.savez(tmp_path / "newer.npz", format=2)
    with pytest.raises(UsageError, match="format 2"):
        load_shape_model(tmp_path / "newer.npz")
