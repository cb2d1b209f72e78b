"""Every command that has a device, on CUDA.

`make gpu-check` runs these tests on a GPU. Otherwise they run on the CPU under CUDA's rules for devices.
"""

import inspect
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from scipy import ndimage

import susan
from builders import TINY, save, voxels
from phantom import simulate_knee
from pretend_cuda import pretend_cuda
from susan.analysis.metrics import dice
from susan.io.atomic import write_json
from susan.knee import adaptation
from susan.knee.cartilage.network import CartilageNet
from susan.knee.simulation.scans import Protocol, labels_of, scan_knee
from susan.method.inferers import SliceSegmenter
from susan.registration.rigid import Alignment
from susan.runtime.workflows import Workflow, recipe_configs
from susan.training import losses
from susan.training.trainer import ResumableTrainer

HAS_GPU = torch.cuda.is_available()
TESTED_HERE = {"segment", "train", "supervised", "translate", "adapt", "synthesis_train", "synthesis_apply"}
MADE_OF_THOSE = {"demo"}
DEVICE_FAULT = r"same device|cuda:0|device type|should be the same"
FEW_KNEES = {"knees#pool": 1, "knees#planes": ["sagittal"], "validation_dataset#knees#pool": 1, "validation_batches": 1}


@contextmanager
def on_cuda():
    """Fails unless a convolution ran on the device, where that can be seen."""
    if HAS_GPU:
        yield
        return
    with pretend_cuda() as rules:
        yield
    assert "conv2d" in rules.calls_on_gpu


def overlay(folder, settings):
    path = folder / "overlay.json"
    write_json(path, {key: value for key, value in settings.items() if key != "device"})
    return str(path)


def resample_without_itk(volume, grid, to_volume):
    matrix = np.linalg.inv(volume.grid.affine) @ to_volume @ grid.affine
    return ndimage.affine_transform(volume.array, matrix, output_shape=grid.shape, mode="nearest")


def first_losses(run):
    return torch.load(run / "checkpoints/last.pt", "cpu")["history"]["losses"][0]


def have_weights_on_the_cpu(run):
    return all(tensor.is_cpu for path in run.glob("models/*.pt") for tensor in torch.load(path).values())


@pytest.fixture(scope="module")
def knee(layered_knee, tmp_path_factory):
    """A folder with one simulated scan in images/, and its mask in labels/."""
    folder = tmp_path_factory.mktemp("knee")
    image, codes = scan_knee(layered_knee, Protocol("pd", spacing_mm=6, field_mm=110), 5)
    save(folder / "images/a.nii", image.array, image.grid.affine)
    save(folder / "labels/a.nii", labels_of(codes), image.grid.affine)
    return folder


def test_no_command_with_a_device_is_left_out():
    names = [*susan.COMMANDS, *(f"{group}_{word}" for group, words in susan.GROUPS.items() for word in words)]
    with_device = {name for name in names if "device" in inspect.signature(getattr(susan, name)).parameters}
    assert TESTED_HERE <= with_device <= TESTED_HERE | MADE_OF_THOSE


def test_the_knee_model_gives_the_mask_and_verdict_of_the_cpu(knee, tmp_path):
    (expected,) = susan.segment(knee / "images", tmp_path / "cpu", menisci=True, device="cpu").rows
    with on_cuda():
        (found,) = susan.segment(knee / "images", tmp_path / "cuda", menisci=True, device="cuda").rows
    assert found.status == expected.status != "failed", found.notes
    ours = voxels(tmp_path / "cuda" / found.mask)
    theirs = voxels(tmp_path / "cpu" / expected.mask)
    assert min(dice(ours == label, theirs == label) for label in range(1, 5)) >= 0.998


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 0.01), ("auto", 0.05)])
def test_training_starts_with_the_losses_of_the_cpu_and_its_model_runs_on_both(knees, tmp_path, precision, tolerance):
    def train(device, precision):
        # Without random contrasts and lesions, which a GPU may draw otherwise.
        recipe = overlay(tmp_path, TINY | {"precision": precision, "augmentation": None})
        susan.train(knees / "source", knees / "target", tmp_path / device, recipe=recipe, max_steps=2, device=device)

    train("cpu", "float32")
    scan = knees / "target/images/knee010.nii.gz"
    with on_cuda():
        train("cuda", precision)
        for command in (susan.segment, susan.translate):
            assert command(scan, tmp_path / command.__name__, model=tmp_path / "cuda", device="cuda").exit_code == 0
        assert have_weights_on_the_cpu(tmp_path / "cuda")
    assert first_losses(tmp_path / "cuda") == pytest.approx(first_losses(tmp_path / "cpu"), rel=tolerance, abs=1e-3)
    assert susan.segment(scan, tmp_path / "out", model=tmp_path / "cuda", device="cpu").exit_code == 0


