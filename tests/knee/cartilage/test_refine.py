"""The shipped second stage, on finely simulated scans."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import susan
from builders import save, table, voxels
from susan.analysis.metrics import dice
from susan.errors import UsageError
from susan.io.volume import Volume
from susan.knee.cartilage.network import CartilageNet
from susan.knee.cartilage_verdict import cartilage_doubts, cartilage_signs
from susan.knee.prior import fit_mask
from susan.knee.simulation import fine_scans
from susan.knee.simulation.fine_scans import scan_finely
from susan.knee.simulation.scans import Protocol, labels_of
from susan.runtime.installation import BUNDLE_ROOT, shipped
from susan.runtime.model import StoredNetwork, save_weights, weights_digest


def protocol(family):
    return Protocol(family, spacing_mm=4.0, field_mm=120, noise=(0.05, 0.05))


@pytest.mark.parametrize("family", ["pd-fs", "pd"])
def test_the_mask_follows_a_thinning_and_stays_out_of_fat(layered_knee, family, tmp_path):
    truths = []
    for number, factor in enumerate((1.0, 0.6)):
        ranges = replace(fine_scans.AS_DRAWN, thickness=(factor, factor))
        image, codes, _ = scan_finely(layered_knee, protocol(family), 2, joint_ranges=ranges)
        save(tmp_path / f"in/{number}.nii", image.array, image.grid.affine)
        truths.append(labels_of(codes))
    rows = susan.segment(tmp_path / "in", tmp_path / "out").rows
    masks = [voxels(tmp_path / "out" / row.mask) for row in rows]
    assert rows[0].status == "ok" and "as bright as" not in rows[1].notes, rows
    for label in (2, 4):
        found, true = (np.sum(pair[0] == label) - np.sum(pair[1] == label) for pair in (masks, truths))
        assert 0.6 < found / true < 1.3
        assert dice(masks[0] == label, truths[0] == label) > 0.78


@pytest.fixture(scope="module")
def judge(layered_knee, shapes):
    image, codes, _ = scan_finely(layered_knee, protocol("t2-fs"), 2)
    labels = labels_of(codes)
    fit = fit_mask(shapes, Volume(labels, image.grid))

    def doubts(array, mask):
        signs = cartilage_signs(Volume(array, image.grid), Volume(mask, image.grid), fit)
        return [doubt.text for doubt in cartilage_doubts(signs)]

    return doubts, image.array, labels


def test_a_true_mask_raises_no_doubt_and_one_off_its_edges_does(judge):
    doubts, array, labels = judge
    assert doubts(array, labels) == []
    last = doubts(array, np.roll(labels, 10, 1))[-1]
    assert "no edge" in last and "medial tibial cartilage" in last


@pytest.mark.parametrize(("marrow", "tissue"), [(3.0, "fat"), (0.4, "fluid")])
def test_cartilage_as_bright_as_fat_or_fluid_is_doubted_by_its_region(judge, marrow, tissue):
    doubts, _, labels = judge
    array = np.array([0.3, marrow, 1, marrow, 1])[labels]
    array[:, :2] = 0
    assert doubts(array, labels) == []
    front = np.arange(labels.shape[2]) < np.percentile(np.nonzero(labels == 2)[2], 25)
    array[(labels == 2) & front] = 3
    (doubt,) = doubts(array, labels)
    assert doubt.endswith(f"of the trochlear femoral cartilage is as bright as {tissue}")


def test_each_meniscus_is_on_its_own_side_in_every_format(layered_knee, tmp_path):
    image, codes, _ = scan_finely(layered_knee, protocol("pd-fs"), 2)
    save(tmp_path / "in/knee.nii", image.array, image.grid.affine)
    save(tmp_path / "in/mirrored.nii", image.array, np.diag([-1, 1, 1, 1]) @ image.grid.affine)
    susan.segment(tmp_path / "in", out := tmp_path / "out", menisci=True, formats="slicer,mesh")
    rows = [row for row in table(out / "measures.csv") if row["name"].endswith("meniscus")]
    assert [row["name"] for row in rows] == ["medial meniscus", "lateral meniscus"] * 2
    assert all(800 < float(row["volume_mm3"]) < 6000 for row in rows) and rows[0]["side"] != rows[2]["side"]
    mask = voxels(out / "knee_seg.nii.gz")
    assert dice(mask >= 7, labels_of(codes, 7) == 7) > 0.75
    assert dice(mask == 8, voxels(out / "mirrored_seg.nii.gz") == 8) > 0.95
    medial, lateral = (np.nonzero(mask == label)[0].mean() for label in (7, 8))
    assert (medial < lateral) == (rows[0]["side"] == "left"), "slices run from the patient's right to the left"
    assert (out / "knee_8_lateral_meniscus.stl").exists() and b"medial meniscus" in (out / "knee.seg.nrrd").read_bytes()


def test_the_weights_digest_covers_the_second_stage_and_new_weights_are_read(tmp_path):
    shutil.copytree(BUNDLE_ROOT / "models", tmp_path / "models")
    stored = StoredNetwork(CartilageNet(), tmp_path / "models/cartilage.pt")
    assert torch.equal(
        stored.load().state_dict()["body.stem.0.weight"], torch.load(shipped("cartilage.pt"))["body.stem.0.weight"]
    )
    save_weights(stored.path, other := CartilageNet())
    assert torch.equal(stored.load().body.stem[0].weight, other.body.stem[0].weight)
    assert weights_digest(tmp_path) != weights_digest(BUNDLE_ROOT)
    stored.path.unlink()
    with pytest.raises(UsageError, match="lacks"):
        stored.load()
