"""The configs, as MONAI's own tools run them."""

import json
import re
import shutil
import subprocess
import sys

import monai.bundle
import numpy as np
import pytest
import torch

import susan
from builders import TINY, noise, save, table, voxels
from susan.errors import SusanError, UsageError
from susan.runtime.installation import BUNDLE_ROOT
from susan.training.run_folder import SHARED_IDS


def bundle_command(*arguments, cwd):
    command = [sys.executable, "-m", "monai.bundle", "run", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


def config(name):
    return json.loads((BUNDLE_ROOT / "configs" / f"{name}.json").read_text())


@pytest.mark.parametrize(("name", "kind"), [("train", "train"), ("inference", "infer"), ("evaluate", "infer")])
def test_configs_pass_monais_checks(run, name, kind):
    for root in (BUNDLE_ROOT, run):
        files = {"config_file": str(root / f"configs/{name}.json"), "meta_file": str(root / "configs/metadata.json")}
        if (root, name) == (BUNDLE_ROOT, "evaluate"):
            files["config_file"] = [str(root / "configs/inference.json"), files["config_file"]]
        workflow = monai.bundle.ConfigWorkflow(workflow_type=kind, logging_file=False, **files)
        workflow.initialize()
        assert workflow.check_properties() == []
        assert workflow.bundle_root == root.resolve()
        if (root, name) == (BUNDLE_ROOT, "train"):  # the metadata is that of the shipped model
            files["config_file"] = [files["config_file"], str(root / "configs/recipes/knee.json")]
        monai.bundle.verify_net_in_out("network_def", device="cpu", **files)


def test_the_configs_agree_and_name_only_flat_exports():
    train, inference, evaluate = map(config, ("train", "inference", "evaluate"))
    shipped = train | config("recipes/knee")
    shipped["prepare"][-1]["device"] = "@device"  # in train.json it would be a changed setting, and refuse older runs
    assert all(shipped[key] == inference[key] for key in (*SHARED_IDS, "labels", "pixel_mm", "context_mm"))
    assert inference.keys() & evaluate.keys() == {"cases", "job", "run"}
    assert json.loads((BUNDLE_ROOT / "configs/metadata.json").read_text())["version"] == susan.__version__
    assert config("synthesis/train")["network_def"] == config("synthesis/inference")["network_def"]
    assert config("synthesis/metadata")["version"] == susan.__version__
    for path in (BUNDLE_ROOT / "configs").rglob("*.json"):
        for package, name in re.findall(r'"(susan\.[\w.]+)\.(\w+)"', path.read_text()):
            assert package.count(".") == 1 and name in __import__(package, fromlist=["_"]).__all__


def test_training_without_folders_is_simulated_and_says_so_first_and_last(tmp_path):
    overrides = [f"--{key}={value}" for key, value in TINY.items()]
    arguments = ["training", "--config_file", BUNDLE_ROOT / "configs/train.json", "--max_steps", 3, *overrides]
    result = bundle_command(*arguments, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "simulated" in result.stderr.split("Checked")[0] and "simulated" in result.stderr.splitlines()[-1]
    assert len(list(tmp_path.glob("runs/*/models/model.pt"))) == 1


def test_a_moved_run_gives_the_same_mask_through_monai_and_susan(run, knees, tmp_path):
    susan.segment(knees / "target", tmp_path / "susan", model=run)
    expected = voxels(tmp_path / "susan/images/knee010_seg.nii.gz")
    moved = shutil.copytree(run, tmp_path / "elsewhere")
    for name, file in (("inference", "inference.json"), ("evaluation", "evaluate.json")):
        folders = ["--dataset_dir", knees / "target", "--output_dir", name]
        result = bundle_command(name, "--config_file", moved / "configs" / file, *folders, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        assert np.array_equal(voxels(tmp_path / name / "images/knee010_seg.nii.gz"), expected) and expected.any()
    assert len(table(tmp_path / "evaluation/metrics.csv")) == 3 * 4


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ({"epoch": 1}, "--epoch is not a setting"),
        ({"augmentation": "false"}, "write False"),
        ({"source_dir": "/data/scan#1"}, "as typed"),
        ({"source_dir": "$open('evaluated', 'w')"}, "as typed"),
        ({"output_dir": 9001}, "as typed"),
        ({"slices": 2}, "slices must be odd"),
        ({"max_steps": 0}, "--max_steps"),
        ({"source_dir": ".", "target_dir": "."}, "must hold images/ and labels/"),
        ({"target_dir": "."}, "--source_dir is missing"),
    ],
)
def test_wrong_calls_exit_with_2_and_the_cause(override, cause, caplog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        monai.bundle.run(
            "training", config_file=str(BUNDLE_ROOT / "configs/train.json"), logging_file=False, **override
        )
    assert cause in caplog.text and not list(tmp_path.iterdir())


def test_an_interrupt_ends_with_130_and_says_how_to_go_on(caplog, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("susan.runtime.running.execute", interrupt)
    with pytest.raises(SystemExit, match="130"):
        monai.bundle.run("training", config_file=str(BUNDLE_ROOT / "configs/train.json"), logging_file=False)
    assert "again resumes" in caplog.text


def test_a_hash_that_fire_would_cut_off_is_refused(tmp_path):
    result = bundle_command("--config_file", BUNDLE_ROOT / "configs/train.json", "--output_dir", "a#1", cwd=tmp_path)
    assert result.returncode == 2 and "holds #" in result.stderr


def test_weights_that_do_not_fit_and_newer_formats_are_refused(run, knees, tmp_path):
    model = shutil.copytree(run, tmp_path / "run")
    torch.save({"model": torch.load(run / "models/model.pt")}, model / "models/model.pt")
    with pytest.raises(SusanError, match="does not fit"):
        susan.segment(knees / "target", tmp_path / "out", model=model)
    metadata = model / "configs/metadata.json"
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"susan_format": 2}))
    with pytest.raises(UsageError, match="format 2"):
        susan.segment(knees / "target", tmp_path / "out", model=model)


