"""Series as scanners, archives and anonymisers leave them."""

import itertools
import logging
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pydicom
import pytest
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset
from pydicom.tag import Tag
from pydicom.uid import generate_uid

import susan
from builders import WHOLE_FILE, affine, dicom_series, dicom_slice, noise, only_case, read, save
from susan.cases.selection import choose_scans, find_cases, label_maps
from susan.doubts import Cause
from susan.errors import ScanError
from susan.io.dicom.descriptions import shown_description
from susan.io.labels import read_labels
from susan.io.read import chosen_volume, read_echoes, read_map
from susan.io.segments import Segment
from susan.io.volume import Volume

MAP_TYPE = ["DERIVED", "PRIMARY", "T2 MAP"]
NO_UIDS = dict.fromkeys(("SeriesInstanceUID", "StudyInstanceUID", "SeriesNumber"))


def item(**tags):
    data = Dataset()
    data.update(tags)
    return [data]


def junk(**tags):
    """Return an edit that writes text into tags, past pydicom's checks."""

    def edit(_, data):
        for keyword, text in tags.items():
            value = text.encode().ljust(len(text) + len(text) % 2)
            kind = pydicom.datadict.dictionary_VR(keyword)
            data[keyword] = RawDataElement(Tag(keyword), kind, len(value), value, 0, False, True)
        data["PixelData"].VR = "OW"
        data.set_original_encoding(False, True, "iso8859")

    return edit


def enhanced(path, volumes, own, pixels=None, **tags):
    """Write one file with all `volumes`. `own` has the functional groups of each."""
    stacked = np.concatenate([volume.T for volume in volumes])
    data = dicom_slice(stacked, SeriesInstanceUID="1.5", NumberOfFrames=len(stacked))
    data.update({"SOPClassUID": pydicom.uid.EnhancedMRImageStorage} | tags)
    if pixels:
        for keyword in ("PixelData", "BitsStored", "HighBit", "PixelRepresentation"):
            del data[keyword]
        data.update({"BitsAllocated": 32, pixels: stacked.astype("<f4").tobytes()})
    data.SharedFunctionalGroupsSequence = item(
        PlaneOrientationSequence=item(ImageOrientationPatient=[-1, 0, 0, 0, -1, 0]),
        PixelMeasuresSequence=item(PixelSpacing=[1, 1], SliceThickness=3),
        FrameAnatomySequence=item(FrameLaterality="R"),
    )
    data.PerFrameFunctionalGroupsSequence = [
        item(PlanePositionSequence=item(ImagePositionPatient=[-5, 7, 11 + 3 * index]), **groups)[0]
        for groups in own
        for index in range(6)
    ]
    data.save_as(path, **WHOLE_FILE)


def in_ms(**tags):
    return item(MeasurementUnitsCodeSequence=item(CodeValue="ms"), **tags)


def echo_series(folder, **tags):
    for seed, time in enumerate((10, 20, 30)):
        dicom_series(folder, noise(seed=seed), prefix=f"e{9 - seed}", SeriesInstanceUID="1.5", EchoTime=time, **tags)


@pytest.mark.parametrize(("sequence", "is_gradient_echo"), [("SE", False), ("GR", True), ("RM", False)])
def test_an_echo_series_is_read_at_its_first_echo_whatever_it_is_called(tmp_path, sequence, is_gradient_echo):
    echo_series(tmp_path, SeriesDescription="T2MAP", ScanningSequence=sequence)
    scan, echoes = read(tmp_path), read_echoes(only_case(tmp_path))
    assert np.array_equal(scan.array, noise()) and scan.notes == ["echo 1 of 3 (TE 10 ms)"] and not scan.doubts
    assert echoes.times_ms.tolist() == [10, 20, 30] and echoes.is_gradient_echo is is_gradient_echo
    assert np.array_equal(echoes.signal, [noise(seed=seed) for seed in range(3)])


