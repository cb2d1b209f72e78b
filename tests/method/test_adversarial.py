"""Training without target labels raises Dice in the target contrast, on a phantom whose two contrasts differ much."""

import numpy as np
import pytest
import torch

import susan
from builders import voxels
from phantom import FEMUR, TIBIA, write_cohort
from susan.analysis.metrics import dice
from susan.runtime.workflows import Workflow, recipe_configs

GAIN = 0.3  # of the bones' mean Dice over source-only training: far from both outcomes
LIKE_THE_TARGET = 0.65  # a correlation, likewise
SEEDS = (0, 1)
SMALL = {
    "network_def#widths": [16, 24, 32, 32],
    "pixel_mm": 2.5,
    "train#preprocessing#transforms": [],  # whole slices are learned sooner than turned patches
    "max_steps": 200,
    "batch_size": 4,
    "learning_rate": 0.004,
    "validations": 1,
    "validation_batches": 1,
    "precision": "float32",
    "device": "cpu",
}
# With no contrast augmentation and no self-training, B learns the target contrast from F's translations alone.
# It does so mostly through the `direct` term, whose gradient does not reach F. In so short a run, a strong `seg` term
# often teaches F to hide the labels in its images, and B then reads those and fails on real ones.
GAN_ALONE = {"augmentation": None, "lambda_self": 0, "lambda_seg": 0.02}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contrasts")
    write_cohort(folder / "source", "source", range(8), size=64)
    write_cohort(folder / "target", "target", range(10, 18), labelled=False, size=64)
    for contrast in ("source", "target"):
        write_cohort(folder / f"test-{contrast}", contrast, range(20, 23), size=64)
    return folder


def train(data, name, recipe="default", **overrides):
    folders = {"source_dir": data / "source", "target_dir": data / "target", "output_dir": data / name}
    Workflow(recipe_configs(recipe), **folders, **SMALL, **overrides).execute()
    return data / name


def bone_dice(data, run):
    """On three other knees in the target contrast."""
    masks = data / f"{run.name}-masks"
    scores = []
    for row in susan.segment(data / "test-target/images", masks, model=run).rows:
        mask = voxels(masks / row.mask)
        truth = voxels(data / f"test-target/labels/{row.case}.nii.gz")
        scores += [dice(mask == label, truth == label) for label in (FEMUR, TIBIA)]
    return np.mean(scores)


@pytest.fixture(scope="module")
def source_only(data):
    return bone_dice(data, train(data, "source-only", "source_only"))


@pytest.fixture(scope="module", params=SEEDS)
def gan_run(data, request):
    return train(data, f"gan-{request.param}", seed=request.param, **GAN_ALONE)


def test_the_gan_alone_beats_source_only(data, gan_run, source_only):
    assert bone_dice(data, gan_run) >= source_only + GAIN


@pytest.mark.parametrize(("start", "to"), [("source", "target"), ("target", "source")])
def test_a_translation_is_closer_to_the_true_image_than_its_input_is(data, gan_run, tmp_path, start, to):
    rows = susan.translate(data / f"test-{start}" / "images", tmp_path, model=gan_run, to=to).rows
    assert len(rows) == 3
    for row in rows:
        given, true = (voxels(data / f"test-{side}/images/{row.case}.nii.gz").ravel() for side in (start, to))
        translated = voxels(tmp_path / row.mask).ravel()
        assert np.abs(translated - true).mean() < np.abs(given - true).mean()
        assert np.corrcoef(translated, true)[0, 1] > np.corrcoef(given, true)[0, 1]


def likeness(data, run):
    """The mean correlation of the run's translations with the true target images. The source's own is about 0.35."""
    folder = data / f"{run.name}-translations"
    rows = susan.translate(data / "test-source/images", folder, model=run).rows
    pairs = [(folder / row.mask, data / f"test-target/images/{row.case}.nii.gz") for row in rows]
    return np.mean([np.corrcoef(voxels(made).ravel(), voxels(true).ravel())[0, 1] for made, true in pairs])


def test_the_gan_learns_the_target_contrast(data, gan_run):
    assert likeness(data, gan_run) > LIKE_THE_TARGET


def test_the_same_run_does_not_without_the_adversarial_loss(data):
    """Its Dice is no control: a translator that learns nothing still varies the contrast, which helps by chance."""
    assert likeness(data, train(data, "no-gan", lambda_gan=0, **GAN_ALONE)) < LIKE_THE_TARGET


def test_the_default_recipe_with_its_self_training_beats_source_only(data, source_only):
    run = train(data, "default", **{"self_training#least_steps": 0})
    losses = torch.load(run / "checkpoints/last.pt")["history"]["losses"]
    assert "self" not in losses[0] and "self" in losses[-1]
    assert bone_dice(data, run) >= source_only + GAIN
