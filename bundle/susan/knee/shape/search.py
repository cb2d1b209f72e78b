"""Find where a knee joint may be in an image of any contrast, by the directions of its edges."""

from itertools import product

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from nibabel.eulerangles import euler2mat
from scipy import fft, ndimage

from susan.io.volume import Volume
from susan.knee.shape.model import ShapeModel
from susan.knee.shape.profiles import COVERED_MM
from susan.registration.intensity import TISSUE
from susan.registration.resample import coarsen

EDGE_MM = 1.2  # the voxel in which edges are found
VOTE_MM = 3.0  # the voxel in which places are compared
SIZES = (0.84, 0.96, 1.09)
PITCHES = np.radians((-20, 0, 20))  # of each bone, about the left-right axis
NEAR_JOINT_MM = 48.0
APART_MM = 21.0  # between candidates
PAIRS = np.triu_indices(3)


def find_joint_candidates(model: ShapeModel, image: Volume, count: int) -> list[list[np.ndarray]]:
    """Return the `count` likeliest places, the best first. The header must say which way is up.

    Each has a pose for the femur and one for the tibia, as of a right knee.
    """
    tensors = _edge_tensors(image)
    grid = tensors[0].grid
    shape = grid.shape
    padded = [fft.next_fast_len(int(size + 65 / step), True) for size, step in zip(shape, grid.spacing, strict=True)]
    spectra = fft.rfftn(np.stack([one.array for one in tensors]), padded, (1, 2, 3))
    votes = np.zeros((len(SIZES), 2, len(PITCHES), *shape), np.float32)
    for index, bone in enumerate(model.bones[:2]):
        near = np.abs(bone.nodes[:, 2]) < NEAR_JOINT_MM
        weights = 1.0 + (model.mean_knee.thickness[index][near] > COVERED_MM)
        # Both sides at once, as they differ little.
        nodes, normals = (
            np.vstack([one, one * (-1, 1, 1)]) for one in (bone.nodes[near], bone.normal(bone.nodes[near]))
        )
        for (i, size), (j, pitch) in product(enumerate(SIZES), enumerate(PITCHES)):
            turn = euler2mat(x=pitch)
            kernel = np.zeros((6, *padded), np.float32)
            voxels = np.rint(size * nodes @ turn.T @ np.linalg.inv(grid.affine[:3, :3]).T).astype(int) % padded
            values = _outer((normals @ turn.T).T) * np.tile(weights, 2) * (2 - (PAIRS[0] == PAIRS[1]))[:, None]
            np.add.at(np.moveaxis(kernel, 0, -1), tuple(voxels.T), values.T / weights.sum())
            matched = fft.irfftn((spectra * fft.rfftn(kernel, axes=(1, 2, 3)).conj()).sum(0), padded)
            votes[i, index, j] = matched[: shape[0], : shape[1], : shape[2]]
    both = votes[:, 0].max(1) + ndimage.maximum_filter(votes[:, 1].max(1), (1, 3, 3, 3))
    best = both.max(0)
    window = 2 * np.rint(APART_MM / grid.spacing / 2).astype(int) + 1
    peaks = np.argwhere(best == ndimage.maximum_filter(best, window))
    candidates = []
    for peak in peaks[np.argsort(-best[tuple(peaks.T)])[:count]]:
        i = both[:, *peak].argmax()
        centre = apply_affine(grid.affine, peak)
        turns = [euler2mat(x=PITCHES[votes[i, bone, :, *peak].argmax()]) for bone in range(2)]
        candidates.append([np.linalg.inv(from_matvec(SIZES[i] * turn, centre)) for turn in turns])
    return candidates


def _outer(vectors: np.ndarray) -> np.ndarray:
    return vectors[PAIRS[0]] * vectors[PAIRS[1]]


def _edge_tensors(image: Volume) -> list[Volume]:
    """Return the six parts of the edges' mean direction, less what has no direction."""
    image = coarsen(image, EDGE_MM)
    to_world = np.linalg.inv(image.grid.affine[:3, :3]).T.astype(np.float32)
    slopes = np.tensordot(to_world, np.stack(np.gradient(image.array)), 1)
    lengths = (slopes**2).sum(0)
    parts = _outer(slopes) - (PAIRS[0] == PAIRS[1])[:, None, None, None] * lengths / 3
    parts /= lengths + lengths[image.array > TISSUE].mean() + 1e-9
    return [coarsen(Volume(part, image.grid), VOTE_MM) for part in parts]
