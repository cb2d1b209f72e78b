import shutil
from unittest.mock import patch

import monai.bundle
import nibabel as nib
import numpy as np
import pytest
import torch
from nibabel.affines import apply_affine
from scipy.spatial.transform import Rotation

import susan
from builders import AXIS_ORDERS, affine, dicom_series, noise, only_case, read, save
from susan.engines import Pairs
from susan.errors import UsageError
from susan.io.atomic import read_json, write_json
from susan.io.geometry import Grid
from susan.io.volume import Volume
from susan.knee.simulation.scans import Protocol, draw_knee, labels_of, scan_knee
from susan.registration.resample import coarsen, resample
from susan.registration.rigid import Alignment, align
from susan.runtime.installation import BUNDLE_ROOT, shipped
from susan.runtime.workflows import Workflow, recipe_configs

SMALL = {"network_def#widths": [24, 32], "network_def#slices": 7, "patch": 24, "validation_batches": 3}


@pytest.fixture(scope="module")
def scans(tissues):
    """A thick T1 and a fine DESS of each of two knees."""
    knees = [tissues["sagittal"], draw_knee(shipped("shape.npz"), 60, "sagittal")]
    protocols = Protocol("t1", field_mm=100, sequence=1), Protocol("dess", "sagittal", 1.2, 1.2, 100, sequence=2)
    return [[coarsen(scan_knee(knee, protocol, 4)[0], 1.2) for protocol in protocols] for knee in knees]


