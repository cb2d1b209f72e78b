"""Files and layouts as other tools and data sets leave them."""

import json
import logging

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

import susan
from builders import affine, dicom_series, noise, only_case, read, save, table
from susan.cases.inputs import labelled_scans
from susan.cases.pairing import pair
from susan.cases.selection import choose_scans, find_cases, label_maps
from susan.errors import ScanError, UsageError
from susan.io.read import fingerprint, read_echoes, read_map
from susan.io.tables import write_table


def with_sidecar(path, array, **fields):
    save(path.with_suffix(".nii.gz"), array)
    path.with_suffix(".json").write_text(json.dumps(fields))


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


@pytest.mark.parametrize(
    ("stems", "name", "is_gradient_echo"),
    [
        ([f"sub-1_echo-{n}_MEGRE" for n in (1, 2, 10)], "sub-1_MEGRE", True),
        (["knee_T2map_e1", "knee_T2map_e2", "knee_T2map_e3"], "knee_T2map", False),
        (["knee", "knee_e2", "knee_e3"], "knee", False),
    ],
)
def test_a_file_for_each_echo_is_one_case(tmp_path, stems, name, is_gradient_echo):
    for seed, stem in enumerate(stems):
        with_sidecar(tmp_path / stem, noise(seed=seed), EchoTime=0.01 * (seed + 1))
    case = only_case(tmp_path)
    echoes, before = read_echoes(case), fingerprint(case)
    assert (case.name, case.skipped, read(tmp_path).notes) == (name, "", ["echo 1 of 3 (TE 10 ms)"])
    assert echoes.times_ms.tolist() == [10, 20, 30] and echoes.is_gradient_echo is is_gradient_echo
    assert np.array_equal(echoes.signal, [noise(seed=seed) for seed in range(3)])
    with_sidecar(tmp_path / stems[2], noise(seed=2), EchoTime=0.04)
    assert fingerprint(case) != before


def test_one_file_may_list_its_echo_times(tmp_path):
    array = noise((8, 8, 8, 3))
    with_sidecar(tmp_path / "a_T2map", array, EchoTime=[0.006, 0.002, 0.004])
    echoes = read_echoes(only_case(tmp_path))
    assert np.array_equal(read(tmp_path).array, array[..., 1]) and np.array_equal(echoes.signal[2], array[..., 0])
    assert echoes.is_gradient_echo
    (tmp_path / "a_T2map.json").write_text("{")
    assert read_echoes(only_case(tmp_path)) is None and not only_case(tmp_path).skipped
    with pytest.raises(ScanError, match="--echo"):
        read(tmp_path)


def test_files_without_echo_times_stay_apart_and_one_volume_has_no_echo_note(tmp_path):
    save(tmp_path / "a_e1.nii")
    assert not read(save(tmp_path / "a_e2.nii"), echo=2).notes and len(find_cases(tmp_path)) == 2


def test_maps_and_phase_are_known_by_suffix_or_sidecar(tmp_path):
    with_sidecar(tmp_path / "a_T2map", noise(), Units="s")
    with_sidecar(tmp_path / "b", noise(), ImageType=["DERIVED", "PRIMARY", "T2 MAP"])
    with_sidecar(tmp_path / "c_T2map", noise(), ImageType=["ORIGINAL", "PRIMARY", "M"])
    with_sidecar(tmp_path / "d_e1_ph", noise(), EchoTime=0.01)
    touch(tmp_path, "e_part-phase_MEGRE.nii", "f_T2starmap.nii", "g_regions.nii", "g_seg.nii")
    cases = choose_scans(find_cases(tmp_path), series=2)
    assert [case.name[0] for case in cases if case.is_map] == ["a", "b", "f"]
    assert [case.name[0] for case in cases if not case.skipped] == ["c"] and read_map(cases[0]).unit == "s"
    assert [case.name for case in label_maps(find_cases(tmp_path))] == ["g_seg"]


def test_a_path_says_whose_scan_it_is(tmp_path):
    names = ["patient7/V01/sag", "revisit/overview", "sub-01/ses-b/anat/t2", "subject01_baseline", "subject01_month24"]
    touch(tmp_path, *(f"{name}.nii" for name in names))
    assert [(case.person, case.exam, case.series) for case in find_cases(tmp_path)] == [
        ("patient7", "V01", "sag"),
        ("", "", "overview"),
        ("sub-01", "ses-b", "t2"),
        ("subject01", "baseline", "subject01_baseline"),
        ("subject01", "month24", "subject01_month24"),
    ]
    (case,) = find_cases(tmp_path / "sub-01/ses-b")
    assert (case.subject, case.visit, case.subject_is_numbered) == ("sub-01", "ses-b", False)