@pytest.mark.parametrize(
    "tags",
    [
        {"ImageType": MAP_TYPE, "EchoTime": 0},
        {"ImageType": ["DERIVED", "SECONDARY"], "EchoTime": 10},
        {"EchoTime": None},
        {"RescaleType": "ms", "EchoTime": 5},
        {"ImageType": ["ORIGINAL", "PRIMARY", "P"], "EchoTime": 5},
    ],
)
def test_a_map_or_phase_inside_an_echo_series_is_listed_last(tmp_path, tags):
    echo_series(tmp_path)
    dicom_series(tmp_path, noise(seed=7), SeriesInstanceUID="1.5", **tags)
    assert np.array_equal(read(tmp_path, echo=1).array, noise()) and np.array_equal(read(tmp_path).array, noise())
    assert [doubt.cause for doubt in read(tmp_path, echo=4).doubts] == [Cause.MODALITY]
    assert len(read_echoes(only_case(tmp_path)).times_ms) == 3
    if "P" not in tags.get("ImageType", ()):
        assert np.array_equal(read_map(only_case(tmp_path)).array, noise(seed=7))


@pytest.mark.parametrize("kind", [MAP_TYPE, ["ORIGINAL", "PRIMARY", "PHASE MAP", "P", "FFE"]])
def test_a_map_or_phase_series_is_skipped_until_it_is_chosen(tmp_path, kind):
    dicom_series(tmp_path / "in", ImageType=kind, SeriesNumber=7)
    case = only_case(tmp_path / "in", echo=1)
    assert "not an anatomical scan" in case.skipped and case.is_map == (kind == MAP_TYPE)
    assert only_case(tmp_path / "in", series="axial").skipped and not only_case(tmp_path / "in", series=7).skipped
    susan.inspect(tmp_path / "in", cases=(listed := tmp_path / "cases.csv"))
    assert only_case(listed, series=7).skipped
    listed.write_text(listed.read_text().replace("./in,no", "./in,yes"))
    assert not only_case(listed).skipped and read(listed).doubts[0].cause is Cause.MODALITY


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize(
    "mapping",
    [
        {"RealWorldValueSlope": 0.1, "RealWorldValueIntercept": 2.0},
        {"RealWorldValueLUTData": (np.arange(1000) / 10 + 2).tolist()},
    ],
)
def test_a_real_world_mapping_takes_the_place_of_rescaling(tmp_path, mapping, compress):
    tags = {"RescaleSlope": 3, "RescaleIntercept": 1, "RealWorldValueMappingSequence": in_ms(**mapping)}
    dicom_series(tmp_path, edit=lambda _, data: compress and data.compress(pydicom.uid.RLELossless), **tags)
    values = read_map(only_case(tmp_path))
    assert only_case(tmp_path).is_map and values.unit == "ms" and np.allclose(values.array, noise() / 10 + 2)


def test_a_parametric_map_of_floats_has_its_values_unit_and_side(tmp_path):
    own = {"RealWorldValueMappingSequence": in_ms(RealWorldValueSlope=1.0, RealWorldValueIntercept=0.0)}
    enhanced(tmp_path / "a", [noise() / 8], [own], "FloatPixelData", SOPClassUID="1.2.840.10008.5.1.4.1.1.30")
    case = only_case(tmp_path)
    assert case.is_map and case.side == "right" and read_map(case).unit == "ms"
    assert np.array_equal(read_map(case).array, noise() / 8)


@pytest.mark.parametrize(
    ("kinds", "listed"), [(("FAT", "WATER"), "1: TE 10 ms fat, 2: TE 10 ms water"), (("NONE", "NONE"), "repeat 2")]
)
def test_frames_are_told_apart_by_their_type_or_their_order(tmp_path, kinds, listed):
    types = [item(FrameType=["ORIGINAL", "PRIMARY", "T1", kind], ComplexImageComponent="MAGNITUDE") for kind in kinds]
    enhanced(tmp_path / "a", [noise(), noise(seed=1)], [{"MRImageFrameTypeSequence": one} for one in types])
    with pytest.raises(ScanError, match=f"{listed}.*--echo"):
        read(tmp_path)
    assert np.array_equal(read(tmp_path, echo=2).array, noise(seed=1))


