import os
import shutil
import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom.dataset import Dataset
from pydicom.fileset import FileSet

from builders import affine, dicom_series, dicom_slice, noise, only_case, read
from susan.cases.selection import choose_scans, find_cases
from susan.errors import ScanError
from susan.io.geometry import Grid


@given(st.tuples(*[st.floats(0.3, 5)] * 3), st.tuples(*[st.floats(-3.1, 3.1)] * 3), st.sampled_from([1, -1]))
def test_geometry_comes_from_the_positions(spacing, angles, direction):
    matrix = affine(np.multiply(spacing, (1, 1, direction)), angles)
    with tempfile.TemporaryDirectory() as folder:
        dicom_series(Path(folder), noise(), matrix)
        assert np.array_equal(read(Path(folder)).on(Grid(noise().shape, matrix)), noise())


def test_rounded_positions_pass(tmp_path):
    dicom_series(tmp_path, noise((8, 8, 20)), affine((1, 1, 3.333), (0.2, 0.1, 0.3)), decimals=2)
    assert read(tmp_path).grid.spacing[2] == pytest.approx(3.333, abs=0.002)


def test_a_missing_or_doubled_slice_is_named_by_position(tmp_path):
    paths = dicom_series(tmp_path)
    shutil.copy(paths[2], tmp_path / "copy")
    with pytest.raises(ScanError, match=r"doubled.*\(-5.0, 7.0, 17.0\)"):
        read(tmp_path)
    paths[2].unlink()
    (tmp_path / "copy").unlink()
    with pytest.raises(ScanError, match=r"missing.*\(-5.0, 7.0, 17.0\)"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"ImageOrientationPatient": [0, 1, 0, 0, 0, -1]}, r"17.0\) mm lies in another plane"),
        ({"PixelSpacing": [2, 2]}, "another size"),
        ({"ImagePositionPatient": [0, 7, 17]}, "out of line"),
        ({"ImagePositionPatient": None}, "no position"),
        ({"SamplesPerPixel": 3}, "RGB"),
    ],
)
def test_one_odd_slice_refuses_the_series(tmp_path, tags, cause):
    dicom_series(tmp_path, edit=lambda index, data: index == 2 and data.update(tags))
    with pytest.raises(ScanError, match=cause):
        read(tmp_path)


def test_gantry_tilt_is_refused(tmp_path):
    tilted = affine()
    tilted[1, 2] = 0.6
    dicom_series(tmp_path, matrix=tilted)
    with pytest.raises(ScanError, match="gantry tilt"):
        read(tmp_path)


@pytest.mark.parametrize("compress", [False, True])
def test_a_cut_off_slice_is_refused(tmp_path, compress):
    path = dicom_series(tmp_path, edit=lambda _, data: compress and data.compress(pydicom.uid.RLELossless))[-1]
    assert np.array_equal(read(tmp_path).array, noise())
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(ScanError, match="cut off"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("second", "listed"),
    [
        ({"ImageType": ["ORIGINAL", "PRIMARY", "W"]}, "2: TE 10 ms water"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "NORM"]}, "2: TE 10 ms norm"),
        ({"TemporalPositionIdentifier": 2}, "2: TE 10 ms time point 2"),
    ],
)
def test_volumes_of_one_series_are_listed_and_never_merged(tmp_path, second, listed):
    dicom_series(tmp_path, noise(seed=1), SeriesInstanceUID="1.5", prefix="a", **second)
    dicom_series(tmp_path, noise(seed=0), SeriesInstanceUID="1.5", prefix="b")
    with pytest.raises(ScanError, match=f"{listed}.*--echo"):
        read(tmp_path)
    assert all(np.array_equal(read(tmp_path, echo=n + 1).array, noise(seed=n)) for n in (0, 1))


def test_frames_of_an_enhanced_file_have_their_own_position_and_scale(tmp_path):
    def item(**tags):
        data = Dataset()
        data.update(tags)
        return [data]

    order = [3, 0, 5, 1, 4, 2]
    data = dicom_slice(noise().T[order], SOPClassUID=pydicom.uid.EnhancedMRImageStorage, NumberOfFrames=6)
    data.SeriesInstanceUID = "1.5"
    data.SharedFunctionalGroupsSequence = item(
        PlaneOrientationSequence=item(ImageOrientationPatient=[-1, 0, 0, 0, -1, 0]),
        PixelMeasuresSequence=item(PixelSpacing=[1, 1]),
    )
    data.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=[-5, 7, 11 + 3 * index]),
            PixelValueTransformationSequence=item(RescaleSlope=index + 1, RescaleIntercept=index),
        )[0]
        for index in order
    ]
    data.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    volume = read(tmp_path)
    assert only_case(tmp_path / "a.dcm").name == tmp_path.name
    shutil.copy(tmp_path / "a.dcm", tmp_path / "b.dcm")
    assert only_case(tmp_path / "a.dcm").name == f"{tmp_path.name}_1"
    assert np.allclose(volume.array, noise() * np.arange(1, 7) + np.arange(6))
    assert np.allclose(volume.grid.affine, affine())


