"""The note names the code for a file whose header has the wrong axes."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nibabel import orientations

import susan
from builders import AXIS_ORDERS, knee_labels, noise, save
from susan.io.geometry import Grid
from susan.io.volume import Volume
from susan.knee.orientation_advice import find_knee, orientation_doubts
from susan.knee.simulation.scans import Protocol, scan_knee


def codes_in(text):
    return re.findall(r"--orientation ([A-Z]{3})", text)


def mirrored(code):
    return code.translate(str.maketrans("LR", "RL"))


@pytest.fixture(scope="module")
def right_knee(shapes):
    return knee_labels(shapes, shapes.sample(np.random.default_rng(2)), spacing=1.5)


@settings(max_examples=8)
@given(st.sampled_from(AXIS_ORDERS))
def test_the_code_is_that_of_the_true_axes_and_a_stated_side_leaves_one(shapes, right_knee, order):
    true = "".join(orientations.aff2axcodes(right_knee.grid.reordered(order).affine))
    array = orientations.apply_orientation(right_knee.array, order)
    stored = Grid(array.shape, np.diag([1.5, 1.5, 1.5, 1]))
    fit = find_knee(shapes, Volume(array, stored))
    notes = [" ".join(map(str, orientation_doubts(fit, stored, side))) for side in ("", "right", "left")]
    if true in ("RAS", "LAS"):
        assert notes == [""] * 3
    else:
        assert f"{true} fits it as a right" in notes[0] or f"{true} as a right" in notes[0]
        assert sorted(codes_in(notes[0])) == sorted([true, mirrored(true)])
        assert [codes_in(note) for note in notes[1:]] == [[true], [mirrored(true)]]


def test_sagittal_slices_under_an_axial_header_are_ok_with_the_code_in_their_note(tissues, tmp_path):
    image = scan_knee(tissues["sagittal"], Protocol("t1", field_mm=120), 3)[0].sliced()
    header = np.diag([*(image.grid.spacing[::-1] * (-1, -1, 1)), 1])
    save(tmp_path / "in/knee.nii", image.array.T, header)
    save(tmp_path / "in/noise.nii", noise((100, 100, 8)), header)
    knee, other = susan.segment(tmp_path / "in", tmp_path / "out").rows
    assert knee.status == other.status == "check" and not codes_in(other.notes)
    assert sorted(codes_in(knee.notes)) == ["PIL", "PIR"]
    (again,) = susan.segment(tmp_path / "in/knee.nii", tmp_path / "again", orientation=codes_in(knee.notes)[0]).rows
    assert again.status == "ok"
