import re
import shutil

import nibabel as nib
import numpy as np
import pytest

import susan
from builders import AXIS_ORDERS, affine, save, table
from phantom import write_cohort
from susan.cli import main
from susan.errors import UsageError

GRID = affine((0.5, 1, 3))


def bar(length, label=1):
    array = np.zeros((24, 8, 6), np.uint8)
    array[:length, 2:6, 1:5] = label
    return array


@pytest.fixture
def folders(tmp_path):
    """Twelve subjects with references of 20 voxels' length: `good` is 1 short, and `poor` 3 to 14."""
    for number in range(12):
        for name, length, end in (("truth", 20, ""), ("good", 19, "_seg"), ("poor", 17 - number, "")):
            save(
                tmp_path / name / f"patient{number:02}{end}.nii.gz", bar(length), GRID, AXIS_ORDERS[len(name) + number]
            )
    return tmp_path


def compared(folder, *names, **options):
    return susan.compare(folder / "truth", folder / "out", *(f"{name}={folder / name}" for name in names), **options)


def dice_rows(folder, name):
    return [row for row in table(folder / "out" / f"comparison_{name}.csv") if row["metric"] == "dice"]


@pytest.mark.parametrize("edit", [(",yes", ",no"), (r"(?s).+", "")])
def test_a_scan_that_the_case_list_does_not_use_is_not_scored(folders, edit):
    susan.inspect(shutil.copytree(folders / "truth", folders / "scans"), cases=(path := folders / "cases.csv"))
    lines = path.read_text("utf-8").splitlines(keepends=True)
    path.write_text("".join(re.sub(*edit, line) if "patient03" in line else line for line in lines), "utf-8")
    (folders / "good/patient03_seg.nii.gz").unlink()
    outcome = compared(folders, "good", "poor", images=path)
    (warning,) = outcome.warnings
    assert outcome.exit_code == 0 and len(outcome.rows) == 22 and "not used: patient03" in warning


def test_the_figures_have_their_closed_forms(folders):
    assert compared(folders, "good", "poor").exit_code == 0
    lengths = 17 - np.arange(12)
    expected = 2 * lengths / (20 + lengths)
    (good, poor), (test,) = dice_rows(folders, "summary"), dice_rows(folders, "tests")
    assert float(good["mean_low"]) == float(good["mean_high"]) == pytest.approx(38 / 39, abs=1e-5)
    found = [float(poor[key]) for key in ("mean", "sd", "median")]
    assert found == pytest.approx([expected.mean(), expected.std(ddof=1), np.median(expected)], abs=1e-5)
    assert float(test["difference"]) == pytest.approx(38 / 39 - expected.mean(), abs=1e-5)
    assert float(test["p"]) == pytest.approx(2 / 2**12, rel=1e-4)
    page = (folders / "out/comparison.html").read_text()
    assert "<b>poor</b>: patient11" in page and "<b>poor</b>: patient00" not in page


def test_missing_empty_and_unusable_masks_count_against_their_method(folders):
    (folders / "good/patient00_seg.nii.gz").unlink()
    save(folders / "good/patient01_seg.nii.gz", bar(0), GRID)
    save(folders / "good/patient02_seg.nii.gz", bar(19)[1:], GRID)
    save(folders / "good/extra_seg.nii.gz", bar(19), GRID)
    outcome = compared(folders, "good", "poor")
    good = dice_rows(folders, "summary")[0]
    assert (good["subjects"], good["missing"], good["empty"]) == ("12", "2", "1") and outcome.exit_code == 1
    assert float(good["mean"]) == pytest.approx(38 / 39 * 9 / 12, abs=1e-5)
    assert {row["subjects"] for row in table(folders / "out/comparison_tests.csv")} == {"12"}
    assert all(text in str(outcome) for text in ("no mask, so scored as empty: patient00", "different grids", "extra"))


def test_a_subject_with_many_scans_counts_once(folders):
    for visit in "abc":
        save(folders / f"truth/patient00_{visit}.nii", bar(20), GRID)
        save(folders / f"good/patient00_{visit}.nii", bar(5), GRID)
    compared(folders, "good")
    (good,) = dice_rows(folders, "summary")
    assert good["subjects"] == "12"
    assert float(good["mean"]) == pytest.approx((11 * 38 / 39 + (38 / 39 + 3 * 0.4) / 4) / 12, abs=1e-5)


def test_another_tools_numbers_are_noticed_and_can_be_renumbered(folders):
    for number in range(12):
        save(folders / f"other/patient{number:02}.nii", bar(20, 7), GRID)
    assert "label 1 is mostly 7" in str(compared(folders, "other"))
    outcome = compared(folders, "other", renumber="other=7:1")
    assert not outcome.warnings and {row["dice"] for row in outcome.rows} == {1}


def test_names_stay_text_and_the_command_takes_them_as_typed(folders):
    names = ["<script>$x^$", "+1,2"]
    with pytest.raises(SystemExit) as stop:
        main(["compare", str(folders / "truth"), str(folders / "out"), *(f"{n}={folders / 'good'}" for n in names)])
    assert stop.value.code == 0 and "<script>" not in (folders / "out/comparison.html").read_text()
    assert [row["method"] for row in dice_rows(folders, "summary")] == [names[0], "'+1,2"]
    assert dice_rows(folders, "tests")[0]["p"] == "1"


@pytest.mark.parametrize(
    ("methods", "cause"),
    [([], "at least one"), (["good"], "NAME=FOLDER"), (["a=good", "a=poor"], "of its own"), (["a=none"], "no mask in")],
)
def test_a_wrong_call_is_refused(folders, monkeypatch, methods, cause):
    monkeypatch.chdir(folders)
    (folders / "none").mkdir()
    with pytest.raises(UsageError, match=cause):
        susan.compare("truth", "out", *methods)
    assert not (folders / "out").exists()


def test_a_forgotten_output_does_not_swallow_a_method(folders, monkeypatch):
    monkeypatch.chdir(folders)
    with pytest.raises(UsageError, match="OUTPUT is missing"):
        susan.compare("truth", "a=good", "b=poor")


@pytest.mark.parametrize("layout", ["labels", "."])
def test_old_masks_among_the_references_are_not_references(tmp_path, layout):
    for name in (f"truth/{layout}/a", "truth/old/a_seg", "good/a_seg"):
        save(tmp_path / f"{name}.nii", bar(20), GRID)
    (tmp_path / "truth/old/.susan").mkdir()
    for outcome in (compared(tmp_path, "good"), susan.evaluate(tmp_path / "good", tmp_path / "truth", tmp_path / "e")):
        assert outcome.exit_code == 0 and [row["dice"] for row in outcome.rows] == [1]


def test_a_case_that_was_trained_on_is_named_even_when_saved_anew(run, knees, tmp_path):

    truth = tmp_path / "truth"
    write_cohort(truth, "target", range(20, 21), size=64)
    for side, name in (("source", "knee000"), ("target", "knee010")):
        nib.save(
            nib.load(knees / side / f"images/{name}.nii.gz").as_reoriented(AXIS_ORDERS[9]), truth / f"images/{side}.nii"
        )
        shutil.copy(knees / side / f"labels/{name}.nii.gz", truth / f"labels/{side}.nii.gz")
    susan.segment(truth / "images", tmp_path / "ours", model=run)
    outcome = compared(tmp_path, "ours")
    seen = {row["case"]: row["trained_on"] for row in outcome.rows}
    assert seen == {"source": "with labels", "target": "unlabelled", "knee020": ""}
    assert "ours: its model has seen, with labels: source" in (tmp_path / "out/comparison.html").read_text()
