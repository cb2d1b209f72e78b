"""Fit one bone of the shape model to an image, then find its cartilage along its normals."""

from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine
from scipy import sparse, special
from scipy.spatial import KDTree

from susan.io.volume import Volume
from susan.knee.shape import profiles
from susan.knee.shape.model import ShapeModel
from susan.knee.shape.register import moved, pose_scale, pose_slopes, robust_step
from susan.knee.shape.template import Bone

POSE_PRIOR = (1e-3, 1e-3, 1e-3, 1, 1, 1, 30)
MAX_DEVIATIONS = 3.5  # of a mode
MAX_OFFSET_MM = 3.0  # of the surface from the model's
CLIP = 4.0  # log odds: no single profile outvotes its neighbours
CARTILAGE_SMOOTHING_MM = 1.6
CARTILAGE_ROUNDS = 3
CARTILAGE_FACTORS = (0.6, 1.5)  # the least and the most that a knee has of the mean knee's thickness
LEAST_USUAL_MM = 0.05  # where the mean knee has less cartilage, none is looked for


class Stage(NamedTuple):
    """Every `stride`th node looks `reach_mm` either way, and pools evidence with nodes about `smoothing_mm` away."""

    stride: int
    reach_mm: float
    smoothing_mm: float
    stiffness: float  # the squared millimetres of misfit that one standard deviation of a mode must gain


class _BoneTerms(NamedTuple):
    mean_warp: np.ndarray
    mode_warps: np.ndarray
    normals: np.ndarray  # at the nodes
    inward: np.ndarray  # how far each mode moves each node inward


