"""Tell a scan that was only saved again, or mended a little, from another scan that took its place."""

from dataclasses import dataclass

import numpy as np

from susan.io.volume import Volume

VOXELS = 256
LEAST_CORRELATION = 0.98  # another knee in the same protocol gives far less, as its detail lies elsewhere


@dataclass(frozen=True)
class Sample:
    """The size of a scan's array, and the ranks of a few of its voxels. Neither depends on its header or its scale."""

    shape: list[int]
    ranks: list[int]

    @classmethod
    def of(cls, scan: Volume) -> "Sample":
        shape = scan.array.shape
        # The middle half of each axis is mostly tissue. RandomState's numbers are the same in every release of numpy.
        places = np.random.RandomState(0).uniform(0.25, 0.75, (3, VOXELS)) * np.reshape(shape, (3, 1))
        values = scan.array[*places.astype(int)]
        return cls(list(shape), np.searchsorted(np.sort(values), values).tolist())

    def matches(self, other: "Sample") -> bool:
        if self.shape != other.shape or not (any(self.ranks) and any(other.ranks)):
            return self == other
        return bool(np.corrcoef(self.ranks, other.ranks)[0, 1] >= LEAST_CORRELATION)
