import numpy as np
import pytest
import torch
from monai.transforms import Compose
from nibabel.orientations import apply_orientation
from scipy import ndimage

from builders import AXIS_ORDERS, affine, save
from susan.analysis.metrics import dice
from susan.runtime.workflows import Workflow, recipe_configs
from susan.transforms import RestoreGridd


def blobs():
    """An image with air around it, and a ball and a thin shell, off centre."""
    x, y, z = np.indices((71, 58, 9))
    radius = np.sqrt((x - 38.3) ** 2 + (y - 26.6) ** 2 + (5 * (z - 3.8)) ** 2)
    labels = np.select([radius < 12, radius < 17], [1, 2]).astype(np.uint8)
    return ((radius < 24) * (100 + x + 2 * y + 30 * labels)).astype(np.float32), labels


@pytest.mark.parametrize("angles", [(0, 0, 0), (0.5, -0.3, 0.4)], ids=["straight", "oblique"])
@pytest.mark.parametrize(("recipe", "pixel_mm"), [("default", 0.83), ("default", 0.37), ("paper", 1)])
def test_labels_come_back_within_a_tenth_of_a_voxel_in_all_axis_orders(tmp_path, angles, recipe, pixel_mm):
    transform = Workflow(recipe_configs(recipe), pixel_mm=pixel_mm).get("volume_transform")
    assert isinstance(transform, Compose)
    (image, labels), matrix = blobs(), affine((0.5, 0.6, 3), angles)
    seen = []
    for order in AXIS_ORDERS:
        paths = {
            "image": save(tmp_path / "a.nii", image, matrix, order),
            "label": save(tmp_path / "b.nii", labels, matrix),
        }
        data = transform(paths)
        seen.append(data["image"].as_tensor())
        restored = RestoreGridd()(data | {"pred": data["label"] / 255})["pred"]
        expected, found = apply_orientation(labels, order), np.asarray(restored[0])
        assert np.allclose(restored.affine, data["scan"].grid.affine)
        assert torch.allclose(seen[-1], seen[0], atol=1e-5)
        for label in (1, 2):
            shift = np.subtract(ndimage.center_of_mass(found == label), ndimage.center_of_mass(expected == label))
            assert np.abs(shift).max() < 0.1
            assert dice(found == label, expected == label) > 0.97


def test_the_paper_recipe_crops_the_air_resizes_and_z_scores(tmp_path):
    transform = Workflow(recipe_configs("paper")).get("volume_transform")
    image = transform({"image": save(tmp_path / "a.nii", blobs()[0])})["image"]
    assert image.shape == (1, 9, 256, 256)
    assert np.allclose(image.pixdim[1:] * 256, 48, atol=1.1)
    assert (image.mean().item(), image.std().item()) == pytest.approx((0, 1), abs=1e-4)
