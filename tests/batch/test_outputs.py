"""Whole batches, with a stand-in for the network: who is who, and that nothing is lost."""

import hashlib
import shutil

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

import susan
from builders import affine, dicom_series, noise, save, table, voxels
from susan.batch.outputs import Outputs
from susan.batch.parts import Part
from susan.batch.runner import Batch, Product
from susan.batch.sameness import Sample
from susan.cases.inputs import chosen_scans
from susan.cases.provenance import batch_masks
from susan.io.atomic import read_json, write_json
from susan.io.nifti import encode_nifti
from susan.io.read import fingerprint, read_scan
from susan.io.tables import write_table
from susan.knee.morphometry.measuring import Measures
from susan.reports.case_views import CaseViews


def segment(scans, output, anonymise=False, formats=(), weights="w", meanwhile=lambda: None):
    cases = chosen_scans(scans)

    def work(index):
        scan = read_scan(cases[index])
        meanwhile()
        mask = scan.with_array((scan.array > 500).astype(np.uint8))
        return Product(encode_nifti(mask), scan.notes, [], CaseViews(b""), sample=Sample.of(scan))

    batch = Batch(output, "_seg.nii.gz", weights, "s", ["bright"], anonymise)
    return Outputs(batch, cases, formats, Part(), Measures.of_batch).run(work, weights, {})


def patient(folder, name, visit=1, date="20200101", **tags):
    number = int(hashlib.sha256(f"{name}{visit}".encode()).hexdigest()[:6], 16)
    dicom_series(folder, noise(seed=number), PatientID=name, StudyInstanceUID=f"1.{number}", StudyDate=date, **tags)


def stored_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("anonymise", [False, True])
def test_a_subject_stays_one_person_over_calls_and_its_visits_keep_their_order(tmp_path, anonymise):
    patient(tmp_path / "first/a", "MRN71", date="20210505")
    patient(tmp_path / "first/b", "MRN72")
    patient(tmp_path / "second/c", "MRN73")
    patient(tmp_path / "second/d", "MRN71", visit=2, date="20190101", SeriesNumber=7)
    for name in ("first", "second", "first"):
        segment(tmp_path / name, out := tmp_path / "out", anonymise)
    for name in ("results", "measures"):
        a, b, c, d = table(out / f"{name}.csv")
        assert a["subject"] == d["subject"] and len({row["subject"] for row in (a, b, c)}) == 3
        assert len({row["exam"] for row in (a, b, c, d)}) == 4 and d["series"] == "7"
    a, _, _, d = (mask for mask, _ in batch_masks(out))
    assert a.order[0] - d.order[0] == 855
    assert not any(text in stored_bytes(out) for text in (b"MRN7", b"20210505"))


def test_nothing_in_an_anonymised_output_matches_without_the_key_which_keeps_a_users_columns(tmp_path):
    scan = save(tmp_path / "in/sub-smith/ses-20200131/anat/smith_pd.nii")
    segment(tmp_path / "in", out := tmp_path / "out", anonymise=True)
    secrets = [hashlib.sha256(text.encode()).hexdigest() for text in (str(scan.resolve()), "sub-smith")]
    secrets += [fingerprint(chosen_scans(scan)[0]), "smith", "20200131"]
    assert not any(text.encode() in stored_bytes(out) for text in secrets)
    (row,) = table(key := tmp_path / "out-key.csv")
    assert row["secret"].encode() not in stored_bytes(out)
    write_table(key, [*row, "Group"], [row | {"Group": "treated"}])
    segment(tmp_path / "in", out, anonymise=True, meanwhile=pytest.fail)
    assert table(key)[0]["Group"] == "treated"


@pytest.mark.parametrize("is_dicom", [False, True])
@pytest.mark.parametrize("is_corrected", [False, True])
def test_a_second_patient_at_the_same_path_is_refused_and_the_first_keeps_its_figures(tmp_path, is_dicom, is_corrected):
    def insert(name, seed):
        shutil.rmtree(tmp_path / "disc", ignore_errors=True)
        if is_dicom:
            patient(tmp_path / "disc/knee", name)
        else:
            save(tmp_path / "disc/knee.nii", noise(seed=seed))
        return segment(tmp_path / "disc", tmp_path / "out")

    (first,) = insert("MRN1", 1).rows
    mask = tmp_path / "out" / first.mask
    if is_corrected:
        save(mask, np.ones(noise().shape, np.uint8))
    before = mask.read_bytes()
    (second,) = insert("MRN2", 2).rows
    assert second.status == "failed" and "belongs to another scan" in second.notes and mask.read_bytes() == before
    assert [row["mask"] for row in table(tmp_path / "out/results.csv")] == [first.mask, ""]
    assert [row["subject"] for row in table(tmp_path / "out/measures.csv")] == [first.subject]
    assert (second.subject != first.subject) == is_dicom


