"""Verify that a map shows the knee of a mask where the mask has it, and align the two where the knee moved.

Cartilage differs from the bone under it and from what lies over it, whatever a map measures. So the two agree where
the map's values tell most about the mask's labels around its borders: their mutual information has a sharp peak
there, and every patch of the knee has its own in the same place. In another person's knee, they lie apart.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from susan.errors import ScanError
from susan.io.volume import Volume
from susan.knee.shape.template import FEMORAL_CARTILAGE, FEMUR, TIBIA, TIBIAL_CARTILAGE

POINTS = 8000
SEARCH_POINTS = 900
PATCHES = 24
SPREAD_MM = 1.8  # of the points around the cartilage and the bones
BINS = 7  # of the map's values. Two more stand for no value, and for outside the map
REACH_MM, STEP_MM = 20.0, 2.5  # of the search for a knee that moved
STARTS = 3  # the best places of that search, from each of which the pose is refined
LEVER_MM = 35.0  # a turn counts by how far it moves points at this distance
ASIDE_MM = 3.0
# docs/results.md has the figures behind these limits.
LEAST_BITS = 0.13
LEAST_SHARPNESS = 2.4  # the information, over its median with the map moved by `ASIDE_MM`
LEAST_RIGIDITY = 0.76
STILL_MM = 1.0  # a smaller movement is within the error of the mask
FLAT = 0.35  # of its median: in a featureless map, nine in ten neighbouring points differ by less
CHANCE_BITS = 0.05  # and no pose gives more information than this


class UnusableMap(ScanError):
    """The mask is measured without this map."""


@dataclass(frozen=True)
class AlignedMap:
    """A map in the mask's world space, and how far it had to be moved."""

    values: Volume
    moved_mm: float = 0.0


def align_map(values: Volume, mask: Volume, must_verify: bool = False) -> AlignedMap:
    """Lay a map on a knee's mask, which is in slice order.

    A featureless map can be neither verified nor aligned, and gives the same figures wherever it lies. It is taken as
    its header says, unless it is a guess and the caller `must_verify` it.

    Raises:
        UnusableMap: Where the two cannot be shown to agree.
    """
    if not np.isin(mask.array, (FEMORAL_CARTILAGE, TIBIAL_CARTILAGE)).any():
        return AlignedMap(values)
    match = Match(values, mask)
    pose = match.refine(np.zeros(6))
    if not match.is_verified(pose):
        poses = [match.refine(start) for start in match.search()]
        pose = max(poses, key=lambda one: match.bits(one[None])[0])
        if not match.is_verified(pose):
            if not must_verify and match.bits(pose[None])[0] < CHANCE_BITS and match.is_featureless():
                return AlignedMap(values)
            raise UnusableMap(
                "the map does not show this knee's cartilage where the mask has it, and could not be aligned: "
                "it is of another knee, its header is wrong, or the knee moved too far"
            )
    matrix = match.matrix(pose)
    moved_mm = float(np.linalg.norm(apply_affine(matrix, match.points) - match.points, axis=1).mean())
    gain = match.bits(pose[None])[0] / max(match.bits(np.zeros((1, 6)))[0], 1e-6)
    if moved_mm < STILL_MM or gain < 1.1:
        return AlignedMap(values)
    return AlignedMap(values.moved(np.linalg.inv(matrix)), moved_mm)