@pytest.mark.parametrize("number", [lambda volume, index: 6 * volume + index, lambda volume, index: 2 * index + volume])
def test_files_are_told_apart_by_their_instance_numbers(tmp_path, number):
    for volume, prefix in enumerate("ba"):

        def edit(index, data, volume=volume):
            data.InstanceNumber = number(volume, index)

        paths = dicom_series(tmp_path, noise(seed=volume), prefix=prefix, edit=edit, SeriesInstanceUID="1.5")
    assert all(np.array_equal(read(tmp_path, echo=volume + 1).array, noise(seed=volume)) for volume in (0, 1))
    paths[2].unlink()
    with pytest.raises(ScanError, match=r"missing at position \(-5.0, 7.0, 17.0\)"):
        read(tmp_path, echo=1)


@pytest.mark.parametrize("folders", ["ab", "aa"])
@pytest.mark.parametrize(
    "edit",
    [
        lambda _, data: data.update(NO_UIDS),
        junk(SeriesInstanceUID="0000", SeriesNumber="Hidden", EchoTime="---", AcquisitionNumber="x", Modality="Hidden"),
        lambda _, data: data.update({"SeriesInstanceUID": "1.1", "SeriesNumber": None}),
        lambda _, data: data.update({"SeriesInstanceUID": generate_uid(), "StudyInstanceUID": generate_uid()}),
    ],
)
def test_each_scan_is_one_case_whatever_became_of_its_uids(tmp_path, folders, edit):
    for seed, folder in enumerate(folders):
        dicom_series(tmp_path / folder, noise(seed=seed), affine(origin=[7 * seed] * 3), str(seed), edit)
    cases = find_cases(tmp_path)
    assert not any(case.doubts for case in cases)
    found = [chosen_volume(case)[0].read().sum() for case in cases]
    assert sorted(found) == sorted(noise(seed=seed).sum() for seed in (0, 1))


def test_a_whole_volume_of_secondary_captures_is_read_and_a_mosaic_is_named(tmp_path):
    dicom_series(tmp_path / "a", SOPClassUID=pydicom.uid.SecondaryCaptureImageStorage)
    assert not only_case(tmp_path / "a").skipped and np.array_equal(read(tmp_path / "a").array, noise())
    dicom_series(tmp_path / "b", noise((8, 8, 1)), ImageType=["ORIGINAL", "PRIMARY", "M", "MOSAIC"])
    with pytest.raises(ScanError, match=r"Siemens mosaic.*convert"):
        read(tmp_path / "b")


def test_people_and_exams_are_told_apart_where_ids_are_placeholders(tmp_path):
    rows = [("Hidden", "1.1", "L"), ("Hidden", "1.2", "L"), ("anon7", "1.3", "L"), ("anon7", "1.3", "R")]
    rows += [("anon7", "1.4", "R"), ("anon7", "1.4", "R")]
    for index, (patient, study, side) in enumerate(rows):
        tags = {"PatientID": patient, "PatientName": "Anonymous^000", "StudyInstanceUID": study, "Laterality": side}
        dicom_series(tmp_path / str(index), StudyDate="20200102", StudyTime="0930", SeriesNumber=index, **tags)
    cases = find_cases(tmp_path)
    assert [case.subject[-1] + case.exam[-1] for case in cases] == ["11", "22", "33", "34", "35", "35"]
    assert cases[2].visit == cases[3].visit != cases[4].visit
    assert (cases[5].date, cases[5].series, cases[5].subject_is_numbered) == ("202001020930", "5", True)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("t2_tse_sag_fs 3mm", "t2_tse_sag_fs 3mm"),
        ("SagPDFS Li Bo", "SagPDFS *"),
        ("王伟 T1", "* T1"),
        ("JohnSmith_knee", "*_knee"),
        ("PD Müller 12.03.1961 MRN1234567", "PD *"),
        ("Cor Water", "Cor *"),
    ],
)
def test_only_words_that_describe_a_sequence_are_shown(text, shown):
    assert shown_description(text, "WATER^Ann 123") == shown


