"""Where ITK, and so 3D Slicer and ITK-SNAP, places a NIfTI file. That is not always where nibabel does."""

import nibabel as nib
import numpy as np
from nibabel.affines import from_matvec, voxel_sizes

from susan.io.geometry import LPS_TO_RAS, Grid

MILLIMETRES_PER_UNIT = {1: 1000.0, 3: 0.001}  # NIfTI unit codes for metre and micron
SCANNER_CODE = 1
MAX_SKEW = 1e-4  # ITK takes no sform whose axes are further from right angles


def unit_code(header: nib.Nifti1Header) -> int:
    return int(header["xyzt_units"]) & 0b111


def itk_grid(header: nib.Nifti1Header, shape: tuple[int, ...]) -> Grid:
    """Return the grid that ITK reads from `header`. Its voxel size is never that of the sform."""
    scale = MILLIMETRES_PER_UNIT.get(unit_code(header), 1.0)
    pose = _itk_pose(header)
    spacing = np.abs(header["pixdim"][1:4]) * scale
    return Grid(shape, from_matvec(pose[:3, :3] / voxel_sizes(pose) * spacing, pose[:3, 3] * scale))


def _itk_pose(header: nib.Nifti1Header) -> np.ndarray:
    if not header["qform_code"]:
        return header.get_sform() if header["sform_code"] else LPS_TO_RAS
    if header["sform_code"] == SCANNER_CODE:
        sform = header.get_sform()
        directions = sform[:3, :3] / voxel_sizes(sform)
        if np.abs(directions @ directions.T - np.eye(3)).max() <= MAX_SKEW:
            return sform
    return header.get_qform()
