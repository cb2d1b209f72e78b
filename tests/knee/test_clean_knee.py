import numpy as np
import pytest
import torch

from builders import knee_labels
from susan.io.geometry import Grid
from susan.io.volume import Volume
from susan.knee.prior import fit_mask
from susan.knee.simulation.scans import Protocol, labels_of, scan_knee
from susan.runtime.installation import shipped
from susan.transforms import CleanKneed, ConsultShaped, KeepLabelsd
from susan.transforms.load_scan import as_tensor


@pytest.fixture(scope="module")
def knee(shapes):
    return knee_labels(shapes, shapes.sample(np.random.default_rng(1)), spacing=1.25)


def cleaned(labels, grid, margin=0, patella=False):
    probabilities = torch.nn.functional.one_hot(torch.from_numpy(labels).long(), 8).movedim(-1, 0).float()
    image = np.random.default_rng(0).uniform(0.5, 1, labels.shape).astype(np.float32)
    image[:4], image[..., :margin] = 0, 0
    data = CleanKneed(shipped("shape.npz"), patella)({"image": as_tensor(image, grid), "pred": probabilities})
    return data["pred"].argmax(0).numpy(), "; ".join(map(str, data["doubts"]))


def test_strays_go_and_holes_in_bone_close_but_a_cartilage_defect_stays(knee):
    truth = knee.array.copy()
    centre = np.argwhere(truth == 2)[2000]
    defect = (np.linalg.norm(np.moveaxis(np.indices(truth.shape), 0, -1) - centre, axis=-1) < 5) & (truth == 2)
    truth[defect] = 0
    spoiled = truth.copy()
    spoiled[2:12, 2:12, 90:100], spoiled[70:76, 2:8, 2:8] = 1, 2
    spoiled[44:48, 46:50, 72:76], spoiled[40:44, 33:37, 28:32] = 0, 1
    assert (truth[44:48, 46:50, 72:76] == 1).all() and (truth[40:44, 33:37, 28:32] == 3).all()
    mask, doubts = cleaned(spoiled, knee.grid)
    assert doubts == "" and (mask != truth).sum() < 40 and not mask[defect].any()


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda labels: labels[..., ::-1].copy(), "not shaped like"),
        (lambda labels: labels * (labels != 3), "no knee joint"),
        (lambda labels: labels * ((labels != 2) | (np.arange(labels.shape[1]) < 25)[:, None]), "covers only"),
    ],
)
def test_a_mask_unlike_a_knee_is_doubted_and_not_made_to_look_like_one(knee, spoil, reason):
    spoiled = spoil(knee.array)
    mask, doubts = cleaned(spoiled, knee.grid)
    assert reason in doubts and (mask != spoiled).sum() < 20


def test_nothing_is_drawn_in_a_blank_margin(knee):
    mask, _ = cleaned(knee.array, knee.grid, margin=8)
    assert knee.array[..., :8].any() and not mask[..., :8].any() and mask[..., 8].any()


def test_a_cut_off_patella_is_a_doubt_only_where_it_is_asked_for(knee):
    cut = knee.array[..., : int(np.argwhere(knee.array == 6)[:, 2].mean())].copy()
    assert "of the patellar cartilage" in cleaned(cut, Grid(cut.shape, knee.grid.affine), patella=True)[1]
    assert "patellar" not in cleaned(cut, Grid(cut.shape, knee.grid.affine))[1]


def test_a_label_that_is_left_out_becomes_background_and_not_the_runner_up():
    probabilities = torch.tensor([[0.1, 0.2], [0.3, 0.35], [0.6, 0.25], [0.0, 0.2]])
    assert KeepLabelsd(1)({"pred": probabilities})["pred"].argmax(0).tolist() == [0, 1]


def test_the_shape_model_settles_doubt_but_overrules_neither_certainty_nor_a_defect(tissues, shapes):
    image, codes = scan_knee(tissues["sagittal"], Protocol("dess", field_mm=110), 1)
    labels = torch.from_numpy(labels_of(codes, 7)).long()
    sure = torch.nn.functional.one_hot(labels, 9).movedim(-1, 0).float()
    data = {"image": as_tensor(image.array.astype(np.float32), image.grid)}
    data["fit"] = fit_mask(shapes, Volume(labels.byte().numpy(), image.grid))
    consult, cartilage = ConsultShaped(shipped("profiles.npz"), 0.4), labels == 2
    assert torch.equal(consult(data | {"pred": sure.clone()})["pred"].argmax(0), labels)
    for rival, least, most in ((0, 0.6, 1), (8, 0, 0)):
        unsure = sure.clone()
        unsure[2, cartilage], unsure[rival, cartilage] = 0.45, 0.55
        found = consult(data | {"pred": unsure})["pred"]
        assert torch.allclose(found.sum(0), torch.ones(1), atol=1e-4)
        assert least <= (found.argmax(0)[cartilage] == 2).float().mean() <= most
