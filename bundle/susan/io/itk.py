"""Read MetaImage and NRRD, and decode DICOM pixels, with ITK. Import this only for those formats."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from susan.errors import ScanError
from susan.io.geometry import LPS_TO_RAS, MAX_VOXELS, Grid
from susan.io.slicer import PARAMETERS
from susan.io.volume import Stored

sitk.ProcessObject.SetGlobalWarningDisplay(False)


def open_itk(path: Path) -> list[Stored]:
    reader = _reader(path, "NrrdImageIO" if path.suffix.lower() in (".nrrd", ".nhdr") else "MetaImageIO")
    if (voxels := voxel_file(path)) and not voxels.exists():
        raise ScanError(f"its voxels are in {voxels.name}, which is missing")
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
    count = int(np.prod(size[3:])) * components
    if count * np.prod(grid.shape, dtype=float) > MAX_VOXELS:  # ITK reads all volumes to give one
        raise ScanError(f"too large: the header claims {count} volumes of {grid}")
    return [Stored(grid, partial(_read, reader, grid, index), fields=fields) for index in range(count)]


def voxel_file(path: Path) -> Path | None:
    """The file that holds the voxels of a detached .mhd or .nhdr header."""
    if path.suffix.lower() not in (".mhd", ".nhdr"):
        return None
    named = re.search(r"^(?:ElementDataFile\s*=|data ?file:)\s*(.+?)\s*$", path.read_text("utf-8", "replace"), re.M)
    return path.parent / named[1] if named and named[1] != "LOCAL" else None


def dicom_pixels(path: Path) -> np.ndarray:
    """(frame, row, column), rescaled by the slope and intercept of the file's first frame."""
    return sitk.GetArrayFromImage(_reader(path, "GDCMImageIO").Execute())


def _reader(path: Path, image_io: str) -> sitk.ImageFileReader:
    if re.search(r"[\ud800-\udfff]", str(path)):  # ITK would abort the process
        raise ScanError("its path is not valid UTF-8; rename the file or folder")
    reader = sitk.ImageFileReader()
    reader.SetImageIO(image_io)
    reader.SetFileName(str(path))
    return reader


def _read(reader: sitk.ImageFileReader, grid: Grid, index: int) -> np.ndarray:
    image = reader.Execute()
    components = image.GetNumberOfComponentsPerPixel()
    volumes = sitk.GetArrayFromImage(image).reshape(-1, *grid.shape[::-1], components)
    return volumes[index // components, ..., index % components].T
