import shutil

import nibabel as nib
import numpy as np
import pytest

import susan
from builders import PATIENT, dicom_series, noise, read, save, table, voxels
from susan.errors import UsageError
from susan.io.atomic import read_json, write_json
from susan.io.labels import KNEE_NAMES, read_labels
from susan.training.cohort import Cohort

NAMES = list(KNEE_NAMES[:4])


@pytest.fixture
def batch(run, knees, tmp_path):
    scan = read(knees / "target/images/knee010.nii.gz")
    dicom_series(tmp_path / "scans/a/1.2.3", scan.array, scan.grid.affine, Laterality="L")
    save(tmp_path / "scans/z.nii", noise((30, 30, 8)))
    rows = susan.segment(tmp_path / "scans", tmp_path / "masks", model=run).rows
    assert rows[1].status == "check"
    return tmp_path / "masks"


def submit(studies, key, array, names):
    """As MONAI Label stores what Slicer sends: segments by their position."""
    stored = np.select([array == NAMES.index(name) + 1 for name in names], range(1, 5)).astype(np.uint8)
    path = save(studies / f"labels/final/{key}.nii.gz", stored, nib.load(studies / f"{key}.nii.gz").affine)
    store = read_json(studies / "datastore_v2.json")
    info = {"name": path.name, "label_info": [{"name": name, "idx": n} for n, name in enumerate(names, 2)]}
    store["objects"][key]["labels"]["final"] = {"ext": ".nii.gz", "info": info}
    write_json(studies / "datastore_v2.json", store)


def test_a_dicom_case_is_reviewed_corrected_measured_and_learned_under_its_own_name(batch, knees, tmp_path):
    studies, truth = tmp_path / "studies", voxels(knees / "target/labels/knee010.nii.gz")
    assert susan.review(batch, studies).exit_code == 0
    (key,) = (key for key in read_json(studies / "datastore_v2.json")["objects"] if key.endswith("a-1-2-3"))
    assert np.array_equal(voxels(studies / f"{key}.nii.gz"), read(tmp_path / "scans/a").array)
    assert np.array_equal(voxels(studies / f"labels/original/{key}.nii.gz"), voxels(batch / "a/1.2.3_seg.nii.gz"))
    assert not any(value in path.read_text() for path in studies.rglob("*.json") for value in PATIENT.values())
    with pytest.raises(UsageError, match="no label map that was corrected"):
        Cohort(knees / "source", None, NAMES, False, labelled_dir=studies)

    submit(studies, key, truth, NAMES[::-1])
    susan.review(batch, studies)
    for folder in (studies, studies / "labels/final"):
        rows = [row for row in susan.measure(folder, tmp_path / "out").rows if row["case"] == "a/1.2.3"]
        assert {(row["verdict"], row["side"]) for row in rows} == {("corrected", "left")}
        assert rows[0]["volume_mm3"] == pytest.approx(np.count_nonzero(truth == 1) * 7 * (120 / 64) ** 2)
        cohort = Cohort(knees / "source", tmp_path / "scans", NAMES, True, labelled_dir=folder)
        (member,) = cohort.labelled
        assert np.array_equal(read_labels(member.label).array, truth) and len(cohort.target) <= 2
    susan.evaluate(batch, studies, tmp_path / "scores")
    assert {row["case"] for row in table(tmp_path / "scores/metrics.csv") if row["dice"]} == {"a/1.2.3"}


def test_moved_scans_are_asked_for_and_found_by_their_bytes(batch, tmp_path, caplog):
    moved = shutil.move(tmp_path / "scans", tmp_path / "elsewhere")
    (moved / "z.nii").rename(moved / "other.nii")
    assert susan.review(batch, tmp_path / "studies").exit_code == 1 and "--scans" in caplog.text
    assert susan.review(batch, tmp_path / "studies", scans=moved).exit_code == 0
    assert len(list((tmp_path / "studies").glob("*.nii.gz"))) == 2
    with pytest.raises(UsageError, match="STUDIES is a new folder"):
        susan.review(batch, moved)


def test_an_anonymised_batch_is_reviewed_by_its_key(run, tmp_path):
    save(tmp_path / "Quillfeather/Quillfeather.nii", noise((30, 30, 8)))
    susan.segment(tmp_path / "Quillfeather", tmp_path / "masks", model=run, anonymise=True)
    susan.review(tmp_path / "masks", tmp_path / "studies")
    assert (tmp_path / "studies/check-00001-case-0001.nii.gz").exists()
    assert not any("Quill" in path.read_text() for path in (tmp_path / "studies").rglob("*.json"))
    maps = save(tmp_path / "maps/Quillfeather.nii", np.full((30, 30, 8), 5.0)).parent
    save(tmp_path / "masks/case-0001_seg.nii.gz", np.ones((30, 30, 8), np.uint8))
    assert susan.measure(tmp_path / "masks", tmp_path / "masks", map=maps).rows[0]["map_mean"] == 5
    susan.segment(tmp_path / "Quillfeather", tmp_path / "masks", model=run, anonymise=True)
    assert table(tmp_path / "masks/measures_with_map.csv")[0]["map_mean"] == "5"


def test_edits_in_the_batch_follow_until_the_case_is_corrected_in_the_studies_too(batch, tmp_path, caplog):
    studies, mask = tmp_path / "studies", np.zeros((30, 30, 8), np.uint8)

    def volume():
        return next(row["volume_mm3"] for row in susan.measure(studies, tmp_path / "out").rows if row["case"] == "z")

    for count in (1, 2):
        mask[0, :count, 0] = 1
        save(batch / "z_seg.nii.gz", mask)
        assert susan.review(batch, studies).exit_code == 0 and volume() == 3 * count
    (final,) = (studies / "labels/final").iterdir()
    submit(studies, final.name.removesuffix(".nii.gz"), np.ones_like(mask), NAMES)
    save(batch / "z_seg.nii.gz", mask * 2)
    assert susan.review(batch, studies).exit_code == 1 and "both in OUTPUT and in STUDIES" in caplog.text
    assert volume() == 3 * mask.size


def test_cases_keep_their_names_when_the_server_writes_over_its_index(batch, tmp_path):
    susan.review(batch, studies := tmp_path / "studies")
    write_json(studies / "datastore_v2.json", {"objects": {}})
    susan.review(batch, studies)
    assert {row["case"] for row in susan.measure(studies, tmp_path / "out").rows} == {"a/1.2.3", "z"}


def test_rejected_cases_come_first_and_accepted_ones_count_as_ok(batch, tmp_path):
    def statuses():
        return {about["name"]: about["status"] for about in map(read_json, (studies / "susan").glob("*.json"))}

    studies = tmp_path / "studies"
    (batch / "ratings.csv").write_text("case,rating\na/1.2.3,accepted\nz,rejected\n")
    assert susan.review(batch, studies).summary.startswith("1 rejected, 1 ok.")
    assert sorted(path.name[:11] for path in studies.glob("*.nii.gz")) == ["check-00001", "ok-00002-a-"]
    (batch / "ratings.csv").write_text("case,rating\na/1.2.3,rejected\nz,accepted\n")
    susan.review(batch, studies)
    assert statuses() == {"a/1.2.3": "check", "z": "ok"}
