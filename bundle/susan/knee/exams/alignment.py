"""Align two masks of a knee bone by bone, and tell whether they show the same knee."""

from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from susan.io.volume import Volume
from susan.knee.exams.series import Series
from susan.knee.shape.register import robust_step
from susan.knee.shape.template import BONES, FEMUR, TIBIA

# The largest residual of one knee, by the coarser mask's slice spacing. docs/results.md gives the margins.
SLICES_MM = (0.7, 3.5)
SAME_KNEE_MM = (0.46, 0.68)
LEAST_SHARED = 0.15  # of a bone's points, that both scans must show for it to be aligned by itself
EDGE_MM = 2.0  # of a field of view, where its outermost slice is only continued
WORST_MM = 3.0  # a larger distance counts as this one, so that one faulty patch does not decide
# The further error of bone with no cartilage, whose cortex one contrast shows and another does not. A fit needs such
# bone to keep the joint's surfaces from sliding. The residual all but leaves it out.
BARE_IN_FIT_MM = 1.0
BARE_IN_RESIDUAL_MM = 3.0
JOINT_POINTS = 0.15  # the share of the tibia's points, nearest the femur, that make its plateau
LONG_BONES = (FEMUR, TIBIA)
# Each step's tolerance in millimetres, beyond which a point counts less and less, and its number of points.
KNEE_STEPS = ((8, 200), (6, 200), (4, 200), (3, 200), (2, 200), (2, 200))
BONE_STEPS = ((4, 300), (3, 300), (2, 300), (1.5, 300), (1, 600), (1, 600), (0.7, 2000), (0.7, 2000), (0.7, 2000))
DAMPING = np.array([1e-3, 1e-3, 1e-3, 0.3, 0.3, 0.3])  # holds a bone still along what its surface does not fix


@dataclass(frozen=True, eq=False)
class BoneAlignment:
    """How one mask lies on another.

    Args:
        matrices: For the label of the femur, the tibia and the patella, the rigid matrix from the moving mask's world
            space to the fixed one's. A bone that the masks do not share moves with the knee as a whole.
        residual_mm: The mean distance that is left between the two femurs and the two tibias. It is mostly that of
            the bone under cartilage, where the slices cut it squarely. It is infinite if neither bone is shared.
        limit_mm: The largest residual that one knee leaves with such slices.
    """

    matrices: dict[int, np.ndarray]
    residual_mm: float
    limit_mm: float

    @property
    def is_same_knee(self) -> bool:
        return self.residual_mm <= self.limit_mm


@dataclass(frozen=True, eq=False)
class _Match:
    """Surface points of both masks, in the fixed one's space, and how far they are from the other surface."""

    points: np.ndarray
    normals: np.ndarray
    errors: np.ndarray  # along the normals, from the fixed surface to the moving one
    variances: np.ndarray  # from the slices and pixels
    is_bare: np.ndarray

    def weights(self, bare_mm: float) -> np.ndarray:
        """Return how much each point counts. The mean weight is one."""
        weights = 1 / (self.variances + self.is_bare * bare_mm**2)
        return weights / weights.mean()


def align_bones(moving: Volume, fixed: Volume) -> BoneAlignment:
    """Align two knee masks of any plane, spacing and pose. Each bone moves by itself, since the knee may have bent.

    Args:
        moving: A knee's labels.
        fixed: Those to lay them on.

    Returns:
        The bones' matrices and the residual, also where the knees turn out to be different ones.
    """
    return align_series(Series(moving), Series(fixed))


def align_series(moving: Series, fixed: Series) -> BoneAlignment:
    """Do as `align_bones` does, for masks whose distances serve again."""
    shared = [bone for bone in BONES if bone in moving.samples and bone in fixed.samples]
    long_bones = [bone for bone in shared if bone in LONG_BONES]
    limit_mm = float(np.interp(max(moving.slicing.spacing_mm, fixed.slicing.spacing_mm), SLICES_MM, SAME_KNEE_MM))
    best = BoneAlignment(dict.fromkeys(BONES, np.eye(4)), np.inf, limit_mm)
    if not long_bones:
        return best
    for start in _starts(moving, fixed):
        knee = _fit(moving, fixed, long_bones, start, KNEE_STEPS)
        own = [bone for bone in shared if _is_shared(moving, fixed, bone, knee)]
        matrices = dict.fromkeys(BONES, knee) | {bone: _fit(moving, fixed, [bone], knee, BONE_STEPS) for bone in own}
        matches = [_match(moving, fixed, bone, matrices[bone]) for bone in own if bone in LONG_BONES]
        best = min(best, BoneAlignment(matrices, _residual(matches), limit_mm), key=lambda one: one.residual_mm)
        if best.is_same_knee:
            break
    return best


