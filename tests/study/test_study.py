import shutil
import sys

import numpy as np
import pytest
import torch

import susan
from builders import noise, save, table, voxels
from phantom import write_cohort
from susan.cases.inputs import labelled_scans
from susan.errors import UsageError
from susan.io.atomic import read_json
from susan.networks import FCN8s
from susan.runtime.installation import BUNDLE_ROOT
from susan.study.fcn_score import FcnScorer
from susan.study.split import split, subject_of
from susan.study.stages import Settings, Study
from susan.training.cohort import Cohort


def members(folder, names, seed=0):
    for number, name in enumerate(names):
        save(folder / f"images/{name}.nii", noise(seed=seed + number))
        save(folder / f"labels/{name}.nii", noise() % 2)
    return Cohort(folder, None, ["one"], needs_target=False).source


def subjects(placed, part):
    return {subject_of(one.member) for one in placed if one.part == part}


def test_a_third_of_the_subjects_is_tested_and_none_of_their_scans_is_trained_on(tmp_path):
    people = [f"patient{number}" for number in range(9)]
    source = members(tmp_path / "source", people, 100)
    target = members(tmp_path / "target", [f"{name}_{visit}" for name in people for visit in "ab"])
    for seed in range(5):
        placed = split(source, target, seed, people[:4], other_people=False)
        tested = subjects(placed, "test")
        assert len(tested) == 3 and tested == subjects(placed, "left-out") and not tested & set(people[:4])
        assert subjects(placed, "training") == subjects(placed, "source") == set(people) - tested
    assert subjects(split(source, target, 0, [], other_people=True), "source") == set(people)
    with pytest.raises(UsageError, match="copy of a test scan"):
        split(members(tmp_path / "copies", map(str, range(18))), target, 0, [], other_people=False)
    with pytest.raises(UsageError, match="too few subjects: the test part"):
        split(source, target[:6], 0, [], other_people=False)


def test_the_fcn_score_is_the_share_of_right_pixels(run, knees, tmp_path):
    (image, labels), *_ = labelled_scans(knees / "target")
    (row,) = susan.segment(image.path, tmp_path, model=run).rows
    truth = voxels(labels.path)
    right = voxels(tmp_path / row.mask) == truth
    found = FcnScorer(run, "cpu").real([(image, labels)])
    assert found == {"all": [right.mean()], "labelled": [right[truth > 0].mean()]} and 0.5 < right.mean() < 1


def test_fcn_8s_labels_every_pixel_and_all_its_layers_take_part():
    network = FCN8s(3, [4, 4, 8, 8, 8, 16])
    logits = network(torch.randn(2, 1, 70, 45))
    logits.square().sum().backward()
    assert logits.shape == (2, 3, 70, 45) and all(one.grad.any() for one in network.parameters())


def test_a_tiny_study_runs_from_the_ski10_layout_and_resumes(tmp_path, monkeypatch, capsys):
    import SimpleITK as sitk

    write_cohort(tmp_path / "drawn", "source", range(2), size=48)
    write_cohort(tmp_path / "target", "target", range(10, 16), size=48)
    (tmp_path / "ski10").mkdir()
    for path in (tmp_path / "drawn").glob("*/*"):
        name = {"images": "image", "labels": "labels"}[path.parent.name]
        sitk.WriteImage(sitk.ReadImage(path), tmp_path / "ski10" / f"{name}-{path.name[4:7]}.mhd")
    output, folders = tmp_path / "a,b=c", [tmp_path / "ski10", tmp_path / "target"]
    monkeypatch.setattr("susan.study.arms.SMALL_VALIDATION", 1)
    monkeypatch.setattr("susan.method.job.EXAMPLES", 2)
    monkeypatch.syspath_prepend(BUNDLE_ROOT / "scripts")
    from reproduce import main

    options = ["--max_steps", "2", "--jobs", "1", "--device", "cpu"]
    monkeypatch.setattr(sys, "argv", ["reproduce.py", *map(str, [*folders, output]), *options])
    main()
    printed = capsys.readouterr().out
    accuracy = {row["Method"]: float(row["femur Dice"].split()[0]) for row in table(output / "table3.csv")}
    assert len(accuracy) == 9 and accuracy["Multi-atlas"] > accuracy["Unregistered vote"] > 0.3
    dice = {}
    for row in table(output / "comparison/comparison_cases.csv"):
        dice.setdefault(row["method"], []).append(float(row["dice"]))
        assert not row["trained_on"]
    assert np.mean(dice["Direct, oracle"]) >= np.mean(dice["Direct, label-free choice"]) > 0.5
    assert min(float(row["Difference"]) for row in table(output / "differences.csv")) < -0.3  # after two steps
    sweep = table(output / "table2.csv")
    assert [row["Weight"] for row in sweep[:3]] == ["0.5", "5", "10"] and all("±" in row["FCN-score"] for row in sweep)
    weights = [read_json(output / f"runs/paper{end}/run.json")["settings"]["lambda_seg"] for end in ("-0.5", "", "-10")]
    assert weights == [0.5, 5, 10]
    assert [point["step"] for point in read_json(output / "stages/fcn-default.json")["curve"]] == [1, 2]

    finished = {path: path.stat().st_mtime_ns for path in output.glob("runs/*/models/*")}
    (output / "stages/fcn-paper.json").unlink()
    shutil.rmtree(output / "comparison")
    main()
    assert capsys.readouterr().out == printed and finished == {path: path.stat().st_mtime_ns for path in finished}
    with pytest.raises(UsageError, match="another max_steps"):
        Study(output, Settings(max_steps=3), "cpu").run(*folders)