def test_a_run_with_every_term_that_began_on_the_cpu_resumes_on_cuda(knees, tmp_path, monkeypatch):
    recipe = overlay(tmp_path, TINY | {"self_training#least_steps": 0, "checkpoint_steps": 1, "validations": 1})
    options = {"labelled": knees / "target", "recipe": recipe, "max_steps": 4}
    learn = ResumableTrainer.learn

    def learn_one_step(trainer, step, batch):
        if step == 1:
            raise KeyboardInterrupt
        return learn(trainer, step, batch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ResumableTrainer, "learn", learn_one_step)
        susan.train(knees / "source", knees / "target", tmp_path / "run", device="cpu", **options)
    with on_cuda():
        outcome = susan.train(knees / "source", knees / "target", tmp_path / "run", device="cuda", **options)
    assert outcome.summary.startswith("Trained 4 steps") and "self" in outcome.rows[-1]


def test_the_papers_recipe_trains_with_and_without_translation(knees, tmp_path):
    small = {"network_def#widths": [4, 4, 4], "discriminator_x#widths": [4, 4], "prepare#2#size": 32}
    recipe = "paper," + overlay(tmp_path, small | {"validation_batches": 1})
    options = {"recipe": recipe, "max_steps": 1, "device": "cuda"}
    with on_cuda():
        assert susan.train(knees / "source", knees / "target", tmp_path / "joint", **options).rows
        assert susan.supervised(knees / "source", tmp_path / "supervised", **options).rows


def test_both_stages_of_the_knee_model_adapt(knee, tmp_path, monkeypatch):
    monkeypatch.setattr(adaptation, "CHECKED_BATCHES", 1)
    monkeypatch.setattr(adaptation, "CHECKED_PATCH_BATCHES", 1)
    monkeypatch.setattr("susan.method.job.EXAMPLES", 2)
    settings = FEW_KNEES | {"max_steps": 2, "patch": 64, "validation_dataset#sizes": [64], "precision": "float32"}
    folders = {"target_dir": knee / "images", "labelled_dir": knee, "output_dir": tmp_path}
    with on_cuda():
        outcome = Workflow(recipe_configs("knee,adapt,labelled"), device="cuda", **folders, **settings).execute()
        assert have_weights_on_the_cpu(tmp_path)
    assert outcome.summary.startswith("Trained 2 steps")
    assert {"direct", "self", "labelled", "gan", "cartilage"} <= first_losses(tmp_path).keys()