@pytest.fixture(scope="module")
def pairs(scans, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    for name, (thick, fine) in zip("ab", scans, strict=True):
        save(folder / f"from/{name}.nii", thick.array[:-6], thick.grid.affine, AXIS_ORDERS[13])
        save(folder / f"to/{name}.nii", fine.array, fine.grid.affine, AXIS_ORDERS[40])
    return folder


@pytest.fixture
def in_place(monkeypatch):
    """The pairs are aligned as they are, so that not every test waits for elastix."""
    monkeypatch.setattr("susan.synthesis.pairs.align", lambda moving, fixed: Alignment(np.eye(4), 1.0, 1.0))


def workflow(pairs, run, recipe="default", **overrides):
    settings = {"source_dir": pairs / "from", "target_dir": pairs / "to", "output_dir": run, "device": "cpu"}
    settings |= {"precision": "float32", "focus": None} | (SMALL if recipe == "default" else {"validation_batches": 3})
    return Workflow(recipe_configs(recipe, folder=BUNDLE_ROOT / "configs/synthesis"), **settings | overrides)


@pytest.fixture(scope="module")
def model(pairs):
    outcome = workflow(pairs, pairs / "run", max_steps=200, learning_rate=0.01).execute()
    assert not outcome.warnings
    return shutil.move(pairs / "run", pairs / "moved")


@pytest.mark.parametrize("origin", [(4, -6, 5), (150, 40, -90)], ids=["same day", "another day"])
def test_a_known_shift_is_recovered(scans, origin):
    fine = scans[0][1]
    thick = coarsen(Volume(np.abs(fine.array - fine.array.mean()), fine.grid), 2.4)  # another contrast, in place
    known = affine((1, 1, 1), (0.09, -0.06, 0.08), origin)
    found = align(Volume(thick.array, Grid(thick.grid.shape, known @ thick.grid.affine)), fine)
    error = np.linalg.inv(known) @ found.to_moving
    assert not found.fault and np.linalg.norm(error[:3, 3]) < 0.5
    assert np.degrees(Rotation.from_matrix(error[:3, :3]).magnitude()) < 0.5


def test_another_knee_is_named_before_training_and_no_run_is_begun(pairs, tmp_path):
    for side, name in (("from", "a"), ("to", "b")):
        (tmp_path / side).mkdir()
        shutil.copy(pairs / side / f"{name}.nii", tmp_path / side / "mixed up.nii")
    with pytest.raises(UsageError, match=r"mixed up: .* not the same knee"):
        susan.synthesis_train(tmp_path / "from", tmp_path / "to", tmp_path / "run", max_steps=1)
    assert {path.name for path in (tmp_path / "run").rglob("*")} <= {".susan", "lock", "gate"}


def test_one_pair_that_fails_to_align_is_left_out_by_name_and_teaches_nothing(pairs, tmp_path, monkeypatch):
    shutil.copytree(pairs, tmp_path / "pairs", ignore=shutil.ignore_patterns("moved", "run"))
    for seed, side in enumerate(("from", "to")):
        like = read(pairs / side / "a.nii")
        save(tmp_path / "pairs" / side / "odd.nii", noise((19, 20, 21), seed), like.grid.affine)
    refused = Alignment(np.eye(4), 0.0, 1.0)
    sound = Alignment(np.eye(4), 1.0, 1.0)
    monkeypatch.setattr(
        "susan.synthesis.pairs.align", lambda moving, fixed: refused if moving.array.size < 1e4 else sound
    )
    outcome = workflow(tmp_path / "pairs", tmp_path / "three", max_steps=2).execute()
    workflow(pairs, tmp_path / "two", max_steps=2).execute()
    assert outcome.warnings[-1] == f"Left out odd: {refused.fault}"
    assert "Left out odd" in outcome.report.read_text()
    for name in ("models/model.pt", "configs/inference.json"):
        assert (tmp_path / "three" / name).read_bytes() == (tmp_path / "two" / name).read_bytes()


def test_all_faults_of_the_pairs_come_in_one_message(tmp_path):
    for seed, name in enumerate(("from/a", "to/b", "from/c", "from/d", "to/d", "from/e", "to/e")):
        save(tmp_path / f"{name}.nii", noise(seed=min(seed, 5)))
    save(tmp_path / "to/c.nii", 0 * noise())
    with pytest.raises(
        UsageError, match=r"(?s)FROM a has no.*TO b has no.*TO c: a constant.*e: FROM and TO are the same"
    ):
        susan.synthesis_train(tmp_path / "from", tmp_path / "to", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_swapped_folders_are_refused(pairs, tmp_path):
    with pytest.raises(UsageError, match="give the thick-slice scans first"):
        susan.synthesis_train(pairs / "to", pairs / "from", tmp_path)


def test_two_series_of_one_dicom_folder_pair_up(tmp_path):
    for seed, (exam, number, text) in enumerate([(exam, *one) for exam in "xy" for one in ((3, "TSE"), (7, "DESS"))]):
        dicom_series(tmp_path / exam, noise(seed=seed), prefix=text, SeriesNumber=number, SeriesDescription=text)
    found = Pairs(tmp_path, tmp_path, "tse", "dess")
    described = [(one.image.path.name, one.image.description) for one in found.source + found.target]
    assert described == [("x", "TSE"), ("y", "TSE"), ("x", "DESS"), ("y", "DESS")]


def test_the_image_has_the_targets_resolution_and_contrast_in_the_inputs_world(scans, model, tmp_path):
    thick, fine = scans[0]
    save(tmp_path / "in/plain.nii", thick.array, thick.grid.affine)
    moved = affine((1, 1, 1), (0.2, 0.1, -0.2), (30, 9, -4))
    save(tmp_path / "in/turned.nii", thick.array * 0.01, moved @ thick.grid.affine, AXIS_ORDERS[29])
    assert [row.status for row in susan.synthesis_apply(tmp_path / "in", tmp_path / "out", model=model).rows] == [
        "ok"
    ] * 2
    plain, turned = (read(tmp_path / f"out/{name}_synthetic.nii.gz") for name in ("plain", "turned"))
    assert b"not for diagnosis" in nib.load(tmp_path / "out/plain_synthetic.nii.gz").header["descrip"].item()
    assert np.allclose(plain.grid.spacing, fine.grid.spacing, atol=1e-4)
    back = turned.on(Grid(plain.grid.shape, moved @ plain.grid.affine))
    assert np.abs(back - plain.array).mean() < 0.005 * plain.array.mean()
    found, given = (resample(one, fine.grid)[3:-3] for one in (plain, thick))
    scores = [np.corrcoef(one.ravel(), fine.array[3:-3].ravel())[0, 1] for one in (found, given)]
    assert scores[0] > scores[1] + 0.3 and found.mean() == pytest.approx(fine.array.mean(), rel=0.25)


def test_a_scan_of_another_kind_is_check(scans, model, tmp_path):
    thick = scans[0][0]
    save(tmp_path / "in/a.nii", thick.array**3, thick.grid.affine)
    save(tmp_path / "in/b.nii", thick.array, thick.grid.affine[[1, 0, 2, 3]])
    save(tmp_path / "in/c.nii", thick.array[::3], thick.grid.affine @ np.diag([3, 1, 1, 1]))
    save(tmp_path / "in/metres.nii", thick.array, np.diag([1e-3, 1e-3, 1e-3, 1]) @ thick.grid.affine)
    rows = susan.synthesis_apply(tmp_path / "in", tmp_path / "out", model=model).rows
    assert rows[3].status == "failed" and "voxel size" in rows[3].notes
    for row, cause in zip(rows, ("check the sequence", "is coronal", "mm apart"), strict=False):
        assert row.status == "check" and cause in row.notes


def test_a_model_that_learned_from_knees_doubts_a_sequence_with_other_marrow(tissues, in_place, tmp_path):
    families = {"from/a": "t1", "to/a": "dess", "in/alike": "t1", "in/suppressed": "pd-fs"}
    for seed, (name, family) in enumerate(families.items()):
        image, _ = scan_knee(tissues["sagittal"], Protocol(family, field_mm=110, sequence=1), seed)
        save(tmp_path / f"{name}.nii", image.array, image.grid.affine)
    focus = {"_target_": "susan.engines.CartilageFocus", "margin_mm": 2, "device": "cpu"}
    workflow(tmp_path, tmp_path / "run", focus=focus, max_steps=1).execute()
    with patch("susan.synthesis.likeness.MAX_SIGNATURE_OFF", np.inf):  # real sequences often pass that check
        alike, suppressed = susan.synthesis_apply(tmp_path / "in", tmp_path / "out", model=tmp_path / "run").rows
    assert "check the sequence" not in alike.notes
    assert suppressed.status == "check" and "marrow or fluid" in suppressed.notes


def test_the_default_network_starts_from_the_shipped_weights_and_older_runs_resume(pairs, in_place, tmp_path):
    def train(name, **settings):
        files = recipe_configs("default", folder=BUNDLE_ROOT / "configs/synthesis")
        folders = {"source_dir": pairs / "from", "target_dir": pairs / "to", "output_dir": tmp_path / name}
        settings |= {"max_steps": 1, "validation_batches": 1, "learning_rate": 0, "focus#_disabled_": True}
        Workflow(files, **folders, **settings).execute()
        return torch.load(tmp_path / name / "models/model.pt")["filter.weight"]

    assert torch.equal(train("tuned"), torch.load(shipped("synthesis.pt"))["filter.weight"])
    assert train("tuned").any() and not train("new", pretrained=False).any()
    record = read_json(tmp_path / "new/run.json")
    del record["settings"]["pretrained"], record["settings"]["job"]["pretrained"]
    write_json(tmp_path / "new/run.json", record)
    assert not train("new").any()


def test_a_run_is_a_bundle_that_holds_no_scan_and_serves_only_its_own_command(model, pairs, run, tmp_path):
    assert not list(model.rglob("*.npy")) and not any(str(pairs) in path.read_text() for path in model.rglob("*.json"))
    assert (model / "report.html").read_text().count("data:image/jpeg") == 2
    for name, kind in (("train", "train"), ("inference", "infer")):
        files = {"config_file": str(model / f"configs/{name}.json"), "meta_file": str(model / "configs/metadata.json")}
        bundle = monai.bundle.ConfigWorkflow(workflow_type=kind, logging_file=False, **files)
        bundle.initialize()
        assert bundle.check_properties() == []
        monai.bundle.verify_net_in_out("network_def", device="cpu", **files)
    for command, folder in ((susan.segment, model), (susan.translate, model), (susan.synthesis_apply, run)):
        with pytest.raises(UsageError, match="is from `susan"):
            command(pairs / "from", tmp_path, model=folder)


def test_only_shared_voxels_are_trained_on_and_validation_is_apart(pairs, in_place, tmp_path):
    built = workflow(pairs, tmp_path)
    built.get("cohort").align(tmp_path)
    for (pair, trained, _), (_, validated, _) in zip(
        built.get("train#dataset").parts, built.get("validation_dataset").parts, strict=True
    ):
        assert validated.any() and np.array_equal(trained, ~validated)
        thick = read(pairs / f"from/{pair.subject}.nii")
        inside = apply_affine(
            np.linalg.inv(thick.grid.affine) @ pair.grid.affine, np.argwhere(np.isfinite(pair.voxels[1]))
        )
        assert inside.min() > -0.51 and (inside.max(0) < np.array(thick.grid.shape) - 0.49).all()
    dataset = workflow(pairs, tmp_path).get("train#dataset")
    dataset.pairs.align(tmp_path)
    for pair, allowed, _ in dataset.parts:
        pair.voxels = np.array(pair.voxels)
        pair.voxels[1, ~allowed] = 999
    assert max(dataset[step]["target"].nan_to_num().max() for step in range(20)) < 99


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_a_resumed_run_equals_an_unbroken_one(pairs, in_place, tmp_path, recipe):
    settings = {"max_steps": 6, "checkpoint_steps": 2, "validations": 1}
    if recipe == "paper":
        settings["network_def#widths"] = [8, 8, 8]
    workflow(pairs, tmp_path / "whole", recipe, **settings).execute()
    broken = workflow(pairs, tmp_path / "broken", recipe, **settings)

    def interrupt(trainer):
        if trainer.state.iteration == 5:
            raise KeyboardInterrupt

    broken.get("train#trainer").add_event_handler(monai.engines.workflow.Events.ITERATION_STARTED, interrupt)
    with pytest.raises(KeyboardInterrupt):
        broken.execute()
    (row,) = susan.synthesis_apply(pairs / "from/a.nii", tmp_path / "out", model=tmp_path / "whole").rows
    assert "training ended too early" in row.notes
    for _ in range(2):  # a finished run says the same again
        assert "Trained 6 steps" in workflow(pairs, tmp_path / "broken", recipe, **settings).execute().summary
    whole, resumed = (torch.load(tmp_path / name / "models/model.pt") for name in ("whole", "broken"))
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)
    shutil.rmtree(tmp_path / "whole/checkpoints")
    with pytest.raises(UsageError, match="finished model without its checkpoint"):
        workflow(pairs, tmp_path / "whole", recipe, **settings).execute()
    with pytest.raises(UsageError, match="seed was 0"):
        workflow(pairs, tmp_path / "broken", recipe, seed=1, **settings).execute()


@pytest.mark.parametrize(("suffix", "kept"), [(".json", 0), (".npy", 0), (".npy", 0.5)])
def test_a_pair_whose_files_were_cut_off_is_aligned_again(tmp_path, in_place, suffix, kept):
    for seed, side in enumerate(("from", "to")):
        save(tmp_path / side / "a.nii", noise(seed=seed))
    Pairs(tmp_path / "from", tmp_path / "to").align(tmp_path / "aligned")
    (path,) = tmp_path.glob(f"aligned/*{suffix}")
    whole = path.read_bytes()
    path.write_bytes(whole[: int(kept * len(whole))])
    Pairs(tmp_path / "from", tmp_path / "to").align(tmp_path / "aligned")
    assert path.read_bytes() == whole


def test_the_paper_recipe_is_the_abstracts(pairs, in_place, tmp_path):
    built = workflow(pairs, tmp_path, "paper")
    built.get("cohort").align(tmp_path)
    trainer, validation = built.get("train#trainer"), built.get("validation_dataset")
    network, batch = trainer.method.network, trainer.dataset[0]
    layers = [(one.in_features, one.out_features) for one in network.modules() if isinstance(one, torch.nn.Linear)]
    assert layers == [(11 * 15 * 15, 800), (800, 200), (200, 50), (50, 9)]
    assert batch["image"].shape == (50, 11, 15, 15) and batch["target"].shape == (50, 1, 3, 3)
    assert type(trainer.optimizers["network"]) is torch.optim.SGD and validation.held_out == 0.2
    assert sorted(part.pair.subject for part in trainer.dataset.parts + validation.parts) == ["a", "b"]
    error = (network(batch["image"]) - batch["target"]).square().nanmean().item()
    assert trainer.learn(0, batch)["error"] == pytest.approx(error)


def test_patches_and_loss_favour_the_cartilage_of_a_knee(pairs, tissues, tmp_path, in_place):
    focus = {"_target_": "susan.engines.CartilageFocus", "margin_mm": 2, "device": "cpu"}
    for side in ("from", "to"):
        (tmp_path / side).mkdir()
        shutil.copy(pairs / side / "a.nii", tmp_path / side)
    built = workflow(tmp_path, tmp_path / "run", focus=focus)
    built.get("cohort").align(tmp_path / "aligned")
    (pair,), batch, method = built.get("cohort").aligned, built.get("train#dataset")[0], built.get("method")
    tissue = tissues["sagittal"]
    cartilage = resample(Volume(np.isin(labels_of(tissue.codes), (2, 4)), tissue.grid), pair.grid, is_linear=True) > 0.5
    assert pair.focus[cartilage].mean() > 0.7 and batch["focus"].mean() > 2 * pair.focus.mean()
    true, everywhere = torch.zeros(1, 5, 64, 64), torch.ones(1, 1, 64, 64)
    brighter, striped = true + 0.1, true + 0.1 * (-1) ** torch.arange(64)
    assert method.error(striped, true, 0 * everywhere) == pytest.approx(method.error(brighter, true, 0 * everywhere))
    assert method.error(striped, true, everywhere) > 5 * method.error(brighter, true, everywhere)
    assert built.get("focus")(only_case(save(tmp_path / "no knee.nii"))) is None