def _starts(moving: Series, fixed: Series) -> list[np.ndarray]:
    """Return poses to start from, likeliest first: joint on joint, as the headers lie, and turned as the bones ask."""
    if not all(bone in series.samples for bone in LONG_BONES for series in (moving, fixed)):
        return [np.eye(4)]
    own = _joint_frame(moving)
    target = _joint_frame(fixed)
    shift = from_matvec(np.eye(3), target[:3, 3] - own[:3, 3])
    turned = [target @ np.diag([sign, sign, 1, 1]) @ np.linalg.inv(own) for sign in (1, -1)]
    return [shift, np.eye(4), *turned]


def _joint_frame(series: Series) -> np.ndarray:
    """Return a frame at the tibial plateau, with x along its width, either way, and z towards the femur."""
    tibia = series.samples[TIBIA]
    femur = series.samples[FEMUR]
    gaps = KDTree(femur).query(tibia)[0]
    plateau = tibia[gaps <= np.quantile(gaps, JOINT_POINTS)]
    centre = plateau.mean(0)
    width = np.linalg.eigh((plateau - centre).T @ (plateau - centre))[1][:, -1]
    axes = Rotation.align_vectors([width, femur.mean(0) - tibia.mean(0)], [(1, 0, 0), (0, 0, 1)], [np.inf, 1])[0]
    return from_matvec(axes.as_matrix(), centre)


def _fit(
    moving: Series, fixed: Series, bones: list[int], matrix: np.ndarray, steps: tuple[tuple[float, int], ...]
) -> np.ndarray:
    """Return the one rigid matrix that lays `bones` on each other, by Gauss-Newton steps from `matrix`."""
    centre = np.vstack([fixed.samples[bone] for bone in bones]).mean(0)
    for tolerance, count in steps:
        match = _join([_match(moving, fixed, bone, matrix, count) for bone in bones])
        if not len(match.errors):
            break
        roots = np.sqrt(match.weights(BARE_IN_FIT_MM))
        slopes = np.hstack([match.normals, np.cross(match.points - centre, match.normals)])
        step = robust_step(slopes * roots[:, None], match.errors * roots, tolerance, DAMPING, np.zeros(6))
        turn = Rotation.from_rotvec(step[3:]).as_matrix()
        matrix = from_matvec(turn, centre + step[:3] - turn @ centre) @ matrix
    return matrix


def _match(moving: Series, fixed: Series, bone: int, matrix: np.ndarray, count: int | None = None) -> _Match:
    """Compare one bone in both directions, so that neither mask's slices are favoured."""
    forward = _lay_on(moving, fixed, bone, matrix, count)
    back = _lay_on(fixed, moving, bone, np.linalg.inv(matrix), count)
    points = apply_affine(matrix, back.points)
    normals = back.normals @ matrix[:3, :3].T
    return _join([forward, _Match(points, normals, -back.errors, back.variances, back.is_bare)])


def _lay_on(source: Series, target: Series, bone: int, matrix: np.ndarray, count: int | None) -> _Match:
    """Return those points of `source` that `target` shows too, in the space of `target`."""
    points = apply_affine(matrix, source.samples[bone][:count])
    is_seen = target.depth_in_view(points) > EDGE_MM
    points = points[is_seen]
    normals = target.bones[bone].slopes_at(points)
    variances = source.variance(normals @ matrix[:3, :3] @ source.slicing.normal)
    variances += target.variance(normals @ target.slicing.normal)
    is_bare = ~source.is_covered[bone][:count][is_seen]
    return _Match(points, normals, target.bones[bone].at(points), variances, is_bare)


def _join(matches: list[_Match]) -> _Match:
    columns = zip(*((one.points, one.normals, one.errors, one.variances, one.is_bare) for one in matches), strict=True)
    return _Match(*map(np.concatenate, columns))


def _is_shared(moving: Series, fixed: Series, bone: int, matrix: np.ndarray) -> bool:
    total = len(moving.samples[bone]) + len(fixed.samples[bone])
    return len(_match(moving, fixed, bone, matrix).errors) >= LEAST_SHARED * total


def _residual(matches: list[_Match]) -> float:
    if not any(len(one.errors) for one in matches):
        return np.inf
    match = _join(matches)
    return float(np.average(np.abs(match.errors).clip(max=WORST_MM), weights=match.weights(BARE_IN_RESIDUAL_MM)))
