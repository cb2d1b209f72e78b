"""CUDA against the CPU."""

import pytest
import torch

import susan
from builders import save, voxels
from susan.analysis.metrics import dice
from susan.knee.simulation.scans import Protocol, scan_knee

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def test_masks_and_verdicts_are_those_of_the_cpu(tissues, tmp_path):
    for plane, tissue in tissues.items():
        image, _ = scan_knee(tissue, Protocol("pd", plane), 5)
        save(tmp_path / f"in/{plane}.nii", image.array, image.grid.affine)
    rows = [susan.segment(tmp_path / "in", tmp_path / device, device=device).rows for device in ("cpu", "cuda")]
    for on_cpu, on_cuda in zip(*rows, strict=True):
        ours, theirs = voxels(tmp_path / "cuda" / on_cuda.mask), voxels(tmp_path / "cpu" / on_cpu.mask)
        assert on_cpu.status == on_cuda.status and min(dice(ours == n, theirs == n) for n in range(1, 5)) > 0.995


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 0.01), ("auto", 0.05)])
def test_training_starts_with_the_losses_of_the_cpu_and_its_model_runs_there(
    training, knees, tmp_path, precision, tolerance, is_compiled
):
    losses = []
    for device, own in (("cpu", "float32"), ("cuda", precision)):
        training(tmp_path / device, device=device, precision=own, compile=is_compiled and device == "cuda").execute()
        losses.append(torch.load(tmp_path / device / "checkpoints/last.pt", "cpu")["history"]["losses"][0])
    assert losses[1] == pytest.approx(losses[0], rel=tolerance, abs=1e-3)
    assert susan.segment(knees / "target", tmp_path / "out", model=tmp_path / "cuda", device="cpu").exit_code == 0