@pytest.mark.parametrize(
    ("own", "left_out", "cause"),
    [
        (True, "output_dir", "--output_dir is missing"),
        (False, "", "own configs"),
    ],
)
def test_inference_without_an_output_or_its_own_weights_is_refused(run, knees, tmp_path, caplog, own, left_out, cause):
    folders = {"dataset_dir": knees / "target", "output_dir": tmp_path / "out", "bundle_root": run}
    folders.pop(left_out, None)
    file = (run if own else BUNDLE_ROOT) / "configs/inference.json"
    with pytest.raises(SystemExit, match="2"):
        monai.bundle.run("inference", config_file=str(file), logging_file=False, **folders)
    assert cause in caplog.text and not (tmp_path / "out").exists()


def test_a_plain_parser_builds_the_parts_and_they_give_the_commands_mask(knees, tmp_path):
    root = BUNDLE_ROOT / "tests/formats/run-1"
    scan = knees / "source/images/knee000.nii.gz"
    parser = monai.bundle.ConfigParser()
    parser.read_config(root / "configs/inference.json")
    parser["bundle_root"] = str(root)
    network, preprocessing, inferer, postprocessing = map(
        parser.get_parsed_content, ("network", "preprocessing", "inferer", "postprocessing")
    )
    data = preprocessing({"image": scan})
    data["pred"] = inferer(data["image"][None], network)[0]
    (row,) = susan.segment(scan, tmp_path, model=root).rows
    assert np.array_equal(postprocessing(data)["pred"][0], voxels(tmp_path / row.mask))


def test_the_shipped_evaluation_runs_alone_and_a_plain_parser_builds_the_evaluator(knees, tmp_path):
    save(tmp_path / "in/images/a.nii")
    save(tmp_path / "in/labels/a.nii", noise() % 2)
    folders = {"dataset_dir": tmp_path / "in", "output_dir": tmp_path / "out"}
    monai.bundle.run(
        "evaluation", config_file=str(BUNDLE_ROOT / "configs/evaluate.json"), logging_file=False, **folders
    )
    assert table(tmp_path / "out/metrics.csv")[0]["label"] == "1"
    parser = monai.bundle.ConfigParser(config("inference") | {"bundle_root": str(BUNDLE_ROOT)})
    assert parser.get_parsed_content("evaluator").labels == config("inference")["labels"][:4]
