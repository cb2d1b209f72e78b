"""NIfTI, MetaImage and NRRD."""

import gzip
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from builders import affine, noise, only_case, read, save
from susan.errors import ScanError, UsageError
from susan.io.labels import label_names, parse_label_map, read_labels
from susan.io.nifti import encode_nifti
from susan.io.read import fingerprint

SPACINGS = st.tuples(*[st.floats(0.2, 6)] * 3)
ANGLES = st.tuples(*[st.floats(-3.1, 3.1)] * 3)


def convert(source, path, compress=False):
    sitk.WriteImage(sitk.ReadImage(str(source)), str(path), compress)
    return path


@given(SPACINGS, ANGLES, st.sampled_from([".nii", ".nii.gz", ".mha", ".mhd", ".nrrd", ".nhdr"]))
def test_every_format_gives_the_same_voxels_at_the_same_place(spacing, angles, suffix):
    with tempfile.TemporaryDirectory() as folder:
        source = save(Path(folder, "a.nii"), noise(), affine(spacing, angles))
        volume = read(convert(source, Path(folder, f"b{suffix}")))
    assert np.array_equal(volume.array, noise())
    assert np.allclose(volume.grid.affine, affine(spacing, angles), atol=1e-3)


def test_an_output_keeps_both_forms_and_none_of_the_header_text(tmp_path):
    image = nib.Nifti1Image(noise(), None)
    image.set_qform(affine(), 1)
    image.set_sform(affine(angles=(0.3, 0, 0)), 4)
    image.header["descrip"] = image.header["db_name"] = "Quillfeather"
    nib.save(image, tmp_path / "a.nii")
    volume = read(tmp_path / "a.nii")
    content = gzip.decompress(encode_nifti(volume))
    written = nib.Nifti1Image.from_bytes(content)
    assert np.allclose(volume.grid.affine, affine(angles=(0.3, 0, 0)), atol=1e-5)
    assert np.allclose(written.get_qform(), affine()) and np.allclose(written.get_sform(), image.get_sform())
    assert (written.header["qform_code"], written.header["sform_code"]) == (1, 4)
    assert b"Quillfeather" not in content


def test_a_header_in_metres_is_read_in_millimetres(tmp_path):
    image = nib.Nifti1Image(noise(), affine((0.001, 0.001, 0.003)))
    image.header.set_xyzt_units("meter")
    nib.save(image, tmp_path / "a.nii")
    assert np.allclose(read(tmp_path / "a.nii").grid.spacing, (1, 1, 3))


def test_rounded_cosines_pass_and_shear_is_refused(tmp_path):
    assert read(save(tmp_path / "a.nii", matrix=affine(angles=(0.3, 0.2, 0.1)).round(3))).array.shape == (12, 10, 6)
    sheared = affine()
    sheared[1, 2] = 0.5
    with pytest.raises(ScanError, match=r"sheared by 9\.5 degrees"):
        read(save(tmp_path / "b.nii", matrix=sheared))


def test_broken_voxels_take_their_neighbours_value_and_are_counted(tmp_path):
    clean = np.indices((30, 30, 10)).sum(0).astype(np.float32)
    broken = clean.copy()
    broken[3, 4, 5], broken[8, 8, 2], broken[20, 9, 7] = np.nan, -np.inf, 1e9
    volume = read(save(tmp_path / "a.nii", broken))
    assert np.array_equal(volume.array, clean)
    assert volume.notes[0].startswith("2 non-finite") and volume.notes[1].startswith("1 voxels")


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.full((8, 8, 8), 7, np.int16), "constant"),
        (np.full((8, 8, 8), np.nan, np.float32), "finite"),
        (noise((8, 8, 1)), "single slice"),
        (noise((8, 8)), "single slice"),
        (noise((8, 3, 8)), "only 3 slices"),
        (np.zeros((8, 8, 8), [("R", "u1"), ("G", "u1"), ("B", "u1")]), "RGB"),
        (noise().astype(np.complex64), "complex"),
    ],
)
def test_what_is_no_volume_is_refused_by_name(tmp_path, array, cause):
    with pytest.raises(ScanError, match=cause):
        read(save(tmp_path / "a.nii.gz", array))


def test_colour_is_refused_in_itk_formats(tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(noise((6, 6, 6, 3)).astype(np.uint8), True), str(tmp_path / "a.mha"))
    with pytest.raises(ScanError, match="RGB"):
        read(tmp_path / "a.mha")


def test_a_fourth_axis_of_one_and_blank_slices_are_fine(tmp_path):
    array = noise()
    array[..., 2:4] = 0
    assert np.array_equal(read(save(tmp_path / "a.nii", array[..., None])).array, array)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_one_of_several_volumes_must_be_chosen(tmp_path, suffix):
    array = noise((8, 7, 6, 2))
    path = convert(save(tmp_path / "a.nii", array), tmp_path / f"b{suffix}")
    for echo in (None, 3):
        with pytest.raises(ScanError, match=r"2 echoes.*--echo"):
            read(path, echo=echo)
    assert np.array_equal(read(path, echo=2).array, array[..., 1])


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".mha", ".nrrd", ".mhd"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.6, 0.97])
def test_a_cut_off_file_is_refused(tmp_path, suffix, compress, kept):
    path = convert(save(tmp_path / "a.nii", noise((30, 30, 10))), tmp_path / f"b{suffix}", compress)
    cut = next(tmp_path.glob("b.*raw")) if suffix == ".mhd" else path
    cut.write_bytes(cut.read_bytes()[: int(kept * cut.stat().st_size)])
    with pytest.raises(ScanError, match="cut off"):
        read(path)


def test_a_huge_claim_is_refused_from_the_header(tmp_path):
    header = nib.load(save(tmp_path / "a.nii")).header
    header.set_data_shape((30000, 30000, 30000))
    (tmp_path / "b.nii").write_bytes(header.binaryblock + bytes(100))
    text = "NDims = 3\nDimSize = 30000 30000 30000\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    (tmp_path / "b.mha").write_text(text)
    for name in ("b.nii", "b.mha"):
        with pytest.raises(ScanError, match="too large"):
            read(tmp_path / name)


def test_the_fingerprint_covers_detached_voxels(tmp_path):
    path = convert(save(tmp_path / "a.nii"), tmp_path / "b.mhd")
    before = fingerprint(only_case(path))
    (tmp_path / "b.raw").write_bytes(noise(seed=1).tobytes())
    assert fingerprint(only_case(path)) != before


def test_labels_are_rounded_and_strangers_are_refused_or_mapped(tmp_path):
    array = np.zeros((4, 4, 4), np.float32)
    array[0, 0, :3] = 0.988, 2.024, 25
    case = only_case(save(tmp_path / "a.nii", array))
    with pytest.raises(ScanError, match=r"label 25.*--label_map"):
        read_labels(case, 4)
    assert read_labels(case, 4, parse_label_map("25:3, 1:2, 2:1")).array[0, 0].tolist() == [2, 1, 3, 0]
    with pytest.raises(ScanError, match="not a label map"):
        read_labels(only_case(save(tmp_path / "b.nii", array + 0.5)))


@pytest.mark.parametrize("names", ["$print(1)", "a,@b", "a#b", "a,a", "a,,b", "background,a", "1,2"])
def test_label_names_that_could_be_misread_are_refused(names):
    with pytest.raises(UsageError, match="--labels"):
        label_names(names)
