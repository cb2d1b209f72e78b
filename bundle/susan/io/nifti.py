"""Read NIfTI and Analyze, and write NIfTI, with nibabel alone."""

import gzip
import math
from functools import partial
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from susan.errors import ScanError
from susan.io.geometry import Grid, check_volume_count
from susan.io.sidecar import read_sidecar
from susan.io.viewers import MILLIMETRES_PER_UNIT, itk_grid, unit_code
from susan.io.volume import Stored, Volume
from susan.io.voxel_files import voxel_files

MAX_GZIP_RATIO = 1032  # the most that deflate can achieve
GEOMETRY_FIELDS = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z"),
)


def open_nifti(path: Path) -> list[Stored]:
    """Return the volumes of a file or an .hdr and .img pair, with what its sidecar says of them."""
    (voxels,) = voxel_files(path) or [path]
    image: Any = nib.load(path, mmap=False)
    dtype = image.get_data_dtype()
    if dtype.names or (dtype == np.uint8 and image.shape[3:] == (1, 3)):
        raise ScanError("a colour (RGB) image, not an MR volume")
    if dtype.kind == "c":
        raise ScanError("complex voxels; save the magnitude image")
    header = image.header if isinstance(image.header, nib.Nifti1Header) else _from_analyze(image)
    scale = MILLIMETRES_PER_UNIT.get(unit_code(header), 1.0)
    grid = Grid((*image.shape, 1, 1)[:3], np.diag([scale, scale, scale, 1]) @ image.affine)
    grid.check()
    count = math.prod(image.shape[3:])
    check_volume_count(count)
    claimed = math.prod(image.shape) * dtype.itemsize
    if not claimed or claimed > voxels.stat().st_size * (MAX_GZIP_RATIO if path.suffix.lower() == ".gz" else 1):
        raise ScanError(f"the file is cut off: its header claims {claimed} bytes of voxels")
    sidecar = read_sidecar(path)
    times_ms = sidecar.times_ms if len(sidecar.times_ms) == count else (0.0,) * count
    has_pose = header is image.header and bool(header["qform_code"] or header["sform_code"])
    return [
        Stored(
            grid,
            partial(_read, image, index),
            f"TE {time:g} ms" if time else "",
            header,
            content=sidecar.content,
            echo_ms=time,
            is_gradient_echo=sidecar.is_gradient_echo,
            unit=sidecar.unit,
            is_posed=has_pose and not grid.is_default,
        )
        for index, time in zip(np.ndindex(image.shape[3:]), times_ms, strict=True)
    ]


def _from_analyze(image: nib.AnalyzeImage) -> nib.Nifti1Header:
    """Return a NIfTI header that nibabel and ITK each place where they place the Analyze file."""
    header = nib.Nifti1Header()
    header.set_data_shape(image.shape)
    header.set_zooms(np.abs(image.header.get_zooms()))
    if not np.allclose(header.get_best_affine(), image.affine):  # SPM has given it an origin
        header.set_qform(itk_grid(header, image.shape).affine, code="scanner")
        header.set_sform(image.affine, code="aligned")
    return header


def _read(image: nib.Nifti1Image, index: tuple[int, ...]) -> np.ndarray:
    return np.asarray(image.dataobj[(..., *index)])


def encode_nifti(volume: Volume, description: str = "", comment: bytes = b"") -> bytes:
    """Return a .nii.gz. Of the input's header only geometry is kept, since its text can name the patient."""
    image = nib.Nifti1Image(volume.array, None)
    header = image.header
    header.set_xyzt_units("mm")
    if volume.header is None:
        header.set_qform(volume.stored_grid.affine, code="scanner")
        header.set_sform(volume.stored_grid.affine, code="scanner")
    else:
        for name in GEOMETRY_FIELDS:
            header[name] = volume.header[name]
        header["pixdim"][:4] = volume.header["pixdim"][:4]
        if unit_code(volume.header) in MILLIMETRES_PER_UNIT:
            header["xyzt_units"] = unit_code(volume.header)
    header["descrip"] = description
    if comment:
        header.extensions.append(nib.nifti1.Nifti1Extension("comment", comment))
    return gzip.compress(image.to_bytes(), compresslevel=3, mtime=0)