def test_a_series_is_chosen_by_its_whole_description(tmp_path):
    dicom_series(tmp_path, SeriesDescription="PD Zebulon")
    summary = susan.inspect(tmp_path, series="zebul").summary
    assert "1 of 1" in summary and "Zebulon" not in summary + repr(only_case(tmp_path))


def write_seg(folder, path):
    from susan.io.dicom.seg import encode_dicom_seg

    source, _ = chosen_volume(only_case(folder))
    mask = Volume((noise() % 3 * (np.arange(6) % 5 > 1)).astype(np.uint8), source.grid)
    path.write_bytes(encode_dicom_seg(mask, source, [Segment(1, "tibia", (0, 0, 0)), Segment(2, "größe", (9, 9, 9))]))
    return mask


@pytest.mark.parametrize("text", ["Hidden", "00000000", "--"])
def test_a_dicom_seg_leaves_junk_tags_blank_and_is_read_back(tmp_path, text):
    blank = ("PatientBirthDate", "PatientSex", "PatientAge", "StudyDate", "StudyTime")
    uids = ("SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
    edit = junk(**dict.fromkeys((*blank, *uids, "PatientWeight", "SeriesNumber", "SliceThickness"), text))
    dicom_series(tmp_path / "in", matrix=affine(angles=(0.2, 0.1, 0)), edit=edit)
    mask = write_seg(tmp_path / "in", tmp_path / "in_seg.dcm")
    seg = pydicom.dcmread(tmp_path / "in_seg.dcm")
    assert not any(seg.get(keyword) for keyword in blank) and seg.StudyInstanceUID.is_valid
    (case,) = label_maps(find_cases(tmp_path))
    labels = read_labels(case)
    assert case.name == "in_seg" and labels.array.shape == mask.array.shape
    assert np.array_equal(labels.on(mask.grid), mask.array)
    assert [one.name for one in choose_scans(find_cases(tmp_path)) if not one.skipped] == ["in"]
    save(tmp_path / "in_seg.nii.gz")
    assert [one.path.name for one in label_maps(find_cases(tmp_path))] == ["in_seg.nii.gz"]


@pytest.mark.parametrize(
    ("characters", "name"),
    [("ISO_IR 100", "Müller"), ("GB18030", "王^伟"), ("ISO_IR 144", "Юрий"), (["", "ISO 2022 IR 87"], "山田^太郎")],
)
def test_a_dicom_seg_keeps_text_in_any_character_set(tmp_path, characters, name):
    keywords = ("PatientName", "StudyDescription", "OtherPatientNames")
    capture = {"SOPClassUID": pydicom.uid.SecondaryCaptureImageStorage}
    dicom_series(tmp_path / "in", SpecificCharacterSet=characters, **capture, **dict.fromkeys(keywords, name))
    write_seg(tmp_path / "in", tmp_path / "a.dcm")
    seg = pydicom.dcmread(tmp_path / "a.dcm")
    assert [str(seg.get(keyword)) for keyword in keywords] == [name] * 3


def test_no_name_is_printed_even_where_another_thread_undoes_the_warning_filters(tmp_path, monkeypatch, caplog):
    dicom_series(tmp_path / "in", edit=junk(PatientName="Quillfeather", PatientBirthDate="Quillfeather"))
    printed = []
    monkeypatch.setattr(warnings, "warn", lambda message, *_, **__: printed.append(str(message)))
    paths = [tmp_path / f"{index}.dcm" for index in range(3)]
    with caplog.at_level(logging.INFO), ThreadPoolExecutor(3) as pool:
        list(pool.map(write_seg, itertools.repeat(tmp_path / "in"), paths))
    assert "Quillfeather" not in caplog.text + "".join(printed)
    assert pydicom.dcmread(paths[0]).PatientName == "Quillfeather"


def test_bits_that_are_not_stored_do_not_count(tmp_path):
    dicom_series(tmp_path, (noise() - 500) & 0x0FFF | 0x4000, BitsStored=12, HighBit=11)
    assert np.array_equal(read(tmp_path).array, noise() - 500)
