import json
import logging
import shutil

import numpy as np
import pytest
import torch
from ignite.engine import Events
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import susan
from builders import affine, save, table, voxels
from susan.engines import Schedule, Validation
from susan.errors import SusanError, UsageError
from susan.io.atomic import write_json
from susan.runtime.installation import BUNDLE_ROOT
from susan.runtime.workflows import Workflow, recipe_configs
from susan.training import schedule

TINY_PAPER = {
    "prepare#2#size": 32,
    "network_def#widths": [4, 4, 8, 8],
    "discriminator_x#widths": [4, 8],
    "validation_batches": 1,
}


def weights(run):
    return torch.load(run / "checkpoints" / "last.pt", weights_only=True)["networks"]


def same(first, second):
    return all(torch.equal(first[name], second[name]) for name in first)


def interrupt(workflow, step):
    def press_control_c():
        raise KeyboardInterrupt

    workflow.get("train#trainer").add_event_handler(Events.ITERATION_STARTED(once=step), press_control_c)
    with pytest.raises(KeyboardInterrupt):
        workflow.execute()


@pytest.mark.parametrize("recipe", ["default", "paper,small"])
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(training, tmp_path, knees, recipe):
    options = {"max_steps": 12, "checkpoint_steps": 5, "validations": 3, "self_training#least_steps": 0}
    options |= {} if recipe == "default" else TINY_PAPER
    training(tmp_path / "whole", recipe, **options).execute()
    interrupt(training(tmp_path / "broken", recipe, **options), 8)
    unfinished = susan.segment(knees / "target/images/knee010.nii.gz", tmp_path / "masks", model=tmp_path / "broken")
    assert "training has not finished" in unfinished.rows[0].notes

    moved = shutil.move(tmp_path / "broken", tmp_path / "moved")
    resumed, steps = training(moved, recipe, **options), []
    resumed.get("train#trainer").add_event_handler(Events.ITERATION_STARTED, lambda e: steps.append(e.state.iteration))
    resumed.execute()
    assert steps == list(range(6, 13))
    assert same(weights(moved), weights(tmp_path / "whole"))
    assert (moved / "models/model.pt").read_bytes() == (tmp_path / "whole/models/model.pt").read_bytes()

    training(tmp_path / "other", recipe, seed=1, **options).get("train#trainer").run()
    assert not same(weights(tmp_path / "other"), weights(moved))


def test_a_run_is_never_restarted_or_continued_with_other_settings_or_data(training, tmp_path, knees):
    training(tmp_path / "run").execute()
    before = weights(tmp_path / "run")
    with pytest.raises(UsageError, match="seed was 0 and is now 3"):
        training(tmp_path / "run", seed=3).execute()
    target = shutil.copytree(knees / "target", tmp_path / "target")
    own_config = tmp_path / "run" / "configs" / "train.json"
    Workflow([own_config], source_dir=knees / "source", target_dir=target, output_dir=tmp_path / "run").execute()
    shutil.copyfile(knees / "source/images/knee000.nii.gz", target / "images" / "knee010.nii.gz")
    with pytest.raises(UsageError, match="knee010 is new or changed"):
        training(tmp_path / "run", target_dir=target).execute()
    assert same(before, weights(tmp_path / "run"))
    with pytest.raises(UsageError, match="not empty"):
        training(target).execute()


def test_all_faults_of_the_data_come_in_one_message_before_anything_is_written(training, tmp_path, knees):
    source = shutil.copytree(knees / "source", tmp_path / "source")
    labels = voxels(source / "labels" / "knee000.nii.gz")
    (source / "labels" / "knee000.nii.gz").unlink()
    save(source / "labels" / "knee001.nii.gz", labels, affine())
    save(source / "labels" / "knee002.nii.gz", labels * 25)
    save(source / "labels" / "orphan.nii.gz", labels)
    save(tmp_path / "target" / "flat.nii", np.ones((8, 8, 8), np.int16))
    with pytest.raises(UsageError) as refusal:
        training(tmp_path / "run", source_dir=source, target_dir=tmp_path / "target", labels="a,b,c,d,e").execute()
    for fault in (
        "knee000 has no label map",
        "knee001: label map and image are on different grids",
        "knee002: holds the undeclared label 25",
        "orphan has no image",
        "flat: a constant volume",
        "label 5 (e) is in no label map",
    ):
        assert fault in str(refusal.value)
    assert not (tmp_path / "run").exists()