@dataclass(eq=False)
class ActiveBone:
    """Fits bone `index` of the model to an image with dark (0) or bright (1) `marrow`, in a pose of its own."""

    model: ShapeModel
    index: int
    marrow: int
    pose: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray = field(init=False)  # of the nodes, outward, in millimetres
    support: float = -CLIP  # the mean log odds that a surface is where the nodes in view are

    def __post_init__(self) -> None:
        self.bone = self.model.bones[self.index]
        self.usual_mm = self.model.mean_knee.thickness[self.index]
        self.offsets = np.zeros(len(self.bone.nodes))

    @property
    def warp(self) -> np.ndarray:
        terms = _bone_terms(self.model, self.index)
        return terms.mean_warp + np.tensordot(self.weights, terms.mode_warps, 1)

    def surface(self, stride: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Return the world points and the normals of every `stride`th node."""
        normals = _bone_terms(self.model, self.index).normals[::stride] @ self.pose[:3, :3] / pose_scale(self.pose)
        nodes = _unwarp_nodes(self.bone, stride, self.warp.astype(float).tobytes())
        points = apply_affine(np.linalg.inv(self.pose), nodes)
        return points + self.offsets[::stride, None] * normals, normals

    def step(self, image: Volume, forms: profiles.Profiles, stage: Stage) -> None:
        """Move the pose and the modes one step towards the surface that the image shows."""
        points, wanted, trust = self._look(image, forms, stage)
        chosen = trust > 0.3
        scale = pose_scale(self.pose)
        if chosen.sum() < len(POSE_PRIOR):
            return
        terms = _bone_terms(self.model, self.index)
        normals = terms.normals[:: stage.stride]
        along_modes = terms.inward[:: stage.stride]
        slopes = np.hstack([pose_slopes(apply_affine(self.pose, points), normals), along_modes])
        prior = np.array([*POSE_PRIOR, *[stage.stiffness] * len(self.weights)])
        at = np.concatenate([np.zeros(6), [np.log(scale)], self.weights])
        weighted = (slopes * trust[:, None])[chosen], (wanted * scale * trust)[chosen]
        change = robust_step(*weighted, stage.reach_mm / 2, prior, at)
        self.pose = moved(self.pose, change)
        self.weights = (at + change)[7:].clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)

    def relax(self, image: Volume, forms: profiles.Profiles, reach_mm: float, smoothing_mm: float) -> None:
        """Let the surface leave the model's, smoothly and by little."""
        _, wanted, trust = self._look(image, forms, Stage(1, reach_mm, smoothing_mm, 0))
        pool = pooling_matrix(self.model, self.index, 1, smoothing_mm)
        offsets = pool @ ((self.offsets + wanted) * trust) / (pool @ trust + 0.02)
        self.offsets = offsets.clip(-MAX_OFFSET_MM, MAX_OFFSET_MM)

    def cartilage_mm(self, image: Volume, forms: profiles.Profiles) -> np.ndarray:
        """Return the cartilage's thickness at each node.

        What is expected is scaled to this knee, by turns, as people's cartilage differs as a whole.
        """
        surface = self.surface()
        thick = self.usual_mm > profiles.THICK_MM
        factor = 1 / pose_scale(self.pose)
        for _ in range(CARTILAGE_ROUNDS):
            found = self._thickness(profiles.cartilage_features(image, *surface, self.usual_mm, factor), forms)
            factor = float(np.clip(np.median(found[thick] / self.usual_mm[thick]), *CARTILAGE_FACTORS))
        return found

    def _thickness(self, features: np.ndarray, forms: profiles.Profiles) -> np.ndarray:
        odds = np.stack([profiles.log_odds(features, form) for form in forms.cartilage[self.marrow, self.index]], 1)
        pooled = pooling_matrix(self.model, self.index, 1, CARTILAGE_SMOOTHING_MM) @ odds.clip(-CLIP, CLIP)
        return special.expit(3 * pooled).sum(1) * profiles.STEP_MM * (self.usual_mm > LEAST_USUAL_MM)

    def _look(self, image: Volume, forms: profiles.Profiles, stage: Stage) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the points, how far outward each one's surface seems to be, and how far to trust that."""
        points, normals = self.surface(stage.stride)
        features = profiles.bone_features(image, points, normals, stage.reach_mm)
        covered = self.usual_mm[:: stage.stride] > profiles.COVERED_MM
        seen = profiles.in_view(image, points)
        odds = np.zeros_like(features[..., 0])
        for part, form in zip((~covered, covered), forms.bone[self.marrow], strict=True):
            odds[part] = profiles.log_odds(features[part], form).clip(-CLIP, CLIP)
        offsets = np.linspace(-stage.reach_mm, stage.reach_mm, odds.shape[1])
        if seen.any():
            self.support = float(odds[seen][:, np.abs(offsets) <= 1].max(1).mean())
        pool = pooling_matrix(self.model, self.index, stage.stride, stage.smoothing_mm)
        # Chances are pooled, not odds: a surface that is still askew shows at another offset in each neighbour.
        pooled = np.log(pool @ (special.expit(odds) * seen[:, None]) + 1e-3) - 0.7 * (offsets / stage.reach_mm) ** 2
        near = np.abs(offsets - offsets[pooled.argmax(1), None]) < 1.1
        weights = np.exp(3 * pooled) * near
        return points, weights @ offsets / weights.sum(1), np.sqrt(np.exp(pooled.max(1))) * seen


@lru_cache(8)
def _unwarp_nodes(bone: Bone, stride: int, warp: bytes) -> np.ndarray:
    """Return the nodes in the knee frame. They are cached, as the last steps of a fit all have one warp."""
    return bone.unwarped(bone.nodes[::stride], np.frombuffer(warp).reshape(-1, 3))


@cache
def _bone_terms(model: ShapeModel, index: int) -> _BoneTerms:
    bone = model.bones[index]
    mean = model.split(model.mean)[0][index]
    modes = model.split(model.modes)[0][index]
    normals = bone.normal(bone.nodes)
    inward = ((bone.features(bone.nodes) @ modes) * normals).sum(-1).T
    return _BoneTerms(mean, modes, normals, inward)


@cache
def pooling_matrix(model: ShapeModel, index: int, stride: int, width_mm: float) -> sparse.csr_array:
    """Return the weights with which every `stride`th node of a bone averages over its neighbours."""
    tree = KDTree(model.bones[index].nodes[::stride])
    pairs = tree.sparse_distance_matrix(tree, 2.2 * width_mm, output_type="ndarray")
    weights = np.exp(-((pairs["v"] / width_mm) ** 2) / 2)
    weights /= np.bincount(pairs["i"], weights)[pairs["i"]]
    return sparse.csr_array((weights.astype(np.float32), (pairs["i"], pairs["j"])))
