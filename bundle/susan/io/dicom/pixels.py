"""Decode the pixels of DICOM slices: the uncompressed with pydicom, and the compressed with ITK."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import pydicom

from susan.errors import ScanError
from susan.io.dicom.frames import Frame
from susan.io.dicom.quiet import quietly


def read_slices(frames: Sequence[Frame]) -> np.ndarray:
    """Return the true values of `frames`, as (column, row, slice)."""
    array = np.empty((len(frames), *frames[0].size), np.float32)
    for _, of_file in groupby(enumerate(frames), lambda one: one[1].path):
        placed = list(of_file)
        first = placed[0][1]
        stored = _decompress(first) if first.is_compressed else stored_pixels(first.path)
        for index, frame in placed:
            array[index] = frame.scale.apply(stored[frame.index])
    return array.T


def stored_pixels(path: Path) -> np.ndarray:
    """Return (frame, row, column) of a file that pydicom can decode by itself."""
    with path.open("rb") as file, quietly():
        try:
            data = pydicom.dcmread(file, force=True)
            data.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
            data.setdefault("SamplesPerPixel", 1)
            data.setdefault("PhotometricInterpretation", "MONOCHROME2")
            pixels = data.pixel_array.reshape(-1, data.Rows, data.Columns)
        except MemoryError:
            raise
        except Exception:  # pydicom raises many kinds, and their text may hold a tag's value
            raise ScanError("the pixels of a DICOM file are damaged or cut off") from None
        if pixels.dtype.kind != "f" and (unused := data.BitsAllocated - data.BitsStored) > 0:
            pixels = pixels << unused >> unused  # pydicom 2 leaves in whatever the unused bits hold
        if data.PhotometricInterpretation == "MONOCHROME1" and pixels.dtype.kind != "f":  # as ITK turns them round
            return ~pixels if pixels.dtype.kind == "i" else (2**data.BitsStored - 1) - pixels
    return pixels


def _decompress(frame: Frame) -> np.ndarray:
    from susan.io.itk import dicom_pixels

    return np.rint((dicom_pixels(frame.path) - frame.first_rescale.intercept) / frame.first_rescale.slope)
