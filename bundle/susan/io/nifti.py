"""Read and write NIfTI, with nibabel alone."""

import gzip
import math
from functools import partial
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from susan.errors import ScanError
from susan.io.geometry import Grid
from susan.io.volume import Stored, Volume

MILLIMETRES_PER_UNIT = {1: 1000.0, 3: 0.001}  # NIfTI unit codes for metre and micron
MAX_GZIP_RATIO = 1032  # the most that deflate can achieve
GEOMETRY_FIELDS = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z"),
)


def open_nifti(path: Path) -> list[Stored]:
    image: Any = nib.load(path, mmap=False)
    dtype = image.get_data_dtype()
    if dtype.names or (dtype == np.uint8 and image.shape[3:] == (1, 3)):
        raise ScanError("a colour (RGB) image, not an MR volume")
    if dtype.kind == "c":
        raise ScanError("complex voxels; save the magnitude image")
    scale = MILLIMETRES_PER_UNIT.get(_unit_code(image.header), 1.0)
    grid = Grid((*image.shape, 1, 1)[:3], np.diag([scale, scale, scale, 1]) @ image.affine)
    grid.check()
    claimed = math.prod(image.shape) * dtype.itemsize
    if claimed > path.stat().st_size * (MAX_GZIP_RATIO if path.suffix.lower() == ".gz" else 1):
        raise ScanError(f"the file is cut off: its header claims {claimed} bytes of voxels")
    return [Stored(grid, partial(_read, image, index), header=image.header) for index in np.ndindex(image.shape[3:])]


def _read(image: nib.Nifti1Image, index: tuple[int, ...]) -> np.ndarray:
    return np.asarray(image.dataobj[(..., *index)])


def _unit_code(header: nib.Nifti1Header) -> int:
    return int(header["xyzt_units"]) & 0b111


def encode_nifti(volume: Volume, description: str = "") -> bytes:
    """The bytes of a .nii.gz. Of the input's header only geometry is kept: its text fields can name the patient."""
    image = nib.Nifti1Image(volume.array, None)
    header = image.header
    header.set_xyzt_units("mm")
    if volume.header is None:
        header.set_qform(volume.grid.affine, code="scanner")
        header.set_sform(volume.grid.affine, code="scanner")
    else:
        for name in GEOMETRY_FIELDS:
            header[name] = volume.header[name]
        header["pixdim"][:4] = volume.header["pixdim"][:4]
        if _unit_code(volume.header) in MILLIMETRES_PER_UNIT:
            header["xyzt_units"] = _unit_code(volume.header)
    header["descrip"] = description
    return gzip.compress(image.to_bytes(), compresslevel=3, mtime=0)
