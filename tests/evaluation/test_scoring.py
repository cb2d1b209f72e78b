import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

import susan
from builders import AXIS_ORDERS, affine, noise, save, table
from susan.errors import UsageError

LABELS = (noise((12, 12, 6)) % 5).astype(np.uint8)


@pytest.mark.parametrize("order", AXIS_ORDERS[::11])
def test_a_reference_without_a_pose_is_laid_on_the_masks_voxels_only_when_asked(tmp_path, order):
    save(tmp_path / "masks/9000001_seg.nii.gz", LABELS)
    (tmp_path / "references").mkdir()
    turned = np.ascontiguousarray(nib.orientations.apply_orientation(LABELS, order).T)
    sitk.WriteImage(sitk.GetImageFromArray(turned), tmp_path / "references/9000001.segmentation_masks.mhd")
    folders = tmp_path / "masks", tmp_path / "references", tmp_path / "out"
    assert "--same_voxels" in susan.evaluate(*folders).rows[0].notes
    outcome = susan.evaluate(*folders, same_voxels=True)
    assert [row.dice for row in outcome.rows] == [1] * 4 and "laid on the mask's axes" in str(outcome)
    assert "femoral cartilage: Dice 1.000" in outcome.summary


def test_a_reference_of_another_knee_is_not_laid(tmp_path):
    other = nib.Nifti1Image((noise((12, 12, 6), seed=1) % 5).astype(np.uint8), None)
    (row,) = susan.evaluate(nib.Nifti1Image(LABELS, affine()), other, same_voxels=True).rows
    assert "no order of the reference's axes is clearly" in row.notes and "dice" not in row


def test_a_table_of_the_users_is_not_overwritten(tmp_path):
    (tmp_path / "metrics.csv").write_text("case,dice\n")
    mask = save(tmp_path / "a.nii", LABELS)
    with pytest.raises(UsageError, match="would be lost"):
        susan.evaluate(mask, mask, tmp_path)


def test_masks_on_other_grids_are_compared_by_their_measures_and_given_their_one_cause(tmp_path):
    save(tmp_path / "truth/a.nii", LABELS.clip(max=1))
    save(tmp_path / "fine/a.nii", LABELS.clip(max=1).repeat(2, 2), affine((1, 1, 1.5)))
    (warning,) = susan.compare(tmp_path / "truth", tmp_path / "out", f"fine={tmp_path / 'fine'}").warnings
    assert "on different grids" in warning
    (row,) = table(tmp_path / "out/comparison_measures.csv")
    assert row["mask"] == row["reference"] != ""