def test_archives_and_other_formats_get_a_row_and_rename_nothing(tmp_path):
    save(tmp_path / "a.nii")
    touch(tmp_path, "a.zip", "b.PAR", "b.REC", "logo.png", "notes.txt", *(f"c/{n}.jpg" for n in range(4)))
    touch(tmp_path, "d/Quillfeather1.dcm.gz", "d/Quillfeather2.dcm.gz")
    outcome = susan.inspect(tmp_path)
    assert [row["case"] for row in outcome.rows] == ["a", "a.zip", "b.PAR", "c/jpg files", "d/gz files"]
    assert ["unpack" in row["notes"] for row in outcome.rows] == [False, True, False, False, True]
    assert outcome.summary.count("convert it") == 2 and outcome.exit_code == 0


def test_bids_label_maps_pair_with_their_scans(tmp_path):
    images = ["sub-01/anat/sub-01_PDw", "sub-02/anat/sub-02_acq-sag_T2w"]
    labels = [
        "derivatives/manual/sub-01/anat/sub-01_dseg",
        "derivatives/manual/sub-02/anat/sub-02_acq-sag_desc-knee_dseg",
    ]
    touch(tmp_path, *(f"{name}.nii.gz" for name in images + labels))
    assert [case.name for case in choose_scans(find_cases(tmp_path)) if not case.skipped] == images
    assert [case.name for case in label_maps(find_cases(tmp_path))] == labels
    assert [(image.name, label.name) for image, label in labelled_scans(tmp_path)] == [
        *zip(images, labels, strict=True)
    ]
    touch(tmp_path, "sub-01/anat/sub-01_T1w.nii.gz")
    with pytest.raises(UsageError, match="all pair by one name"):
        labelled_scans(tmp_path)


def test_oai_zib_masks_pair_by_their_number(tmp_path):
    touch(tmp_path, "a/9000001_seg.nii.gz", "b/9000001.segmentation_masks.mhd")
    assert len(pair(find_cases(tmp_path / "a"), find_cases(tmp_path / "b")).pairs) == 1
    assert only_case(tmp_path / "b").skipped == "a label map"


@pytest.mark.parametrize("stem", ["s", "knée "])
@pytest.mark.parametrize("is_listed", [False, True])
def test_a_metaimage_with_a_file_a_slice_is_read(tmp_path, is_listed, stem):
    folder = tmp_path / stem.strip()
    folder.mkdir()
    names = [f"{stem}{index + 1:02}.raw" for index in range(6)]
    for name, pixels in zip(names, noise().T, strict=True):
        (folder / name).write_bytes(pixels.astype("<i2").tobytes())
    files = "\n".join(["LIST", *names]) if is_listed else f"{stem}%02d.raw 1 6 1"
    text = f"NDims = 3\nDimSize = 12 10 6\nElementType = MET_SHORT\nElementDataFile = {files}\n"
    (folder / "a.mhd").write_text(text, "utf-8")
    before = fingerprint(only_case(folder))
    assert np.array_equal(read(folder).array, noise())
    (folder / names[3]).write_bytes(bytes(240))
    assert fingerprint(only_case(folder)) != before
    (folder / names[3]).unlink()
    with pytest.raises(ScanError, match=r"04\.raw, which is missing"):
        read(folder)


@pytest.mark.parametrize("suffix", [".mha", ".mhd", ".nrrd", ".nhdr"])
def test_itk_is_never_given_a_path_that_is_not_ascii(tmp_path, monkeypatch, suffix):
    (tmp_path / "a").mkdir()
    sitk.WriteImage(sitk.GetImageFromArray(noise().T), tmp_path / "a" / f"b{suffix}", True)
    (tmp_path / "a").rename(tmp_path / "Müller")
    given, name_file = [], sitk.ImageFileReader.SetFileName
    monkeypatch.setattr(
        sitk.ImageFileReader, "SetFileName", lambda self, name: given.append(name) or name_file(self, name)
    )
    assert np.array_equal(read(tmp_path).array, noise()) and given and "".join(given).isascii()


