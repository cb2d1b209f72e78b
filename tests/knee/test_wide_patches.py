"""The fine simulator's patches for the first stage."""

import torch

from susan.knee.wide_patches import WidePatches
from susan.runtime.installation import BUNDLE_ROOT
from susan.runtime.workflows import Workflow

BATCH = {"image": torch.zeros(2, 5, 160, 160), "label": torch.zeros(2, 9, 160, 160), "target": torch.zeros(0)}


def test_patches_are_added_to_a_batch_and_depend_on_the_step_alone(same_knee):
    patches = WidePatches(same_knee, share=1.5, knee_steps=10, seed=0, device="cpu")
    first, other, again = (patches.extend(BATCH, step) for step in (4, 5, 4))
    assert first["image"].shape == (5, 5, 160, 160) and not first["image"][:2].any()
    assert torch.equal(first["image"], again["image"]) and not torch.equal(first["image"], other["image"])
    assert ((first["label"][2:] > 0).sum(1) <= 1).all()


def test_the_shipped_first_stage_finds_the_bones_where_their_labels_are(same_knee):
    batch = WidePatches(same_knee, share=4, knee_steps=10, seed=0, device="cpu").extend(BATCH, 0)
    network = Workflow([BUNDLE_ROOT / "configs/inference.json"], cases=[]).get("model").load()
    with torch.no_grad():
        found = network(batch["image"][2:]).argmax(1)
    true = batch["label"][2:].argmax(1)
    for bone in (1, 3):
        assert 2 * ((found == bone) & (true == bone)).sum() / ((found == bone).sum() + (true == bone).sum()) > 0.9
