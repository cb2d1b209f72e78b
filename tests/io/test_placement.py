"""Where a file lies: by its header, in ITK, and with its axes restated."""

import gzip
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import from_matvec
from nibabel.orientations import ornt2axcodes

from builders import AXIS_ORDERS, affine, dicom_series, noise, only_case, read, save
from susan.errors import ScanError, UsageError
from susan.io.case import Case
from susan.io.geometry import LPS_TO_RAS, Grid
from susan.io.labels import lay_labels, read_labels
from susan.io.nifti import encode_nifti
from susan.io.segments import Segment
from susan.io.slicer import encode_slicer
from susan.io.volume import Volume

ANGLES = st.tuples(*[st.floats(-1.5, 1.5)] * 3)
CODES = st.sampled_from(["".join(ornt2axcodes(order)) for order in AXIS_ORDERS])
MASK = np.pad(noise((5, 4, 3)) % 2, ((2, 5), (1, 5), (1, 2))).astype(np.uint8)


def with_forms(path, qform, sform, codes, unit="mm"):
    image = nib.Nifti1Image(noise(), None)
    image.header.set_sform(sform, codes[1])
    image.header.set_qform(qform, codes[0])
    image.header.set_xyzt_units(unit)
    nib.save(image, path)
    return path


def itk_affine(path):
    image = sitk.ReadImage(path)
    return LPS_TO_RAS @ from_matvec(np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing(), image.GetOrigin())


@pytest.mark.parametrize("qform_code", range(3))
@given(st.integers(0, 4), ANGLES, ANGLES, st.sampled_from([1, -1]), st.sampled_from([1, 1.2]), st.booleans())
def test_the_viewer_grid_is_itks(tmp_path_factory, qform_code, sform_code, first, second, hand, stretch, in_metres):
    scale = np.diag([0.001] * 3 + [1]) if in_metres else np.eye(4)
    qform = scale @ affine((1, 0.8, 3 * hand), first)
    sform = scale @ affine((stretch, 0.8, 3), second, (20, 1, -9))
    path = tmp_path_factory.mktemp("forms") / "a.nii"
    with_forms(path, qform, sform, (qform_code, sform_code), "meter" if in_metres else "mm")
    assert np.allclose(read(path).viewer_grid.affine, itk_affine(path), atol=2e-3)


@pytest.mark.parametrize("orientation", [None, "PIL"])
@pytest.mark.parametrize("codes", [(0, 0), (1, 2)])
def test_a_correction_from_slicer_returns_to_its_mask(tmp_path, codes, orientation):
    path = with_forms(tmp_path / "a.nii", affine(origin=(7, -7, 11)), affine(), codes)
    scan = read(path, orientation=orientation)
    (tmp_path / "a_seg.nii.gz").write_bytes(encode_nifti(scan.with_array(0 * MASK)))
    part = Volume(MASK, scan.viewer_grid).part(np.s_[2:7, 1:5, 1:4])
    (tmp_path / "a.seg.nrrd").write_bytes(encode_slicer(part, [Segment(1, "femur", (0, 0, 0))]))
    case = Case("a", tmp_path / "a.seg.nrrd", orientation=orientation or "")
    assert np.array_equal(lay_labels(read_labels(case), scan), MASK)
    laid = read_labels(Case("a", case.path, orientation=case.orientation, twin=tmp_path / "a_seg.nii.gz"))
    assert np.array_equal(laid.array, MASK) and np.allclose(laid.grid.affine, scan.grid.affine)


@given(CODES, st.sampled_from(AXIS_ORDERS), st.sampled_from([".nii", ".mha"]))
def test_restated_axes_are_true_and_outputs_still_overlay_the_file(tmp_path_factory, code, order, suffix):
    folder, matrix = tmp_path_factory.mktemp("axes"), affine(angles=(0.1, -0.2, 0.15))
    sitk.WriteImage(sitk.ReadImage(save(folder / "first.nii", matrix=matrix)), folder / f"a{suffix}")
    scan = read(folder / f"a{suffix}", orientation=code.lower())
    assert "".join(nib.aff2axcodes(scan.grid.affine)) == code and np.allclose(scan.grid.spacing, (1, 1, 3))
    written = nib.Nifti1Image.from_bytes(gzip.decompress(encode_nifti(scan.with_array(MASK))))
    assert np.allclose(written.affine, matrix, atol=1e-4)
    labels = read_labels(only_case(save(folder / "b.nii", MASK, matrix, order), orientation=code))
    assert np.array_equal(lay_labels(labels, scan), MASK)


def test_labels_elsewhere_are_refused():
    with pytest.raises(ScanError, match=r"up to 9\.0 mm apart"):
        lay_labels(Volume(MASK, Grid(MASK.shape, affine(origin=(5, 2, 11)))), Volume(MASK, Grid(MASK.shape, affine())))


@pytest.mark.parametrize("code", ["RA", "RLS", "XYZ", "RASR", 7])
def test_an_orientation_names_each_axis_once(tmp_path, code):
    with pytest.raises(UsageError, match="--orientation"):
        only_case(save(tmp_path / "a.nii"), orientation=code)


def test_dicom_keeps_its_own_axes(tmp_path):
    dicom_series(tmp_path)
    assert read(tmp_path, orientation="PIL").grid.axes == "RAS"


def test_an_empty_or_default_header_is_no_pose(tmp_path):
    assert read(save(tmp_path / "a.nii")).is_posed
    sitk.WriteImage(sitk.GetImageFromArray(noise()), tmp_path / "d.mhd")
    empty = with_forms(tmp_path / "b.nii", affine(), affine(), (0, 0))
    for path in (empty, save(tmp_path / "c.nii", matrix=np.diag([1, 1, 3, 1])), tmp_path / "d.mhd"):
        assert not read(path).is_posed and not read(path).sliced().is_posed and read(path, orientation="LAS").is_posed


@pytest.mark.parametrize("kind", [nib.Nifti1Pair, nib.AnalyzeImage, nib.Spm2AnalyzeImage])
def test_a_pair_of_files_is_read_and_its_output_overlays_it(tmp_path, kind):
    nib.save(kind(noise(), affine()), tmp_path / "in.img")
    scan = read(tmp_path)
    assert only_case(tmp_path / "in.img").name == only_case(tmp_path).name == "in"
    assert np.array_equal(scan.array, noise()) and scan.is_posed == (kind is nib.Nifti1Pair)
    (tmp_path / "out.nii.gz").write_bytes(encode_nifti(scan))
    assert np.allclose(nib.load(tmp_path / "out.nii.gz").affine, nib.load(tmp_path / "in.hdr").affine)
    assert np.allclose(itk_affine(tmp_path / "out.nii.gz"), itk_affine(tmp_path / "in.hdr"))
    (tmp_path / "in.img").unlink()
    with pytest.raises(ScanError, match=r"in\.img, which is missing"):
        read(tmp_path / "in.hdr")


def test_reading_leaves_itks_warnings_as_they_were(tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(noise()), tmp_path / "a.mha")
    code = (
        "import pathlib, sys, SimpleITK; from susan.io.itk import open_itk; "
        "open_itk(pathlib.Path(sys.argv[1]))[0].read(); assert SimpleITK.ProcessObject.GetGlobalWarningDisplay()"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "a.mha"], check=True)
