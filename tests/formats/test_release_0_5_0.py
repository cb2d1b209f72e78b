"""Everything that release 0.5.0 stored still opens. `store_release.py` made the examples with that release's code.

Their scans and masks are not kept, and are made again here.
"""

import os
import re
import shutil
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import torch
from ignite.engine import Events

import susan
from builders import save, table, voxels
from formats.store_release import write_inputs
from susan.analysis.metrics import dice
from susan.errors import UsageError
from susan.io.atomic import read_json
from susan.io.case import file_digest
from susan.knee.simulation.scans import Protocol, labels_of, scan_knee
from susan.runtime.installation import shipped
from susan.runtime.workflows import Workflow, recipe_configs
from susan.study.stages import Settings, Study
from susan.training.cohort import Cohort

WORK_FOLDER = "/tmp/susan"  # where the examples were made
VOXEL_MM3 = 7 * 2.5**2
# The voxels of labels 1 to 4 in each slice of the mask that 0.5.0 gave knee1.
MASK_OF_THEN = [
    [117, 36, 358, 17],
    [156, 62, 413, 13],
    [165, 59, 532, 20],
    [199, 65, 541, 18],
    [212, 61, 611, 33],
    [182, 46, 645, 14],
    [177, 48, 652, 19],
    [212, 63, 640, 24],
    [201, 67, 608, 17],
    [170, 67, 552, 24],
    [151, 63, 468, 16],
    [131, 43, 402, 5],
]
STUDY_MASKS = (
    *("default", "paper", "paper-0.5", "paper-10", "source-only", "supervised", "supervised-paper"),
    *("direct", "multi-atlas", "oracle", "unregistered"),
)
# The records know a file by its hash. These are how the hashes of 0.5.0's own files begin.
HASHES_OF_THEN = {
    "batch/knee0_seg": "99b5cf12",
    "batch/knee1_seg": "9b25465b",
    "studies/labels/original/check-00001-knee1": "a1ad21a3",
    "studies/labels/original/corrected-00002-knee0": "bb84b4d3",
}


def copy(path, to):
    to.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(path, to)


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """The stored examples, with their scans and masks."""
    work = tmp_path_factory.mktemp("release")
    folder = shutil.copytree(Path(__file__).with_name("0.5.0"), work / "examples")
    with chdir(folder):
        write_inputs()
    source = folder / "inputs/source"
    susan.segment(source / "images/knee1.nii.gz", work / "masks", model=folder / "trained")
    copies = {
        source / "images/knee0.nii.gz": ["studies/corrected-00002-knee0"],
        source / "images/knee1.nii.gz": ["studies/check-00001-knee1"],
        source / "labels/knee0.nii.gz": [
            "batch/knee0_seg",
            "anonymised/case-0001_seg",
            "studies/labels/original/corrected-00002-knee0",
            "studies/labels/final/corrected-00002-knee0",
        ],
        source / "labels/knee1.nii.gz": ["studies/labels/final/check-00001-knee1"],
        work / "masks/knee1_seg.nii.gz": [
            "batch/knee1_seg",
            "anonymised/case-0002_seg",
            "studies/labels/original/check-00001-knee1",
        ],
    }
    for path, names in copies.items():
        for name in names:
            copy(path, folder / f"{name}.nii.gz")
    for name, start in HASHES_OF_THEN.items():
        digest = file_digest(folder / f"{name}.nii.gz")
        for record in folder.rglob("*.json"):
            record.write_text(re.sub(start + "[0-9a-f]{56}", digest, record.read_text("utf-8")), "utf-8")
    return folder


@pytest.fixture
def stored(examples, tmp_path):
    """A copy of the examples that a test may change."""
    return shutil.copytree(examples, tmp_path / "stored")


def gives_the_mask_of_then(stored, model):
    susan.segment(stored / "inputs/source/images/knee1.nii.gz", stored / "out", model=model)
    mask = voxels(stored / "out/knee1_seg.nii.gz")
    counts = [np.bincount(one.ravel(), minlength=5)[1:] for one in mask]
    return np.abs(np.subtract(counts, MASK_OF_THEN)).sum() < 0.001 * mask.size


def femur_mm3(rows, case):
    return next(float(row["volume_mm3"]) for row in rows if row["case"] == case and int(row["label"]) == 1)


def true_femur_mm3(stored, name):
    return pytest.approx(
        np.count_nonzero(voxels(stored / f"inputs/source/labels/{name}.nii.gz") == 1) * VOXEL_MM3, abs=1
    )


def test_a_trained_run_segments_translates_and_is_exported(stored):
    assert gives_the_mask_of_then(stored, stored / "trained")
    scan = stored / "inputs/source/images/knee1.nii.gz"
    assert susan.translate(scan, stored / "translated", model=stored / "trained").exit_code == 0
    susan.export(stored / "trained", stored / "again.zip")
    assert "again/models/model.pt" in zipfile.ZipFile(stored / "again.zip").namelist()


def test_an_export_gives_the_mask_of_its_run(stored):
    zipfile.ZipFile(stored / "export.zip").extractall(stored)
    assert gives_the_mask_of_then(stored, stored / "export")


