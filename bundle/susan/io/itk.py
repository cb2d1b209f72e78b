"""Read MetaImage and NRRD, and decode compressed DICOM pixels, with ITK. Import this only for those formats."""

import math
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from susan.errors import ScanError
from susan.io.geometry import LPS_TO_RAS, MAX_VOXELS, Grid, check_volume_count
from susan.io.slicer import PARAMETERS
from susan.io.volume import Stored
from susan.io.voxel_files import copy_with_plain_names, voxel_files

_WARNINGS_LOCK = threading.Lock()  # ITK has one switch for the whole process


def open_itk(path: Path) -> list[Stored]:
    """Return the volumes of a MetaImage or NRRD file, from its header alone."""
    image_io = "NrrdImageIO" if path.suffix.lower() in (".nrrd", ".nhdr") else "MetaImageIO"
    voxel_files(path)  # so that a missing one is named
    with _reader(path, image_io) as reader:
        reader.ReadImageInformation()
    size = reader.GetSize()
    components = reader.GetNumberOfComponents()
    fields = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys() if re.match(r"Segment\d+_", key)}
    if fields and reader.HasMetaDataKey(PARAMETERS):
        fields[PARAMETERS] = reader.GetMetaData(PARAMETERS)
    if reader.GetPixelID() == sitk.sitkVectorUInt8 and components in (3, 4) and not fields:
        raise ScanError("a colour (RGB) image, not an MR volume")
    if reader.GetPixelID() in (sitk.sitkComplexFloat32, sitk.sitkComplexFloat64):
        raise ScanError("complex voxels; save the magnitude image")
    rank = min(len(size), 3)
    affine = np.eye(4)
    affine[:rank, :rank] = (np.reshape(reader.GetDirection(), (len(size), -1)) * reader.GetSpacing())[:rank, :rank]
    affine[:rank, 3] = reader.GetOrigin()[:rank]
    grid = Grid((*size, 1, 1)[:3], LPS_TO_RAS @ affine)
    grid.check(is_cropped=bool(fields))
    count = math.prod(size[3:]) * components
    check_volume_count(count)
    if count * math.prod(grid.shape) > MAX_VOXELS:  # ITK reads all volumes to give one
        raise ScanError(f"too large: the header claims {count} volumes of {grid}")
    read = partial(_read, path, image_io, grid)
    return [Stored(grid, partial(read, index), fields=fields, is_posed=not grid.is_default) for index in range(count)]


def dicom_pixels(path: Path) -> np.ndarray:
    """Return (frame, row, column), rescaled by the slope and intercept of the file's first frame."""
    with _reader(path, "GDCMImageIO") as reader:
        return sitk.GetArrayFromImage(reader.Execute())


@contextmanager
def _reader(path: Path, image_io: str) -> Iterator[sitk.ImageFileReader]:
    """ITK's warnings quote file names, so they are off while it reads."""
    with ExitStack() as stack:
        if not str(path).isascii():  # ITK cannot open it on Windows, and aborts on a name that is not UTF-8
            path = copy_with_plain_names(path, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        stack.enter_context(_WARNINGS_LOCK)
        stack.callback(sitk.ProcessObject.SetGlobalWarningDisplay, sitk.ProcessObject.GetGlobalWarningDisplay())
        sitk.ProcessObject.SetGlobalWarningDisplay(False)
        reader = sitk.ImageFileReader()
        reader.SetImageIO(image_io)
        reader.SetFileName(str(path))
        yield reader


def _read(path: Path, image_io: str, grid: Grid, index: int) -> np.ndarray:
    with _reader(path, image_io) as reader:
        image = reader.Execute()
    components = image.GetNumberOfComponentsPerPixel()
    volumes = sitk.GetArrayFromImage(image).reshape(-1, *grid.shape[::-1], components)
    return volumes[index // components, ..., index % components].T