def test_a_mask_that_is_saved_while_its_case_is_redone_stays(tmp_path):
    scan = save(tmp_path / "in/a.nii")
    segment(scan, out := tmp_path / "out")
    correction = np.ones(noise().shape, np.uint8)
    (row,) = segment(scan, out, weights="new", meanwhile=lambda: save(out / "a_seg.nii.gz", correction)).rows
    assert voxels(out / "a_seg.nii.gz").all() and row.status == "check"
    assert table(out / "measures.csv")[0]["verdict"] == "corrected"


def test_a_case_whose_record_is_cut_off_is_named_until_it_is_redone(tmp_path):
    first = save(tmp_path / "a.nii")
    segment(first, out := tmp_path / "out")
    (record,) = (out / ".susan").glob("*.json")
    record.write_bytes(record.read_bytes()[:50])
    segment(save(tmp_path / "b.nii"), out)
    assert "record of this mask is damaged" in table(out / "results.csv")[0]["notes"]
    assert [row["case"] for row in table(out / "measures.csv")] == ["a", "b"]
    assert segment(first, out).rows[0].status == "ok" and read_json(record)["row"]["case"] == "a"


def test_an_older_anonymised_batch_loses_its_plain_digests(tmp_path):
    scan = save(tmp_path / "a.nii")
    segment(scan, out := tmp_path / "out", anonymise=True)
    (path,) = (out / ".susan").glob("*.json")
    plain = {"origin": hashlib.sha256(bytes(scan.resolve())).hexdigest(), "scan": fingerprint(chosen_scans(scan)[0])}
    write_json(path, {name: value for name, value in read_json(path).items() if name != "is_sealed"} | plain)
    assert segment(scan, out, anonymise=True).rows[0].status == "ok"
    assert not any(digest.encode() in stored_bytes(out) for digest in plain.values())


@pytest.mark.parametrize("codes", [(1, 2), (0, 0)])
def test_a_slicer_file_overlays_its_scan_in_itk_whatever_the_forms_say_and_comes_back(tmp_path, codes):
    image = nib.Nifti1Image(noise(), None)
    image.header.set_qform(affine(origin=(15, -7, 11)), codes[0])
    image.header.set_sform(affine(), codes[1])
    nib.save(image, scan := tmp_path / "a.nii")
    segment(scan, out := tmp_path / "out", formats=["slicer"])
    shown, copy = (sitk.ReadImage(path) for path in (scan, out / "a.seg.nrrd"))
    assert copy.GetOrigin() + copy.GetDirection() == pytest.approx(shown.GetOrigin() + shown.GetDirection(), abs=1e-4)
    copy[:4, :, :] = 0
    sitk.WriteImage(copy, out / "a.seg.nrrd")
    corrected = (noise() > 500) & (np.arange(12) >= 4)[:, None, None]
    assert susan.measure(out, tmp_path / "measures").rows[0].volume_mm3 == 3 * corrected.sum()
    image = nib.Nifti1Image(corrected.astype(np.uint8), None, image.header)
    nib.save(image, save(tmp_path / "labels/a.nii"))
    assert susan.evaluate(out, tmp_path / "labels", tmp_path / "scores").rows[0].dice == 1


def test_a_series_of_echoes_needs_no_option_and_gives_its_t2_and_a_rejected_mask_is_not_measured(tmp_path):
    for time in (10, 20, 30, 40, 50):
        signal = (noise() + 2500) * np.exp(-time / 35)
        dicom_series(tmp_path / "in/a", signal.round(), prefix=f"e{time}", EchoTime=time, SeriesInstanceUID="1.5")
    save(tmp_path / "in/b.nii")
    a, _ = segment(tmp_path / "in", out := tmp_path / "out").rows
    assert "echo 1 of 5" in a.notes and voxels(out / "a_T2map.nii.gz") == pytest.approx(35, abs=0.1)
    a, b = susan.measure(out, tmp_path / "measures").rows
    assert a.t2_ms == pytest.approx(35, abs=0.1) and "t2_ms" not in b
    (out / "ratings.csv").write_text("case,rating\na,rejected\n")
    outcome = susan.measure(out, tmp_path / "measures")
    assert [row.case for row in outcome.rows] == ["b"] and "1 rejected" in outcome.summary