@pytest.fixture
def export(tmp_path):
    sagittal = affine((1, 1, 3), (0, np.pi / 2, 0))
    dicom_series(tmp_path / "exam", prefix="a", SeriesNumber=1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    dicom_series(tmp_path / "exam", matrix=sagittal, prefix="b", SeriesNumber=2, SeriesDescription="SAG PD FS")
    dicom_series(tmp_path / "exam", prefix="c", SeriesNumber=3, SeriesDescription="AX T2", Laterality="L")
    capture = {"SeriesNumber": 4, "SOPClassUID": pydicom.uid.SecondaryCaptureImageStorage}
    dicom_series(tmp_path / "exam", prefix="d", edit=lambda _, data: data.pop("ImagePositionPatient"), **capture)
    dicom_series(tmp_path / "exam", prefix="e", SeriesNumber=5, Modality="SR")
    dicom_series(tmp_path / "other" / "deep", PatientID="another", StudyInstanceUID="1.9", SeriesNumber=12)
    (tmp_path / "exam" / "notes.txt").write_text("stray")
    (tmp_path / "exam" / "._aIM1.dcm").write_bytes(bytes(200))
    FileSet().write(tmp_path)
    return tmp_path


def test_each_series_of_an_export_is_a_case(export):
    assert (export / "DICOMDIR").exists()
    assert [(case.name, case.skipped, case.subject, case.side) for case in find_cases(export)] == [
        ("exam_1", "a localiser", "subject-001", ""),
        ("exam_2", "", "subject-001", ""),
        ("exam_3", "", "subject-001", "left"),
        ("exam_4", "a screen capture", "subject-001", ""),
        ("exam_5", "a report", "subject-001", ""),
        ("other/deep", "", "subject-002", ""),
    ]


@pytest.mark.parametrize(
    ("series", "names"),
    [("2", ["exam_2"]), ("pd fs", ["exam_2"]), ("Sagittal", ["exam_2"]), ("axial", ["exam_3", "other/deep"])],
)
def test_series_are_chosen_by_number_description_or_plane(export, series, names):
    assert [case.name for case in choose_scans(find_cases(export), series) if not case.skipped] == names


def test_a_series_over_two_folders_is_one_case_and_two_copies_are_two(tmp_path):
    for path in dicom_series(tmp_path / "split" / "a")[3:]:
        (tmp_path / "split" / "b").mkdir(exist_ok=True)
        path.rename(tmp_path / "split" / "b" / path.name)
    assert np.array_equal(read(tmp_path / "split").array, noise())
    dicom_series(tmp_path / "copies" / "1.2.3.4")
    shutil.copytree(tmp_path / "copies" / "1.2.3.4", tmp_path / "copies" / "1.2.3.5")
    assert [case.name for case in find_cases(tmp_path / "copies")] == ["1.2.3.4", "1.2.3.5"]


def test_a_file_without_a_preamble_is_read(tmp_path):
    for path in dicom_series(tmp_path):
        data = pydicom.dcmread(path)
        data.preamble, data.file_meta = None, pydicom.dataset.FileMetaDataset()
        data.save_as(path, implicit_vr=True, little_endian=True)
    assert np.array_equal(read(tmp_path).array, noise())


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
@pytest.mark.parametrize("compress", [False, True])
def test_a_path_that_is_not_utf8_is_read(tmp_path, compress):
    folder = tmp_path / os.fsdecode(b"M\xfcller")
    dicom_series(folder, edit=lambda _, data: compress and data.compress(pydicom.uid.RLELossless), RescaleSlope=2)
    assert np.array_equal(read(tmp_path).array, 2 * noise())


def test_real_vendor_series_load_as_expected(real_data):
    cases = real_data / "dicom-cases"
    known = [(folder / "series", folder / "expected.nii.gz") for folder in (cases / "readable").iterdir()]
    ambiguous = cases / "ambiguous" / "two-volumes-one-file"
    assert known
    for series, path in [*known, (ambiguous / "series", ambiguous / "expected-magnitude.nii.gz")]:
        expected = nib.load(path)
        found = read(series).on(Grid(expected.shape, expected.affine))
        values = expected.get_fdata()
        scale = values.max() / found.max() if path.parent == ambiguous else 1  # that one has Philips' private scale
        assert np.allclose(found * scale, values, rtol=1e-4), series
    for folder, cause in (
        (cases / "invalid" / "not-a-volume", "not a volume"),
        (cases / "invalid" / "uneven-spacing", "missing at"),
    ):
        with pytest.raises(ScanError, match=cause):
            read(folder)


def test_real_multi_echo_knee(real_data):
    folder = real_data / "knee-scans" / "multi-echo-dicom"
    first, last = read(folder, echo=1), read(folder, echo=8)
    assert only_case(folder).name == "multi-echo-dicom"
    assert first.array.shape[2] == 24 and first.grid.spacing[2] == pytest.approx(4, abs=0.01)
    assert first.grid.plane == "sagittal" and last.array.mean() < first.array.mean()
