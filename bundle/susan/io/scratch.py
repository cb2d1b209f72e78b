"""Arrays that wait on disk, so that memory does not grow with their number."""

import tempfile
from dataclasses import dataclass
from typing import IO

import numpy as np


@dataclass(frozen=True, slots=True)
class Kept:
    file: IO[bytes]
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def read(self, indices: int | np.ndarray) -> np.ndarray:
        """Along the first axis. Each read has its own mapping, so none stays in memory and forks share no position."""
        return np.array(np.memmap(self.file, self.dtype, "r", self.offset, self.shape)[indices])


class Scratch:
    """A temporary file without a name, which goes with the process however that ends."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def keep(self, array: np.ndarray) -> Kept:
        offset = self._file.seek(0, 2)
        self._file.write(np.ascontiguousarray(array).data)
        self._file.flush()
        return Kept(self._file, offset, array.shape, array.dtype)
