import numpy as np
import pytest
import torch

from susan.io.scratch import Scratch
from susan.knee.cartilage.batches import REUSE_GAP, SimulatedPatches
from susan.knee.cartilage.fine_labels import Crops
from susan.knee.cartilage.inputs import Levels
from susan.knee.cartilage.scan_patches import ScanRanges, scan_patches
from susan.knee.cartilage.simulated_patches import PatchRanges, simulate_patches
from susan.knee.simulation.draws import Draws
from susan.knee.simulation.scanner import FineScanner


def levels(*values):
    return Levels(*(torch.full((1, 1, 1, 1), float(value)) for value in values))


def test_a_batch_depends_on_its_number_alone_and_each_patch_is_used_as_often_as_asked(same_knee):
    walked, jumped = (SimulatedPatches(same_knee, 16, 3, 10, seed=0, reuse=3) for _ in range(2))
    batches = [walked[step] for step in range(2 * REUSE_GAP + 6)]
    assert all(map(torch.equal, batches[-1], jumped[len(batches) - 1]))
    fresh = batches[4].image[0]
    uses = [step for step, batch in enumerate(batches) for image in batch.image if torch.equal(image, fresh)]
    assert len(uses) == 3 and min(np.diff(uses)) > REUSE_GAP - 3


def test_patches_take_after_the_contrast_of_a_scan(layered_knee):
    def marrow(scan):
        patches = simulate_patches([layered_knee] * 24, 16, FineScanner(), PatchRanges(), Draws(0, 24), [scan])
        return patches.guides[::2, -2, 0, 0]

    assert marrow(levels(1, 0.5, 2.3)).median() < -0.3 and marrow(levels(1, 3, 4)).median() > 0.7


@pytest.mark.parametrize(("factor", "least", "most"), [(0.6, 0.55, 0.7), (1.25, 1.1, 1.3)])
def test_a_real_patch_is_squeezed_together_with_its_label(factor, least, most):
    rows = np.arange(112)[:, None] + np.zeros(112)
    mask = np.select([rows < 52, rows < 60], [1, 2], 0)
    label = np.moveaxis(np.eye(8)[mask], -1, 0)
    signal = np.stack([np.where(mask == 2, 1, 0.2)] * 3)
    arrays = (one[None].astype(np.float16) for one in (signal, label, np.zeros((5, 3, 56, 56))))
    crops = Crops(*arrays, levels(1, 0.2, 1)).keep(Scratch())
    ranges = ScanRanges((factor, factor), turn_degrees=0, zoom=0, level_error=0, noise=(0, 0))
    image, _, label = scan_patches([crops], 80, ranges, Draws(0, 4))
    assert least < label[:, 2].sum(1).mean() / 8 < most
    assert ((image[:, 1] > -0.4) == (label[:, 2] > 0.5)).float().mean() > 0.99