@pytest.mark.parametrize(("recipe", "term"), [("knee", "direct"), ("knee,adapt,cartilage", "cartilage")])
def test_each_stage_of_the_knee_model_is_rebuilt_from_shared_knees(tmp_path, recipe, term):
    small = {"max_steps": 2, "validations": 1, "batch_size": 2, "train#dataset#sizes": [64], "precision": "float32"}
    shared = {"validation_dataset#knees": "@knees", "validation_dataset#sizes": [64], "knees#drawers": 1}
    settings = {"knees#pool": 1, "validation_batches": 1} | small | shared
    with on_cuda():
        outcome = Workflow(recipe_configs(recipe), device="cuda", output_dir=tmp_path, **settings).execute()
        assert have_weights_on_the_cpu(tmp_path)
    assert outcome.summary.startswith("Trained 2 steps") and first_losses(tmp_path)[term] > 0


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_synthesis_trains_and_gives_the_image_of_the_cpu(tmp_path, monkeypatch, recipe):
    monkeypatch.setattr("susan.synthesis.pairs.require_extra", lambda *given: None)
    monkeypatch.setattr("susan.synthesis.pairs.align", lambda moving, fixed: Alignment(np.eye(4), 1.0, 1.0))
    monkeypatch.setattr("susan.synthesis.pairs.resample", resample_without_itk)
    for side, slices in (("from", 12), ("to", 24)):
        image, _ = simulate_knee(0, "target", 48, slices)
        save(tmp_path / side / "a.nii", image.array, image.grid.affine)
    settings = {"network_def#widths": [8, 8], "validation_batches": 1, "focus": None}
    options = {"recipe": f"{recipe},{overlay(tmp_path, settings)}", "max_steps": 2, "device": "cuda"}
    with on_cuda():
        susan.synthesis_train(tmp_path / "from", tmp_path / "to", tmp_path / "run", **options)
        susan.synthesis_apply(tmp_path / "from", tmp_path / "cuda", model=tmp_path / "run", device="cuda")
    susan.synthesis_apply(tmp_path / "from", tmp_path / "cpu", model=tmp_path / "run", device="cpu")
    found, expected = (voxels(tmp_path / device / "a_synthetic.nii.gz") for device in ("cuda", "cpu"))
    assert np.abs(found - expected).mean() < 0.005 * expected.mean()


def test_float32_is_not_tf32_and_training_leaves_the_settings_of_cudnn_as_they_were(training, tmp_path):
    def settings():
        return torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32

    before = settings()
    during = set()
    with on_cuda():
        workflow = training(tmp_path, device="cuda", max_steps=1)
        workflow.get("method").B.stem.register_forward_hook(lambda *given: during.add(settings()))
        workflow.get("train#trainer").run()
    assert during == {(True, False)} and settings() == before == (False, True)


@pytest.mark.skipif(not HAS_GPU, reason="there is no GPU to compile for")
def test_compiled_networks_start_with_the_losses_of_plain_ones(training, tmp_path):
    for name in ("plain", "compiled"):
        training(tmp_path / name, device="cuda", compile=name == "compiled").execute()
    assert first_losses(tmp_path / "compiled") == pytest.approx(first_losses(tmp_path / "plain"), rel=0.01, abs=1e-3)


def batch_left_on_the_cpu(monkeypatch):
    monkeypatch.setattr(ResumableTrainer, "to_device", ResumableTrainer.cut_to_fit)


def mask_made_on_the_cpu(monkeypatch):
    monkeypatch.setattr("susan.method.validation.one_hot", lambda scores: losses.one_hot(scores.cpu()))


def loss_read_by_numpy(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "item", lambda tensor: float(np.asarray(tensor.detach())))


def noise_from_a_generator_of_the_cpu(monkeypatch):
    def add_noise(augmentation, images, masks):
        return images + torch.randn(images.shape, generator=torch.Generator(), device=images.device), masks

    monkeypatch.setattr("susan.method.susan._augment", add_noise)


@pytest.mark.parametrize(
    "plant", [batch_left_on_the_cpu, mask_made_on_the_cpu, loss_read_by_numpy, noise_from_a_generator_of_the_cpu]
)
def test_a_planted_fault_stops_training(training, tmp_path, monkeypatch, plant):
    with on_cuda():
        training(tmp_path / "sound", device="cuda", max_steps=1).get("train#trainer").run()
        trainer = training(tmp_path / "faulty", device="cuda", max_steps=1).get("train#trainer")
        plant(monkeypatch)
        with pytest.raises((RuntimeError, TypeError), match=DEVICE_FAULT):
            trainer.run()


@pytest.mark.parametrize(("owner", "method"), [(SliceSegmenter, "predict"), (CartilageNet, "forward")])
def test_a_planted_fault_in_either_stage_fails_the_scan(knee, tmp_path, monkeypatch, owner, method):
    sound = getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda self, *given: sound(self, *given) * torch.ones(1))
    with on_cuda():
        (row,) = susan.segment(knee / "images", tmp_path, device="cuda").rows
    assert row.status == "failed" and "same device" in row.notes
