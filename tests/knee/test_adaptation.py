import shutil

import numpy as np
import pytest
import torch

import susan
from builders import save, voxels
from susan.analysis.metrics import dice
from susan.engines import Muon
from susan.errors import UsageError
from susan.knee.harm import Segmentation, labelled_harms, scan_harms
from susan.knee.simulation.scans import Protocol, labels_of, scan_knee
from susan.runtime.installation import shipped
from susan.runtime.workflows import Workflow, recipe_configs
from susan.training.muon import orthogonalise

SMALL = {"knees#pool": 1, "knees#planes": ["sagittal"], "validation_dataset#knees#pool": 1, "validation_batches": 1}


@pytest.fixture(scope="module")
def target(tissues, tmp_path_factory):
    image, codes = scan_knee(tissues["sagittal"], Protocol("pd", spacing_mm=4.8, field_mm=120), 5)
    return save(tmp_path_factory.mktemp("target") / "a.nii", image.array, image.grid.affine), labels_of(codes)


def adapting(scan, run, **overrides):
    settings = SMALL | {"max_steps": 6, "device": "cpu"} | overrides
    return Workflow(recipe_configs("knee,adapt"), target_dir=scan, output_dir=run, **settings)


def changed_stages(run):
    def is_changed(file):
        ours, start = (torch.load(path) for path in (run / "models" / file, shipped(file)))
        return not all(torch.equal(ours[name], start[name]) for name in start)

    return [file for file in ("model.pt", "cartilage.pt") if is_changed(file)]


def test_an_adapted_run_is_a_knee_model_that_can_be_moved_and_adapted_again(target, tmp_path):
    scan, truth = target
    outcome = adapting(scan, tmp_path / "run").execute()
    assert "no sign of harm" in outcome.summary and not outcome.warnings
    assert changed_stages(tmp_path / "run") == ["model.pt", "cartilage.pt"]
    moved = shutil.move(tmp_path / "run", tmp_path / "moved")
    (row,) = susan.segment(scan, tmp_path / "out", model=moved, patella=True).rows
    mask = voxels(tmp_path / "out" / row.mask)
    assert mask.max() == 6 and min(dice(mask == label, truth == label) for label in (1, 3)) > 0.94
    assert not any(str(tmp_path) in path.read_text() for path in moved.rglob("*.json"))

    with pytest.raises(UsageError, match="started from another model"):
        adapting(scan, moved, start_dir=shutil.copytree(moved, tmp_path / "copy")).execute()
    again = adapting(scan, tmp_path / "again", start_dir=moved)
    network, second = again.get("network"), again.get("cartilage_start")
    assert torch.equal(second.body.stem[0].weight, torch.load(moved / "models/cartilage.pt")["body.stem.0.weight"])
    assert torch.equal(network.stem[0].weight, torch.load(moved / "models/model.pt")["stem.0.weight"])


def test_adapting_that_does_harm_keeps_the_starting_model_and_says_so(target, tmp_path):
    for _ in range(2):  # a finished run says the same again
        outcome = adapting(target[0], tmp_path, learning_rate=3.0).execute()
        assert "kept the starting model" in outcome.summary and not changed_stages(tmp_path)
        assert "Adapting did harm" in outcome.warnings[0] and "Adapting did harm" in outcome.report.read_text()


def test_the_second_stage_learns_alone_from_nothing(tmp_path):
    settings = SMALL | {"max_steps": 40, "device": "cpu", "cartilage_start": "@cartilage_def"}
    settings |= {"cartilage_batches#simulated#size": 32, "validations": 4}
    outcome = Workflow(recipe_configs("knee,adapt,cartilage"), output_dir=tmp_path, **settings).execute()
    assert changed_stages(tmp_path) == ["cartilage.pt"]
    assert outcome.rows[-1]["loss"] < outcome.rows[0]["loss"] - 0.2


def test_a_sound_mask_may_not_change_much_but_a_doubtful_one_may():
    names, mask = ["femur", "femoral cartilage"], np.repeat([1, 2], 100)
    thinned = mask * (np.arange(200) < 140)
    assert scan_harms(names, Segmentation(mask, [], [0.5, 0.6]), Segmentation(mask, [], [0.5, 0.7])) == []
    assert scan_harms(names, Segmentation(mask, ["unsure"], [0.5, 0.6]), Segmentation(thinned, [], [0.5, 0.6])) == []
    for after, cause in (
        (Segmentation(thinned, [], [0.5, 0.6]), "femoral cartilage of a scan"),
        (Segmentation(mask, ["unsure"], [0.5, 0.6]), "became doubtful"),
        (Segmentation(mask, [], [0.5, 0.9]), "less like a knee"),
    ):
        (harm,) = scan_harms(names, Segmentation(mask, [], [0.5, 0.6]), after)
        assert cause in harm


@pytest.mark.parametrize(
    ("simulated", "labelled", "cause"),
    [
        ((0.8, 0.72), (0.99, 0.86), None),  # a correction began as the model's own mask
        ((0.8, 0.8), (0.6, 0.595), None),
        ((0.8, 0.68), (0.6, 0.8), "on simulated knees"),
        ((0.8, 0.8), (0.6, 0.58), "on the labelled scans"),
        ((0.8, 0.8), (0.99, 0.83), "on the labelled scans"),
    ],
)
def test_with_labels_only_a_real_fall_in_dice_is_harm(simulated, labelled, cause):
    harms = labelled_harms(["femoral cartilage"], *([value] for value in (*simulated, *labelled)))
    assert [cause in harm for harm in harms] == ([True] if cause else [])


def test_a_simulated_batch_depends_on_its_number_alone(tmp_path):
    overrides = {"knees#pool": 1, "train#dataset#knee_steps": 2, "output_dir": tmp_path}
    walked, jumped = (Workflow(recipe_configs("knee"), **overrides).get("train#dataset") for _ in range(2))
    batches = [walked[step] for step in range(3)]
    assert all(torch.equal(batches[2][key], jumped[2][key]) for key in ("image", "label"))
    assert [batch["image"].shape for batch in batches] == [(8, 5, 160, 160), (12, 5, 128, 128), (6, 5, 192, 192)]
    labels = torch.cat([batch["label"].transpose(0, 1).flatten(1) for batch in batches], 1)
    assert labels[-1].max() == 3 and labels[:-1].max() == 1, "defects weigh more"
    assert not labels[:-1, labels[-1] > 0].any()


@pytest.mark.parametrize("shape", [(16, 90), (90, 16)])
def test_muon_evens_out_singular_values_and_descends(shape):
    torch.manual_seed(0)
    wanted = torch.randn(shape) * torch.logspace(-1.5, 0, shape[0])[:, None]
    values = torch.linalg.svdvals(orthogonalise(wanted)) / (0.2 * 90**0.5)
    assert values.min() > 0.6 and values.max() < 1.25
    weight, bias = torch.zeros(shape, requires_grad=True), torch.zeros(3, requires_grad=True)
    optimizer = Muon([weight, bias], lr=0.05)
    for _ in range(150):
        optimizer.zero_grad()
        (loss := (weight - wanted).square().mean() + (bias - 1).square().mean()).backward()
        optimizer.step()
    assert loss < 0.01