class Match:
    """Scores poses of a map against a mask. A pose is three shifts and three turns, all in millimetres."""

    def __init__(self, values: Volume, mask: Volume) -> None:
        random = np.random.default_rng(0)
        cartilage = np.argwhere((mask.array == FEMORAL_CARTILAGE) | (mask.array == TIBIAL_CARTILAGE))
        is_bone = (mask.array == FEMUR) | (mask.array == TIBIA)
        outline = np.argwhere(np.diff(is_bone, axis=2) & (np.minimum(mask.array[..., 1:], mask.array[..., :-1]) == 0))
        # People's joints are more alike than the rest of their bones, so the outline tells another knee best.
        pools = [cartilage, outline if len(outline) else cartilage]
        seeds = random.permutation(np.vstack([random.choice(pool, POINTS // 2) for pool in pools]))
        offsets = random.normal(0, SPREAD_MM, (POINTS, 3)) / mask.grid.spacing * (0, 1, 1)
        voxels = np.rint(seeds + offsets).astype(int).clip(0, np.array(mask.grid.shape) - 1)
        labels = mask.array[*voxels.T]
        self.classes = np.where(labels == 0, 0, 1 + labels % 2)  # beyond, cartilage and bone
        self.points = apply_affine(mask.grid.affine, voxels + random.uniform(-0.3, 0.3, (POINTS, 3)))
        self.centre = self.points.mean(0)
        self.patches = KDTree(self.points[:PATCHES]).query(self.points)[1]
        self._seeds = apply_affine(mask.grid.affine, seeds)
        self._values = values.array
        self._to_voxels = np.linalg.inv(values.grid.affine)
        self._bins = np.pad(self._bin_values(random), 1, constant_values=BINS + 1)

    def matrix(self, pose: np.ndarray) -> np.ndarray:
        """Return the matrix that takes world points of the mask to those of the map."""
        turn = Rotation.from_rotvec(pose[3:] / LEVER_MM).as_matrix()
        return from_matvec(turn, self.centre + pose[:3] - turn @ self.centre)

    def bits(self, poses: np.ndarray, count: int = POINTS) -> np.ndarray:
        """Return the information of so many points at each pose, times their share within the map."""
        counts = _count_pairs(self._look_up(poses, count), self.classes[:count])
        return (counts * _pointwise_bits(counts)).sum((1, 2)) / count

    def refine(self, pose: np.ndarray) -> np.ndarray:
        """Climb to the nearest peak."""
        moves = np.vstack([np.zeros(6), np.eye(6), -np.eye(6)])
        for step in (2.0, 1.0, 0.5):
            for _ in range(8):
                best = int(self.bits(pose + step * moves).argmax())
                pose = pose + step * moves[best]
                if not best:
                    break
        return pose

    def search(self) -> np.ndarray:
        """Return the shifts within `REACH_MM` that match best."""
        poses = _shifts(np.arange(-REACH_MM, REACH_MM + 1, STEP_MM))
        bits = np.concatenate([self.bits(part, SEARCH_POINTS) for part in np.array_split(poses, 20)])
        return poses[np.argsort(-bits)[:STARTS]]

    def evidence(self, pose: np.ndarray) -> tuple[float, float, float]:
        """Return the information at a pose, the sharpness of its peak, and how rigidly the two agree.

        That last is the information over what it would be if each patch of the knee could move by itself. Half of a
        patch's points choose its shift and the other half judge it, so that chance gains nothing.
        """
        bits = self.bits(pose[None])[0]
        aside = np.median(self.bits(pose + ASIDE_MM * _shifts(np.array([-1, 1])) / np.sqrt(3)))
        worth = np.pad(_pointwise_bits(_count_pairs(self._look_up(pose[None]), self.classes))[0], ((0, 1), (0, 0)))
        shifts = _shifts(np.linspace(-ASIDE_MM, ASIDE_MM, 5))
        by_shift = worth[self._look_up(pose + shifts), self.classes].clip(min=-2)
        still = by_shift[len(shifts) // 2]
        halves = 2 * self.patches + np.arange(POINTS) % 2
        sums = np.stack([np.bincount(halves, row, 2 * PATCHES) for row in by_shift])
        moved = sums[sums.argmax(0)[np.arange(2 * PATCHES) ^ 1], np.arange(2 * PATCHES)].sum()
        return float(bits), float(bits / max(aside, 1e-6)), float(still.sum() / max(moved, still.sum(), 1e-6))

    def is_verified(self, pose: np.ndarray) -> bool:
        bits, sharpness, rigidity = self.evidence(pose)
        return bits >= LEAST_BITS and sharpness >= LEAST_SHARPNESS and rigidity >= LEAST_RIGIDITY

    def is_featureless(self) -> bool:
        """Say whether the map is all but even around the joint, as far as the knee may have moved."""
        places = self.points + np.random.default_rng(0).uniform(-REACH_MM, REACH_MM, self.points.shape) / 2
        near = self._values_at(places)
        far = self._values_at(places + self.points - self._seeds)
        both = np.isfinite(near + far)
        return not both.any() or bool(np.percentile(abs(near - far)[both], 90) <= FLAT * abs(np.median(near[both])))

    def _look_up(self, poses: np.ndarray, count: int = POINTS) -> np.ndarray:
        """Return the map's bin at so many points, for each pose. All poses with one turn are quick."""
        found = np.zeros((len(poses), count), np.uint8)
        for turn in np.unique(poses[:, 3:], axis=0):
            own = (poses[:, 3:] == turn).all(1)
            start = apply_affine(self._to_voxels @ self.matrix(np.append(np.zeros(3), turn)), self.points[:count])
            shifts = poses[own, :3] @ self._to_voxels[:3, :3].T
            index = 0
            for axis, size in enumerate(self._bins.shape):
                places = (start[:, axis] + 1.5).astype(np.float32) + shifts[:, axis, None].astype(np.float32)
                index = index * size + places.clip(0, size - 1).astype(np.int32)
            found[own] = self._bins.ravel()[index]
        return found

    def _values_at(self, points: np.ndarray) -> np.ndarray:
        voxels = np.rint(apply_affine(self._to_voxels, points)).astype(int)
        inside = ((voxels >= 0) & (voxels < self._values.shape)).all(1)
        values = self._values[*(voxels * inside[:, None]).T].astype(float)
        return np.where(inside & (values != 0) & np.isfinite(values), values, np.nan)

    def _bin_values(self, random: np.random.Generator) -> np.ndarray:
        """Bins are equally filled near the joint, and wide enough to hold cartilage whose place is not yet known."""
        has_value = np.isfinite(self._values) & (self._values != 0)
        near = self._values_at(self.points + random.normal(0, 4, self.points.shape))
        pool = near[np.isfinite(near)] if np.isfinite(near).sum() > SEARCH_POINTS else self._values[has_value]
        bins = np.full(self._values.shape, BINS, np.uint8)
        if len(pool):
            edges = np.quantile(pool, np.arange(1, BINS) / BINS)
            own = self._values[has_value]
            bins[has_value] = (np.searchsorted(edges, own, "left") + np.searchsorted(edges, own, "right")) // 2
        return bins


def _shifts(steps: np.ndarray) -> np.ndarray:
    return np.pad(np.array(list(itertools.product(steps, repeat=3)), float), ((0, 0), (0, 3)))


def _count_pairs(bins: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return for each row of `bins` how often each bin within the map meets each of the three classes."""
    cells = 3 * (BINS + 2)
    index = bins * 3 + classes + cells * np.arange(len(bins))[:, None]
    return np.bincount(index.ravel(), minlength=cells * len(bins)).reshape(len(bins), -1, 3)[:, :-1] + 1e-9


def _pointwise_bits(counts: np.ndarray) -> np.ndarray:
    """Return the logarithm of each count over what chance would give."""
    expected = counts.sum(1, keepdims=True) * counts.sum(2, keepdims=True) / counts.sum((1, 2), keepdims=True)
    return np.log2(counts / expected)
