import gzip
import logging
import shutil

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from nibabel.eulerangles import euler2mat

import susan
from builders import AXIS_ORDERS, PATIENT, dicom_series, noise, read, save, table, voxels
from susan.analysis.metrics import dice
from susan.errors import UsageError


@pytest.fixture(scope="module")
def scan(knees):
    return read(knees / "source/images/knee000.nii.gz")


def statuses(output):
    return {row["case"]: row["status"] for row in table(output / "results.csv")}


def test_masks_find_the_bones_with_either_network(run, knees, tmp_path):
    for contrast in ("target", "source"):
        susan.segment(knees / "source/images", tmp_path / contrast, model=run, contrast=contrast)
        mask = voxels(tmp_path / contrast / "knee000_seg.nii.gz")
        truth = voxels(knees / "source/labels/knee000.nii.gz")
        assert mask.dtype == np.uint8 and min(dice(mask == label, truth == label) for label in (1, 3)) > 0.6


def test_one_scan_saved_in_any_way_gives_one_mask_on_its_own_grid(run, scan, tmp_path):
    oblique = nib.affines.from_matvec(euler2mat(0.2, -0.1, 0.3)) @ scan.grid.affine
    folder, dirty = tmp_path / "in", scan.array.copy()
    dirty[5, 30, 30], dirty[6, 20, 40], dirty[2, 2, 2] = np.nan, 1e12, np.inf
    clean = save(folder / "clean.nii.gz", scan.array, oblique)
    for index, order in enumerate(AXIS_ORDERS):
        save(folder / f"order{index}.nii", scan.array, oblique, order)
    for name, array in {"dirty": dirty, "tiny": scan.array * 1e-25, "huge": scan.array * 1e25 - 1e27}.items():
        save(folder / f"{name}.nii", array, oblique)
    sitk.WriteImage(sitk.ReadImage(str(clean)), str(folder / "meta.mha"))
    stack = nib.load(clean).as_reoriented([[2, 1], [0, 1], [1, -1]])
    dicom_series(folder / "dicom", stack.get_fdata(), stack.affine)
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    outcome = susan.segment(folder, tmp_path / "out", model=run)
    expected = read(tmp_path / "out/clean_seg.nii.gz")
    assert outcome.exit_code == 0 and len(outcome.rows) == 54
    for row in outcome.rows:
        mask = read(tmp_path / "out" / row.mask)
        assert (mask.on(expected.grid) != expected.array).sum() <= (20 if row.case == "dirty" else 2), row.case
        if row.case.startswith("order"):
            assert np.array_equal(mask.grid.affine, nib.load(folder / f"{row.case}.nii").affine)
    assert "2 non-finite" in next(row.notes for row in outcome.rows if row.case == "dirty")
    assert before == {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_mixed_folder_gets_a_row_a_case_and_bad_scans_stop_nothing(run, scan, tmp_path):
    folder = tmp_path / "in"
    good = save(folder / "good.nii.gz", scan.array, scan.grid.affine)
    (folder / "cut.nii.gz").write_bytes(good.read_bytes()[:5000])
    save(folder / "noise.nii", noise((40, 40, 10)))
    save(folder / "echoes.nii", noise((8, 8, 8, 2)))
    save(folder / "both.nii", np.concatenate([scan.array, scan.array[::-1]]), scan.grid.affine)
    dicom_series(folder / "scout", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    (alone,) = susan.segment(good, tmp_path / "alone", model=run).rows
    for _ in range(2):  # the second call must not take the first one's masks for scans
        assert susan.segment(folder, folder / "out", model=run).exit_code == 1
        found = statuses(folder / "out")
        assert found.pop("good") == alone.status
        assert found == {"both": "check", "cut": "failed", "echoes": "failed", "noise": "check", "scout": "skipped"}
    both = voxels(folder / "out/both_seg.nii.gz")
    assert (both[:12] == 1).sum() == pytest.approx((both[12:] == 1).sum(), rel=0.1) and (both == 1).any()
    assert "the scan is axial, but the model learned from sagittal" in (folder / "out/results.csv").read_text()
    assert len(list((folder / "out").glob("*.nii.gz"))) == 3
    assert susan.segment(folder / "scout", tmp_path / "none", model=run).exit_code == 1
    assert "skipped: a label map" in susan.inspect(folder / "out" / "good_seg.nii.gz").summary
    for output in (folder, folder / "scout"):
        with pytest.raises(UsageError, match="another folder"):
            susan.segment(folder, output, model=run)


def test_names_stay_text(run, scan, tmp_path):
    for name in ("<script>", "=1+1", "@a", "$b#c"):
        save(tmp_path / "$in#1" / f"{name}.nii", scan.array, scan.grid.affine)
    outcome = susan.segment(tmp_path / "$in#1", tmp_path / "@out,2", model=run)
    assert set(statuses(tmp_path / "@out,2")) == {"<script>", "'=1+1", "'@a", "$b#c"}
    report = outcome.report.read_text()
    assert "<script>" not in report and "&lt;script&gt;" in report and report.count("data:image/jpeg") == 4
    chosen = susan.segment(tmp_path / "$in#1", tmp_path / "chosen", model=run, series="$b#")
    assert [row.case for row in chosen.rows if row.mask] == ["$b#c"]


def test_no_patient_detail_reaches_a_log_report_or_model(training, run, scan, tmp_path, caplog, capfd):
    caplog.set_level(logging.INFO)
    dicom_series(tmp_path / "in" / "a", scan.array, scan.grid.affine)
    training(tmp_path / "out" / "run", target_dir=tmp_path / "in").execute()
    dicom_series(tmp_path / "in" / "b", SeriesDescription="knee_Quillfeather 19570314")[2].unlink()
    for path, kept in zip(dicom_series(tmp_path / "in" / "c", prefix="Quillfeather"), (140, -9), strict=False):
        path.write_bytes(path.read_bytes()[:kept])
    printed = str(susan.segment(tmp_path / "in", tmp_path / "out" / "masks", model=run))
    printed += str(susan.inspect(tmp_path / "in", cases=tmp_path / "out" / "cases.csv"))
    written = [(printed + caplog.text + "".join(capfd.readouterr())).encode()]
    for path in filter(lambda path: path.is_file(), (tmp_path / "out").rglob("*")):
        written.append(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
    for detail in ("Quillfeather", PATIENT["PatientID"], PATIENT["PatientBirthDate"]):
        assert not any(detail.encode() in content for content in written)


@pytest.mark.parametrize(("to", "start"), [("target", "source"), ("source", "target")])
def test_translations_are_marked_and_lie_on_the_inputs_grid(run, knees, tmp_path, to, start):
    source = next((knees / start / "images").iterdir())
    susan.segment(source, tmp_path, model=run)
    (row,) = susan.translate(source, tmp_path, model=run, to=to).rows
    assert len(table(tmp_path / "results.csv")) == 2, "the mask keeps its verdict"
    image = nib.load(tmp_path / row.mask)
    assert row.mask.endswith("_synthetic.nii.gz") and b"not for diagnosis" in image.header["descrip"].item()
    assert np.array_equal(image.affine, nib.load(source).affine)
    wanted = np.mean([voxels(path) for path in (knees / to / "images").iterdir()])
    assert abs(image.get_fdata().mean() - wanted) < abs(voxels(source).mean() - wanted)


def test_evaluate_pairs_by_name_and_shows_what_it_could_not_score(knees, tmp_path):
    references = shutil.copytree(knees / "source", tmp_path / "references")
    truth = read(references / "labels/knee000.nii.gz")
    save(tmp_path / "masks/knee000_seg.nii.gz", truth.array * (truth.array != 4), truth.grid.affine, AXIS_ORDERS[29])
    save(tmp_path / "masks/knee001_seg.nii.gz", truth.array)
    (references / "labels/knee003.nii.gz").rename(tmp_path / "masks/knee003_seg.nii.gz")
    outcome = susan.evaluate(tmp_path / "masks", references, tmp_path / "out")
    rows = table(tmp_path / "out/metrics.csv")
    assert [(row["label"], row["dice"], row["voe"], row["assd_mm"]) for row in rows if row["case"] == "knee000"] == [
        *[(label, "1", "0", "0") for label in "123"],
        ("4", "0", "1", "inf"),
    ]
    notes = {row["case"]: row["notes"] for row in rows}
    assert "different grids" in notes["knee001"] and "no mask" in notes["knee002"]
    assert notes["knee003"] == "no reference for this mask"
    assert outcome.exit_code == 1 and "1 case scored, 3 not scored" in outcome.summary
