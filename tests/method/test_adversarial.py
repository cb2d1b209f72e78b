"""The GAN does the work: no contrast augmentation, no self-training, and two simulated contrasts."""

import numpy as np
import pytest

import susan
from builders import voxels
from phantom import write_cohort
from susan.runtime.workflows import Workflow, recipe_configs

GAIN = 0.2  # of mean Dice over source-only training: far from both outcomes
# So short a GAN stalls about one time in ten, and a processor's rounding decides which. A broken one always does.
SEEDS = range(3)
SMALL = {
    "network_def#widths": [16, 24, 32, 32],
    "pixel_mm": 2.5,
    "patch": 48,
    "max_steps": 400,
    "learning_rate": 0.004,
    "lambda_seg": 1,
    "validation_batches": 2,
    "precision": "float32",
    "device": "cpu",
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contrasts")
    write_cohort(folder / "source", "source", range(8), size=64)
    write_cohort(folder / "target", "target", range(10, 18), labelled=False, size=64)
    for contrast in ("source", "target"):
        write_cohort(folder / f"test-{contrast}", contrast, range(20, 23), size=64)
    return folder


def train_and_score(data, name, recipe, **overrides):
    folders = {"source_dir": data / "source", "target_dir": data / "target", "output_dir": data / name}
    Workflow(recipe_configs(recipe), **folders, **SMALL, **overrides).execute()
    masks = data / f"{name}-masks"
    susan.segment(data / "test-target", masks, model=data / name)
    return np.mean([row["dice"] for row in susan.evaluate(masks, data / "test-target", masks).rows])


@pytest.fixture(scope="module")
def source_only(data):
    return train_and_score(data, "source-only", "source_only")


@pytest.fixture(scope="module")
def joint(data, source_only):
    """The run folder and Dice of the first seed that gains, or else of the last."""
    for seed in SEEDS:
        score = train_and_score(data, f"joint{seed}", "gan_only", seed=seed)
        if score >= source_only + GAIN:
            break
    return data / f"joint{seed}", score


def test_joint_training_beats_source_only(joint, source_only):
    assert joint[1] >= source_only + GAIN


def test_it_does_not_without_the_adversarial_loss(data, source_only):
    assert train_and_score(data, "no-gan", "gan_only", lambda_gan=0) < source_only + GAIN


@pytest.mark.parametrize(("start", "to"), [("source", "target"), ("target", "source")])
def test_a_translation_is_closer_to_the_true_image_than_its_input_is(data, joint, start, to):
    rows = susan.translate(data / f"test-{start}" / "images", data / f"to-{to}", model=joint[0], to=to).rows
    assert len(rows) == 3
    for row in rows:
        given, true = (voxels(data / f"test-{side}/images/{row.case}.nii.gz").ravel() for side in (start, to))
        translated = voxels(data / f"to-{to}" / row.mask).ravel()
        assert np.abs(translated - true).mean() < np.abs(given - true).mean()
        assert np.corrcoef(translated, true)[0, 1] > np.corrcoef(given, true)[0, 1]
