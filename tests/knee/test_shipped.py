"""The shipped knee model, on simulated knees and, where they are at hand, on real ones."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy import ndimage

import susan
from builders import AXIS_ORDERS, noise, read, save, voxels
from susan.analysis.metrics import dice
from susan.knee.simulation.rand_artefacts import add_metal_void
from susan.knee.simulation.scans import Protocol, labels_of, scan_knee
from susan.knee.simulation.tissues import Tissue
from susan.runtime.installation import BUNDLE_ROOT


@pytest.fixture(scope="module")
def scan(tissues):
    return scan_knee(tissues["sagittal"], Protocol("pd-fs", field_mm=130), 3)


@pytest.mark.parametrize(("axis", "depth_mm"), [(2, 3), (2, 16), (0, 7)])
def test_a_scan_with_a_blank_margin_is_judged_and_measured_as_the_cropped_one(scan, tmp_path, axis, depth_mm):
    image, codes = scan
    kept = np.arange(np.nonzero(labels_of(codes) == 2)[axis].max() + 1 - round(depth_mm / image.grid.spacing[axis]))
    cropped = image.array.take(kept, axis)
    padded = np.pad(cropped, [(0, rest) for rest in np.subtract(image.array.shape, cropped.shape)])
    for name, array in (("cropped", cropped), ("padded", padded)):
        save(tmp_path / f"in/{name}.nii", array, image.grid.affine @ np.diag([1, 0.93, 0.93, 1]))  # to be resampled
    rows = susan.segment(tmp_path / "in", tmp_path / "out").rows
    assert [(row.status, "field of view" in row.notes) for row in rows] == [
        ("check", True) if depth_mm > 10 else ("ok", False)
    ] * 2
    assert not np.delete(voxels(tmp_path / "out/padded_seg.nii.gz"), kept, axis).any()
    susan.review(tmp_path / "out", tmp_path / "studies")
    for folder in ("out", "studies"):
        rows = susan.measure(tmp_path / folder, tmp_path / f"{folder}-measures").rows
        first, second = (row for row in rows if (row["label"], row["region"]) == (2, "all"))
        assert first["cut_off"] and second["cut_off"]
        assert second["denuded_mm2"] == pytest.approx(first["denuded_mm2"], abs=100)


@pytest.mark.parametrize(
    "protocol",
    [
        Protocol("t1", "sagittal", spacing_mm=4.8, field_mm=130),
        Protocol("dess", "sagittal", spacing_mm=1.2, thickness_mm=1.2, field_mm=110),
        Protocol("pd-fs", "coronal", field_mm=130),
        Protocol("pd", "axial", field_mm=130),
    ],
    ids=lambda protocol: f"{protocol.family}-{protocol.plane}",
)
def test_any_plane_and_contrast_needs_no_option(tissues, protocol, tmp_path):
    image, codes = scan_knee(tissues[protocol.plane], protocol, 2)
    (row,) = susan.segment(save(tmp_path / "a.nii", image.array, image.grid.affine), tmp_path / "out").rows
    mask, truth = voxels(tmp_path / "out" / row.mask), labels_of(codes)
    scores = [dice(mask == label, truth == label) for label in range(1, 5)]
    assert mask.max() == 4 and min(scores[::2]) > 0.94, scores
    if protocol.plane != "axial":
        assert scores[1] > 0.65 and row.status == "ok", (scores, row.notes)
        if protocol.family == "dess" and 0.6 < scores[3] <= 0.65:
            pytest.xfail("a known failure: tibial cartilage that is as bright as fluid is taken for a defect")
        assert scores[3] > 0.65, scores


def test_side_axis_order_and_command_change_nothing_and_the_patella_is_optional(scan, tmp_path):
    (image, codes), folder = scan, tmp_path / "in"
    save(folder / "plain.nii", image.array, image.grid.affine)
    save(folder / "turned.nii", image.array, image.grid.affine, AXIS_ORDERS[21])
    save(folder / "other.nii", image.array, np.diag([-1, 1, 1, 1]) @ image.grid.affine)
    susan.segment(folder, tmp_path / "out", patella=True)
    plain, turned, other = (read(tmp_path / f"out/{name}_seg.nii.gz") for name in ("plain", "turned", "other"))
    assert np.array_equal(turned.on(plain.grid), plain.array) and (other.array != plain.array).mean() < 1e-4
    assert plain.array.max() == 6 and dice(plain.array == 5, labels_of(codes, 6) == 5) > 0.85

    command = [sys.executable, "-m", "monai.bundle", "run", "inference", "--config_file", "configs/inference.json"]
    folders = ["--dataset_dir", folder / "plain.nii", "--output_dir", tmp_path / "monai"]
    subprocess.run([*command, *folders], cwd=BUNDLE_ROOT, check=True, capture_output=True)
    assert (voxels(tmp_path / "monai/plain_seg.nii.gz") != plain.array * (plain.array < 5)).mean() < 1e-4


def test_defects_full_of_bright_fluid_stay_open(tissues, tmp_path):
    image, codes = scan_knee(tissues["sagittal"], Protocol("t2-fs", field_mm=130), 3)
    susan.segment(save(tmp_path / "a.nii", image.array, image.grid.affine), tmp_path / "out")
    cartilage = np.isin(voxels(tmp_path / "out/a_seg.nii.gz"), (2, 4))
    assert cartilage[codes == Tissue.DEFECT].mean() < 0.4 < 0.6 < cartilage[np.isin(labels_of(codes), (2, 4))].mean()


def test_what_must_never_be_ok(scan, tmp_path):
    (image, codes), folder = scan, tmp_path / "in"
    array, joint = image.array, np.argwhere(labels_of(codes) == 4).mean(0)
    blurred = ndimage.gaussian_filter(array, (2, 12, 12))
    ball = np.linalg.norm((np.moveaxis(np.indices(array.shape), 0, -1) - joint) * image.grid.spacing, axis=-1) < 55
    scans = {
        "sound": (array, None),
        "noise": (noise(array.shape), "no knee joint"),
        "ball": (ball * ndimage.gaussian_filter(noise(array.shape), (1, 4, 4)), "no knee joint"),
        "upturned": (array[:, ::-1], "orientation"),
        "back to front": (array[..., ::-1], "orientation"),
        "thigh": (array[:, : int(joint[1]) - 45], "field of view"),
        "one side": (array[: int(joint[0]) - 2], "field of view"),
        "metal": (add_metal_void(torch.tensor(array).float(), image.grid.spacing, joint, 16).numpy(), "metal"),
        "two": (np.concatenate([array, 0 * array[:6], array[::-1]]), "both knees"),
        "one dropped": (np.concatenate([array, 0 * array[:6], blurred]), "both knees"),
    }
    for name, (spoiled, _) in scans.items():
        save(folder / f"{name}.nii", spoiled, image.grid.affine)
    for row in susan.segment(folder, tmp_path / "out").rows:
        cause = scans[row.case][1]
        assert row.status == ("check" if cause else "ok"), row
        assert cause is None or cause in row.notes, row
    both = voxels(tmp_path / "out/two_seg.nii.gz") == 1
    assert both[: len(array)].sum() == pytest.approx(both[-len(array) :].sum(), rel=0.05) and both.any()


def test_a_real_knee_is_ok_and_a_real_brain_is_not(real_data, tmp_path):
    (knee,) = susan.segment(real_data / "knee-scans/tse-fs/image.nii.gz", tmp_path / "knee").rows
    mask, truth = voxels(tmp_path / "knee" / knee.mask), voxels(real_data / "knee-scans/tse-fs/label.nii.gz")
    assert knee.status == "ok" and min(dice(mask == label, truth == label) for label in (1, 3)) > 0.93
    (brain,) = susan.segment(min((real_data / "brain-pairs/t2").iterdir()), tmp_path / "brain").rows
    assert brain.status == "check"
