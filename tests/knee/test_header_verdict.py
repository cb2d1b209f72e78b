"""A scan's header against its anatomy. The knee's true labels stand in for the network's."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, signal

from builders import affine
from susan.doubts import Cause, Doubt
from susan.io.case import Case
from susan.io.geometry import Grid, Slicing
from susan.io.volume import Volume
from susan.knee.header_verdict import judge_header, mask_doubts
from susan.knee.prior import fit_mask
from susan.knee.simulation.scans import Protocol, labels_of, scan_knee
from susan.knee.true_slicing import true_slicing
from susan.runtime.installation import shipped
from susan.transforms import CleanKneed
from susan.transforms.load_scan import as_tensor


def scanned(tissue, protocol, shapes):
    image, codes = scan_knee(tissue, protocol, 3)
    mask = Volume(labels_of(codes), image.grid).sliced()
    return image.sliced(), mask, fit_mask(shapes, mask)


@pytest.fixture(scope="module")
def knee(tissues, shapes):
    """A scan in sagittal slices 3.6 mm apart, its mask, and the fit to that."""
    return scanned(tissues["sagittal"], Protocol("pd-fs", field_mm=130), shapes)


def causes(verdict):
    return [doubt.cause for doubt in verdict.doubts]


def resized(array, axis, count, order):
    if order == "sinc":
        return signal.resample(array, count, axis=axis)
    zoom = np.where(np.arange(3) == axis, count / array.shape[axis], 1)
    return ndimage.zoom(array, zoom, order=order, mode="nearest", grid_mode=True)


def test_a_sound_scan_has_its_own_slicing_and_no_doubt(knee):
    scan, _, fit = knee
    verdict = judge_header(scan, fit, True, fit.side)
    assert verdict.slicing == Slicing.of(scan.grid) and not verdict.doubts


@pytest.mark.parametrize(("spacing_mm", "expected"), [(3.6, [Cause.PLANE]), (1.2, [])])
def test_thick_axial_slices_have_one_doubt_which_is_not_about_the_mask(tissues, shapes, spacing_mm, expected):
    scan, _, fit = scanned(tissues["axial"], Protocol("pd", "axial", spacing_mm, spacing_mm, field_mm=120), shapes)
    verdict = judge_header(scan, fit, True)
    assert causes(verdict) == expected and not mask_doubts(verdict.doubts)


@given(st.integers(0, 2), st.sampled_from([14, 17, 20, 24]), st.sampled_from([0, 1, 3, "sinc"]), st.integers(0, 99))
def test_resampling_hides_neither_the_axis_nor_the_spacing_of_slices(axis, count, order, seed):
    shape = [count if own == axis else 72 for own in range(3)]
    slices = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 0.5)
    array = resized(slices, axis, 72, order)
    grid = Grid(array.shape, affine((1, 1, 1), (0.1, 0, 0.2)))
    slicing = true_slicing(Volume(array, grid))
    assert slicing.normal == pytest.approx(grid.directions[:, axis])
    assert slicing.spacing_mm == pytest.approx(72 / count, rel=0.15)


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize(("spacing_mm", "degrees", "expected_mm"), [(3.5, 6, 3.5), (0.7, 6, 1), (1.5, 0, 1)])
def test_oblique_slices_show_after_resampling_and_fine_ones_do_not(spacing_mm, degrees, expected_mm, order):
    slices = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(110, 90, 90)), (0.5, 1.5, 1.5))
    to_slices = np.linalg.inv(affine((spacing_mm, 0.7, 0.7), (np.radians(degrees), 0, 0), (-6, -8, 0)))
    array = ndimage.affine_transform(slices, to_slices, output_shape=(64, 48, 48), order=order, mode="mirror")
    assert true_slicing(Volume(array, Grid(array.shape, np.eye(4)))).spacing_mm == pytest.approx(expected_mm, abs=0.2)


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("axis", [0, 1], ids=["sagittal", "axial"])
def test_a_knee_is_judged_by_its_slices_after_resampling(knee, axis, order):
    scan, _, fit = knee
    array = scan.array[:, : scan.grid.shape[1] // 6 * 6].astype(float)
    if axis:
        array = resized(array.reshape(len(array), -1, 6, array.shape[2]).mean(2), 1, array.shape[1], order)
    array = resized(array, 0, 3 * len(array), order)
    fine = Volume(array, Grid(array.shape, scan.grid.affine @ np.diag([1 / 3, 1, 1, 1])))
    verdict = judge_header(fine, fit, True)
    assert verdict.slicing.spacing_mm == pytest.approx(3.6, abs=0.4) and causes(verdict) == [Cause.PLANE] * axis


@pytest.mark.parametrize(("axis", "factor"), [(0, 2 / 3), (0, 1.4), (2, 0.7)])
def test_a_wrong_spacing_is_doubted(knee, shapes, axis, factor):
    stretch = np.diag([factor if own == axis else 1 for own in range(4)])
    scan, mask = (Volume(one.array, Grid(one.grid.shape, one.grid.affine @ stretch)) for one in knee[:2])
    (doubt,) = judge_header(scan, fit_mask(shapes, mask), False).doubts
    assert doubt.cause == Cause.GEOMETRY and ("side to side", "", "front to back")[axis] in doubt.text


@pytest.mark.parametrize("kept", [(0, 0.55), (0.45, 1)])
def test_half_a_knee_in_view_is_not_taken_for_a_wrong_spacing(knee, shapes, kept):
    ends = (int(share * len(knee[0].array)) for share in kept)
    box = [slice(*ends), slice(0, None), slice(0, None)]
    assert not judge_header(knee[0].part(box), fit_mask(shapes, knee[1].part(box)), True).doubts


@pytest.mark.parametrize(("change", "word"), [([0, 2, 1], "swapped"), ([0, 1, 1, 2], "twice"), ([0], "missing")])
@pytest.mark.parametrize("offset", [-5, 2])
def test_slices_out_of_order_are_doubted_at_their_place(knee, change, word, offset):
    scan, _, fit = knee
    first = round(np.linalg.inv(fit.pose @ scan.grid.affine)[0, 3]) + offset
    array = scan.array[np.r_[:first, first + np.array(change), first + 3 : len(scan.array)]]
    (doubt,) = judge_header(Volume(array, Grid(array.shape, scan.grid.affine)), fit, True).doubts
    assert doubt.cause == Cause.GEOMETRY and word in doubt.text
    assert (np.linalg.inv(scan.grid.affine) @ [*doubt.place, 1])[0] == pytest.approx(first, abs=1.1)


def test_blank_slices_and_interleaves_that_differ_are_no_fault_of_order(knee):
    scan, _, fit = knee
    middle = len(scan.array) // 2
    blank = scan.array.copy()
    blank[[middle - 4, middle, middle + 1]] = 0
    interleaved = scan.array.copy()
    interleaved[::2] = 0.7 * np.roll(scan.array[::2], 2, 1)
    for array in (blank, interleaved):
        assert not judge_header(Volume(array, scan.grid), fit, True).doubts


def test_a_side_is_doubted_only_where_the_scan_has_a_pose_and_the_bones_are_clear(knee, tmp_path):
    scan, mask, fit = knee
    other = {"left": "right", "right": "left"}[fit.side]
    assert not judge_header(scan, replace(fit, side_margin=1.1), True, other).doubts
    for is_posed in (True, False):
        data = {
            "image": as_tensor(scan.array.astype(np.float32), scan.grid),
            "pred": torch.nn.functional.one_hot(torch.from_numpy(mask.array).long(), 8).movedim(-1, 0).float(),
            "scan": replace(scan, is_posed=is_posed),
            "case": Case("a", tmp_path, side=other),
        }
        data = CleanKneed(shipped("shape.npz"))(data)
        assert [doubt.cause for doubt in data["doubts"]] == [Cause.SIDE] * is_posed
        assert data["slicing"].plane == "sagittal"


def test_a_doubt_about_geometry_counts_against_the_mask():
    assert mask_doubts([Doubt(Cause.GEOMETRY, "")])