@pytest.mark.parametrize("configs", ["of this release", "its own"])
def test_an_unfinished_run_resumes_and_ends_as_an_unbroken_one_did(stored, configs):
    run = stored / "unfinished"
    options = {"source_dir": stored / "inputs/source", "target_dir": stored / "inputs/target", "output_dir": run}
    files = [run / "configs/train.json"] if configs == "its own" else recipe_configs(str(stored / "inputs/tiny.json"))
    with pytest.raises(UsageError, match=r"choose a new folder:\s+max_steps was 6 and is now 7$"):
        Workflow(files, max_steps=7, **options).execute()
    workflow = Workflow(files, max_steps=6, **options)
    steps = []
    workflow.get("train#trainer").add_event_handler(
        Events.ITERATION_STARTED, lambda one: steps.append(one.state.iteration)
    )
    workflow.execute()
    assert steps == [4, 5, 6]
    resumed, unbroken = (torch.load(folder / "models/model.pt") for folder in (run, stored / "unbroken"))
    torch.testing.assert_close(resumed, unbroken, atol=2e-3, rtol=0)  # another processor rounds otherwise


def test_an_adapted_run_segments_a_knee_and_can_be_adapted_further(stored, layered_knee):
    """Its weights would be too large to store, so the shipped ones stand in. It has no second stage."""
    run = stored / "adapted"
    (run / "models").mkdir()
    for name in ("model.pt", "shape.npz", "profiles.npz"):
        shutil.copyfile(shipped(name), run / "models" / name)
    image, codes = scan_knee(layered_knee, Protocol("pd", spacing_mm=4.8, field_mm=120), 5)
    (row,) = susan.segment(save(stored / "a.nii", image.array, image.grid.affine), stored / "out", model=run).rows
    mask = voxels(stored / "out" / row.mask)
    assert min(dice(mask == label, labels_of(codes) == label) for label in (1, 3)) > 0.93
    start = Workflow(recipe_configs("knee,adapt"), start_dir=run).get("start")
    assert start.second_stage == shipped("cartilage.pt")


def test_a_synthesis_run_gives_the_image_that_it_gave_then(stored):
    susan.synthesis_apply(stored / "inputs/from", stored / "out", model=stored / "synthesis")
    image = voxels(stored / "out/knee0_synthetic.nii.gz")
    assert image.shape == (24, 48, 48) and np.allclose(image[6::6, 24, 20], [20.47, 22.13, 21.55], atol=0.05)


def test_a_batch_goes_on_and_keeps_its_edited_mask(stored):
    batch = stored / "batch"
    edited = (batch / "knee0_seg.nii.gz").read_bytes()
    assert femur_mm3(susan.measure(batch, stored / "measures").rows, "knee0") == true_femur_mm3(stored, "knee0")
    rows = susan.segment(stored / "inputs/source/images", batch, model=stored / "trained").rows
    assert [(row.case, bool(row.mask), "edited" in row.notes) for row in rows] == [
        ("knee0", True, True),
        ("knee1", True, False),
    ]
    assert (batch / "knee0_seg.nii.gz").read_bytes() == edited
    assert femur_mm3(table(batch / "measures.csv"), "knee0") == true_femur_mm3(stored, "knee0")
    assert susan.review(batch, stored / "new-studies").exit_code == 0


def test_an_anonymised_batch_goes_on_with_its_key_and_keeps_its_edited_mask(stored):
    batch = stored / "anonymised"
    key = stored / "anonymised-key.csv"
    scans = (stored / "inputs/source/images").resolve()
    key.write_text(key.read_text().replace(f"{WORK_FOLDER}/inputs/source/images/", f"{scans}{os.sep}"))
    edited = (batch / "case-0001_seg.nii.gz").read_bytes()
    rows = susan.segment(scans, batch, model=stored / "trained", anonymise=True).rows
    assert [(row.case, bool(row.mask), "edited" in row.notes) for row in rows] == [
        ("case-0001", True, True),
        ("case-0002", True, False),
    ]
    assert (batch / "case-0001_seg.nii.gz").read_bytes() == edited
    assert [(row["case"], row["original"]) for row in table(key)] == [
        ("case-0001", "./knee0"),
        ("case-0002", "./knee1"),
    ]


def test_a_studies_folder_gives_its_corrections_to_measure_and_to_learn_from(stored):
    studies = stored / "studies"
    assert susan.review(stored / "batch", studies, scans=stored / "inputs/source/images").exit_code == 0
    assert len(read_json(studies / "datastore_v2.json")["objects"]) == 2
    rows = susan.measure(studies, stored / "measures").rows
    assert {row["verdict"] for row in rows} == {"corrected"}
    assert all(femur_mm3(rows, name) == true_femur_mm3(stored, name) for name in ("knee0", "knee1"))
    names = read_json(stored / "trained/configs/inference.json")["labels"]
    assert len(Cohort(stored / "inputs/source", None, names, needs_target=False, labelled_dir=studies).labelled) == 2


def test_a_study_resumes_without_training_and_scores_the_masks_that_it_holds(stored):
    study = stored / "study"
    then = table(study / "table3.csv")
    for method in STUDY_MASKS:
        for case, name in (("subject003-scan003", "knee12"), ("subject004-scan004", "knee13")):
            copy(stored / f"inputs/target/labels/{name}.nii.gz", study / f"masks/{method}/{case}_seg.nii.gz")
    (study / "table3.csv").unlink()
    Study(study, Settings(max_steps=1), "cpu").run(stored / "inputs/source", stored / "inputs/target")
    now = table(study / "table3.csv")
    assert [(row["Method"], list(row)) for row in now] == [(row["Method"], list(row)) for row in then]
    assert {row["mean Dice"] for row in now} == {"1.000 ± 0.000"} and not (study / "runs").exists()
