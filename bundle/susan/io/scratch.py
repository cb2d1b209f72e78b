"""Arrays that wait on disk, so that memory does not grow with their number."""

import math
import mmap
import tempfile
from dataclasses import dataclass
from typing import IO

import numpy as np


@dataclass(frozen=True, slots=True)
class ScratchArray:
    """Says where an array lies in a `Scratch` file, and reads parts of it."""

    file: IO[bytes]
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def read(self, indices: int | list[int]) -> np.ndarray:
        """Return those entries of the first axis.

        Each read has its own mapping, so that none stays in memory and forks share no position.
        """
        size = math.prod(self.shape) * self.dtype.itemsize
        with mmap.mmap(self.file.fileno(), size, access=mmap.ACCESS_READ, offset=self.offset) as mapped:
            return np.ndarray(self.shape, self.dtype, mapped).take(indices, 0)


class Scratch:
    """Holds arrays in a temporary file without a name, which goes with the process however that ends."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def keep(self, array: np.ndarray) -> ScratchArray:
        """Write an array to the file, and return what reads it back."""
        offset = self._file.seek(-self._file.tell() % mmap.ALLOCATIONGRANULARITY, 1)
        self._file.write(np.ascontiguousarray(array).data)
        self._file.flush()
        return ScratchArray(self._file, offset, array.shape, array.dtype)
