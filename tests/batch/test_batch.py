import pytest

from builders import dicom_series, noise, save, table
from susan.batch import runner as batch_module
from susan.batch.runner import Batch, Product
from susan.batch.sameness import Sample
from susan.cases.selection import choose_scans, find_cases
from susan.errors import UsageError
from susan.io import atomic
from susan.io.read import read_scan
from susan.reports.case_views import CaseViews


def run_batch(root, output, weights="w", settings="s", echo=None):
    """Returns the names that were worked on, and the rows of the table."""
    batch, worked, rows = Batch(output, "_seg.nii.gz", weights, settings), [], []
    for case in choose_scans(find_cases(root), echo=echo):

        def work(case=case):
            worked.append(case.name)
            return Product(
                read_scan(case).array.tobytes() + weights.encode(),
                [],
                [],
                CaseViews(b""),
                sample=Sample.of(read_scan(case)),
            )

        rows.append(batch.process(case, work))
    batch.finish(rows)
    return worked, {row["case"]: row for row in table(output / "results.csv")}


@pytest.fixture
def folders(tmp_path):
    save(tmp_path / "in" / "a.nii")
    save(tmp_path / "in" / "b.nii", noise(seed=1))
    run_batch(tmp_path / "in", tmp_path / "out")
    return tmp_path / "in", tmp_path / "out"


def test_work_is_redone_only_when_input_weights_or_settings_change(folders):
    assert run_batch(*folders)[0] == []
    save(folders[0] / "b.nii", noise(seed=1) * 2 + (noise(seed=2) > 900))
    assert run_batch(*folders)[0] == ["b"]
    (folders[1] / "a_seg.nii.gz").unlink()
    assert run_batch(*folders)[0] == ["a"]
    assert run_batch(*folders, weights="new")[0] == ["a", "b"]
    assert run_batch(*folders, weights="new", settings="new")[0] == ["a", "b"]


def test_an_edited_or_foreign_mask_is_never_overwritten(folders):
    save(folders[0] / "c.nii")
    for name in "ac":
        (folders[1] / f"{name}_seg.nii.gz").write_bytes(b"mine")
    for weights in ("w", "new", "newer"):
        rows = run_batch(*folders, weights=weights)[1]
        assert [rows[name]["status"] for name in "abc"] == ["check", "ok", "check"]
        assert {(folders[1] / f"{name}_seg.nii.gz").read_bytes() for name in "ac"} == {b"mine"}


def test_a_scan_that_turns_bad_fails_alone_and_keeps_its_old_mask(folders):
    (folders[0] / "a.nii").write_bytes(b"broken")
    rows = run_batch(*folders)[1]
    assert (rows["a"]["status"], rows["a"]["mask"], rows["b"]["status"]) == ("failed", "", "ok")
    assert (folders[1] / "a_seg.nii.gz").exists() and "earlier file is left" in rows["a"]["notes"]


def test_later_calls_keep_the_masks_and_rows_of_other_scans(folders, tmp_path):
    before = (folders[1] / "a_seg.nii.gz").read_bytes()
    rows = run_batch(save(tmp_path / "elsewhere" / "a.nii", noise(seed=5)), folders[1])[1]
    assert "belongs to another scan" in rows["a"]["notes"] and rows["b"]["status"] == "ok"
    assert (folders[1] / "a_seg.nii.gz").read_bytes() == before


def test_a_kill_between_record_and_mask_is_redone(folders, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(batch_module, "write_bytes", killed)
        run_batch(*folders, weights="new")
    assert run_batch(*folders, weights="new")[0] == ["a", "b"]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    atomic.write_bytes(tmp_path / "a", b"old")
    monkeypatch.setattr(atomic.os, "fsync", full)
    with pytest.raises(OSError):
        atomic.write_bytes(tmp_path / "a", b"new")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": b"old"}


def test_two_commands_cannot_share_an_output(tmp_path):
    with atomic.locked(tmp_path), pytest.raises(UsageError, match="another command"), atomic.locked(tmp_path):
        pass


def test_a_forgotten_echo_or_an_absent_file_costs_no_mask(tmp_path):
    save(tmp_path / "store" / "a.nii", noise((8, 8, 8, 2)))
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.nii").symlink_to(tmp_path / "store" / "a.nii")
    folders = tmp_path / "in", tmp_path / "out"
    run_batch(*folders, echo=1)
    assert run_batch(*folders, echo=2)[0] == ["a"]
    assert "earlier file is left" in run_batch(*folders)[1]["a"]["notes"]
    (tmp_path / "store" / "a.nii").unlink()
    assert run_batch(*folders, echo=2)[1]["a"]["status"] == "failed"
    assert (tmp_path / "out" / "a_seg.nii.gz").exists()


def test_a_name_never_passes_to_another_series_of_a_flat_folder(tmp_path):
    owners = {}
    for patient in range(5):
        dicom_series(tmp_path / "dump", noise(seed=patient), prefix=str(patient), PatientID=str(9 - patient))
        for case in find_cases(tmp_path / "dump"):
            assert owners.setdefault(case.name, case.frames[0].path.name[0]) == case.frames[0].path.name[0]


def test_a_table_of_the_users_own_is_not_replaced(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(UsageError, match="would be lost"):
        Batch(tmp_path, "", "", "").refuse_foreign()