def test_target_labels_and_scans_in_other_planes_never_change_a_run(training, tmp_path, knees):
    target = shutil.copytree(knees / "target", tmp_path / "target")
    save(target / "images" / "axial.nii")
    training(tmp_path / "with", target_dir=target).execute()
    training(tmp_path / "without", target_dir=knees / "target" / "images").execute()
    assert same(weights(tmp_path / "with"), weights(tmp_path / "without"))


def test_a_non_finite_loss_stops_the_run_and_keeps_the_checkpoint(training, tmp_path):
    workflow = training(tmp_path, max_steps=40, **{"checkpoint_steps": 5})
    trainer = workflow.get("train#trainer")
    trainer.add_event_handler(Events.ITERATION_STARTED(once=7), lambda: trainer.state.batch["image"].fill_(np.nan))
    with pytest.raises(SusanError, match=r"step 7.*seg loss is nan"):
        workflow.execute()
    assert all(tensor.isfinite().all() for tensor in weights(tmp_path).values())
    assert "not finite" in (tmp_path / "report.html").read_text()


def test_a_run_whose_generators_draw_the_negative_says_so_on_every_mask(training, tmp_path, knees):
    workflow = training(tmp_path / "run")
    for network in (workflow.get("method").F, workflow.get("method").B):
        network.dual = lambda image, count=None, dual=network.dual: (-image[:count], dual(image)[1])
    assert "photographic negative" in workflow.execute().warnings[0]
    assert "photographic negative" in (tmp_path / "run" / "report.html").read_text()
    susan.segment(knees / "target" / "images", tmp_path / "out", model=tmp_path / "run")
    assert {(row["status"], "collapsed" in row["notes"]) for row in table(tmp_path / "out/results.csv")} == {
        ("check", True)
    }


def test_the_model_is_the_one_with_the_lowest_validation_loss(training, tmp_path, monkeypatch):
    workflow, seen = training(tmp_path), []
    losses = iter([3.0, 1.0, 2.0, 4.0])

    def measure(trainer):
        seen.append({name: value.clone() for name, value in trainer.method.model.state_dict().items()})
        return {"loss": next(losses)}

    monkeypatch.setattr(Validation, "measure", staticmethod(measure))
    workflow.execute()
    assert [same(state, torch.load(tmp_path / "models/model.pt")) for state in seen] == [False, True, False, False]


def test_a_run_leaves_curves_pictures_and_no_path(run, knees):
    report = (run / "report.html").read_text()
    assert report.count("data:image/jpeg") == 7 and report.count("data:image/png") == 2 and "http" not in report
    scalars = EventAccumulator(str(run / "tensorboard")).Reload()
    losses = [event.value for event in scalars.Scalars("training/direct")]
    assert np.mean(losses[-5:]) < losses[0] / 2 and len(scalars.Scalars("validation/loss")) == 10
    for path in run.rglob("*.json"):
        assert knees.name not in path.read_text() and "knee0" not in path.read_text()


