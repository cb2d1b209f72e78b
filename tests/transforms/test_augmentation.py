import pytest
import torch

from susan import transforms

LABEL = torch.zeros(4, 2, 32, 32)
LABEL[:, 1, 8:24, 8:24] = 1
LABEL[:, 0] = 1 - LABEL[:, 1]


@pytest.mark.parametrize("slices", [1, 3])
@pytest.mark.parametrize(
    "transform",
    [
        transforms.RandLesiond(1),
        transforms.RandLabelShiftd(1, 0.3),
        transforms.RandConvolutiond(1),
        transforms.RandAcquisitiond(1),
    ],
)
def test_contrast_changes_follow_the_seed_and_leave_their_input_alone(transform, slices):
    image = LABEL[:, 1:].repeat(1, slices, 1, 1)
    data = {"image": image.clone(), "label": LABEL}
    first, again, other = (transform.set_random_state(seed)(data)["image"] for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other) and first.isfinite().all()
    assert torch.equal(data["image"], image)
    assert transform({"image": torch.zeros_like(image), "label": LABEL})["image"].isfinite().all()


def test_lesions_stay_inside_labels():
    image = transforms.RandLesiond(1).set_random_state(0)({"image": torch.zeros(4, 1, 32, 32), "label": LABEL})["image"]
    assert image.any() and not (image * LABEL[:, :1]).any()


def test_a_patch_of_an_oblong_slice_is_not_distorted_and_keeps_its_label():
    rows, columns = torch.meshgrid(torch.arange(60.0), torch.arange(100.0), indexing="ij")
    ramps = torch.stack([rows, columns])
    patch = transforms.RandPatchd(32, 40, 0, 0, 0).set_random_state(3)({"image": ramps, "label": ramps})
    centre = patch["image"][:, 16, 16]
    down, across = patch["image"][:, 17, 16] - centre, patch["image"][:, 16, 17] - centre
    assert (down.norm(), across.norm(), down @ across) == pytest.approx((1, 1, 0), abs=1e-3)
    assert torch.equal(patch["image"], patch["label"])