def test_input_past_a_limit_is_refused_and_the_rest_goes_on(tmp_path, monkeypatch):
    header = nib.load(save(tmp_path / "a.nii")).header
    header.set_data_shape((4, 4, 4, 5000, 3000))
    (tmp_path / "b.nii").write_bytes(header.binaryblock + bytes(100))
    save(tmp_path.joinpath(*"c" * 50, "deep.nii"))
    save(tmp_path / "d.nii", noise((9, 9, 9)))
    monkeypatch.setattr("susan.io.read.mend_voxels", lambda array: [] if len(array) == 12 else bytes(2**60))
    notes = [row["notes"] for row in susan.inspect(tmp_path).rows]
    assert notes[0] == "" and "limit is 1024" in notes[1] and "limit is 40" in notes[2] and "memory" in notes[3]


@pytest.fixture
def listed(tmp_path):
    """Return a function that edits the rows of a case list, which has two DICOM patients and a file."""
    for index, patient in enumerate("aab"):
        dicom_series(tmp_path / "in" / str(index), PatientID=patient, StudyInstanceUID=f"1.{index}")
    save(tmp_path / "in" / "3.nii")
    susan.inspect(tmp_path / "in", cases=tmp_path / "first.csv")

    def edit(*changes, name="cases.csv"):
        rows = [row | change for row, change in zip(table(tmp_path / "first.csv"), [*changes, *[{}] * 4], strict=False)]
        write_table(tmp_path / name, list(rows[0]), rows)
        return tmp_path / name

    return edit


def test_rows_with_one_subject_and_exam_are_one_person_and_visit(listed):
    cases = find_cases(listed({}, {"exam": "exam-001"}, {"subject": "Ann"}, {"subject": "subject-001", "exam": "m12"}))
    assert cases[0].person == cases[1].person == cases[3].person != cases[2].person
    assert cases[0].visit == cases[1].visit != cases[3].visit
    assert [case.subject_is_numbered for case in cases] == [True, True, False, True]
    assert [case.exam_is_numbered for case in cases] == [True, True, True, False]


@pytest.mark.parametrize("name", ["cases.tsv", "cases.TXT"])
def test_a_list_may_have_other_names_sides_and_an_orientation(listed, name):
    path = listed({"side": "Lt"}, {"side": "links"}, {"side": "RT."}, {"orientation": "pil"}, name=name)
    path.write_text(path.read_text().replace(",", "\t"))
    cases = choose_scans(find_cases(path), orientation="RAS")
    assert [case.side or case.orientation for case in cases] == ["left", "left", "right", "PIL"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"side": "both"}, "side is left, right"),
        ({"orientation": "RRS"}, "--orientation is three"),
        ({"orientation": "RAS"}, "orientation is for files"),
        ({"notes": "x" * 200_000}, "a quote is not closed.*more than 131072"),
    ],
)
def test_a_bad_cell_is_refused_with_its_row(listed, change, cause):
    with pytest.raises(UsageError, match=f"line 3: {cause}"):
        find_cases(listed({}, change))


@pytest.mark.parametrize("later", ["", "5CLOSE"])
def test_an_open_quote_never_swallows_rows(listed, later):
    path = listed({}, {"notes": "OPENsee"}, {"notes": later})
    path.write_text(path.read_text().replace("OPEN", '"').replace("CLOSE", '"'))
    with pytest.raises(UsageError, match="line 3: a quote is not closed"):
        find_cases(path)
    assert len(find_cases(listed({"notes": 'two\nlines, and a "quote"'}))) == 4


def test_a_cohorts_orientation_reaches_only_targets_with_a_header_like_the_sources(tmp_path, caplog):
    from susan.training.cohort import Cohort

    save(tmp_path / "source/image-001.nii")
    save(tmp_path / "source/labels-001.nii", noise() % 2)
    save(tmp_path / "target/alike.nii", noise(seed=1))
    save(tmp_path / "target/empty.nii", noise(seed=2), np.diag([-1, -1, 3, 1]))
    save(tmp_path / "target/sound.nii", noise(seed=3), affine(angles=(0, np.pi / 2, 0)))
    with caplog.at_level(logging.INFO, "susan"):
        cohort = Cohort(tmp_path / "source", tmp_path / "target", ["bone"], needs_target=True, orientation="PIL")
    assert cohort.planes == ["sagittal"] and [one.image.orientation for one in cohort.target] == ["PIL", "PIL", ""]
    assert "sound keeps the axes" in caplog.text


def test_a_list_finds_a_name_whose_accents_are_stored_differently(tmp_path):
    touch(tmp_path, "in/kn\u00e9e.nii")
    (tmp_path / "cases.csv").write_text("case,use,input\nkne\u0301e,yes,in\n", "utf-8")
    assert not only_case(tmp_path / "cases.csv").skipped