def test_the_clock_counts_across_resumes_and_sets_the_rate(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(schedule.time, "monotonic", lambda: now[0])
    plan = Schedule(None, 10.75, default_steps=5, decay=0.5)
    plan.start(None, earlier_seconds=200)
    now[0] = 100
    assert (plan.progress(1000), plan.rate(1000, 0.5)) == (0.5, 1)
    now[0] = 400
    assert (plan.progress(1000), plan.rate(1000, 1)) == (1, 0.01)


def test_a_time_limit_ends_a_run_with_a_model(training, tmp_path):
    outcome = training(tmp_path, max_steps=None, max_minutes=1e-4).execute()
    assert outcome.summary.startswith("Trained 1 steps") and (tmp_path / "models/model.pt").exists()


def test_validation_holds_out_whole_subjects_and_an_epoch_takes_each_slice_once(training, tmp_path, knees):
    for index, name in enumerate(["subject1_a", "subject1_b", "subject2_a", "subject2_b"]):
        for folder in ("images", "labels"):
            (tmp_path / folder).mkdir(exist_ok=True)
            shutil.copy(knees / "source" / folder / f"knee00{index}.nii.gz", tmp_path / folder / f"{name}.nii.gz")
    workflow = training(tmp_path / "run", "paper,small", source_dir=tmp_path)
    slices, batches = workflow.get("source_slices"), workflow.get("train#dataset")
    assert (len(slices.training), len(slices.validation), len(slices.held_out)) == (24, 24, 1)
    epoch = torch.cat([batches[step]["image"] for step in range(len(batches))])
    assert sorted(image.sum().item() for image in epoch) == sorted(
        s.sample(1)["image"].sum().item() for s in slices.training
    )


def test_one_step_of_the_full_size_paper_recipe(tmp_path, knees):
    folders = {"source_dir": knees / "source", "target_dir": knees / "target", "output_dir": tmp_path}
    trainer = Workflow(recipe_configs("paper"), device="cpu", **folders).get("train#trainer")
    method, batch = trainer.method, trainer.dataset[0]
    assert batch["image"].shape == batch["target"].shape == (3, 1, 256, 256)
    assert [method.weights[name] for name in ("cycle", "gan", "seg", "direct", "self")] == [10, 1, 5, 0, 0]
    assert trainer.epochs * len(trainer.dataset) == 20 * 12 and not trainer.bfloat16
    networks = [method.B, method.F, *method.discriminators]
    sizes = [round(sum(tensor.numel() for tensor in network.parameters()) / 1e6, 1) for network in networks]
    assert sizes == [54.5, 54.5, 2.8, 2.8]
    before = [next(network.parameters()).clone() for network in networks]
    assert set(trainer.learn(0, {key: value[:1] for key, value in batch.items()})) == {
        "cycle",
        "gan",
        "seg",
        "discriminator",
        "identity",
        "correlation",
    }
    for network, old in zip(networks, before, strict=True):  # Adam's first step is as long as its rate
        assert (next(network.parameters()) - old).abs().max().item() == pytest.approx(0.0002, rel=0.01)


def test_supervised_training_has_no_translation_branch(tmp_path, knees):
    write_json(tmp_path / "tiny.json", TINY_PAPER)
    susan.supervised(knees / "source", tmp_path / "run", recipe=f"paper,{tmp_path / 'tiny.json'}", max_steps=2)
    network = json.loads((tmp_path / "run/configs/inference.json").read_text())["network_def"]
    assert (network["blocks"], network["translation"]) == ("pix2pix", None)
    assert not any("translation" in name for name in torch.load(tmp_path / "run/models/model.pt"))
    for to in ("source", "target"):
        with pytest.raises(UsageError, match="without translation"):
            susan.translate(knees / "source", tmp_path / "out", model=tmp_path / "run", to=to)


def test_three_neighbouring_slices_train_segment_and_translate(training, tmp_path, knees):
    training(tmp_path / "run", slices=3).execute()
    scan = knees / "source/images/knee000.nii.gz"
    susan.translate(scan, tmp_path / "out", model=tmp_path / "run")
    translated = voxels(tmp_path / "out/knee000_synthetic.nii.gz")
    likeness = [np.corrcoef(translated[3].ravel(), one.ravel())[0, 1] for one in voxels(scan)[2:5]]
    assert np.argmax(likeness) == 1


def test_handlers_may_be_listed_in_any_order(training, tmp_path):
    handlers = json.loads((BUNDLE_ROOT / "configs/train.json").read_text())["train"]["handlers"]
    handlers.append({"_target_": "susan.engines.TranslatorSnapshots"})
    training(tmp_path, max_steps=2, **{"train#handlers": handlers[::-1]}).get("train#trainer").run()
    history = torch.load(tmp_path / "checkpoints/last.pt")["history"]
    scalars = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("validation/loss")
    assert [row["step"] for row in history["validations"]] == [event.step for event in scalars] == [1, 2]
    assert sorted(path.stem for path in tmp_path.glob("checkpoints/forward/*")) == ["1", "2"]


def test_training_changes_the_level_of_no_logger(training, tmp_path):
    training(tmp_path, max_steps=1).get("train#trainer").run()
    assert logging.getLogger("ignite.engine.engine.SusanTrainer").level == logging.NOTSET


def test_a_run_resumes_with_another_second_stage_to_start_from_but_not_with_another_first(training, tmp_path):
    def open_run(start):
        folder = training(tmp_path).get("run_folder")
        folder.start = start
        with folder.opened():
            return (tmp_path / "run.json").read_bytes()

    assert open_run("a" * 64 + "b" * 64) == open_run("a" * 64 + "c" * 64)
    with pytest.raises(UsageError, match="started from another model"):
        open_run("c" * 64 + "b" * 64)
