import numpy as np
import pytest
from nibabel.affines import apply_affine

from knee_masks import cut, dice, fine_knee, labels_on
from susan.io.geometry import PLANES
from susan.io.volume import Volume
from susan.knee.exams.fusion import Placed, fuse
from susan.knee.exams.series import Series


def in_place(mask):
    return Placed(Series(mask), dict.fromkeys((1, 3, 5), np.eye(4)))


def distances_from(mask, point):
    return np.linalg.norm(apply_affine(mask.grid.affine, np.indices(mask.grid.shape).T) - point, axis=-1).T


@pytest.fixture(scope="module")
def worn(shapes):
    """A knee with a hole of 14 mm in its femoral cartilage, an osteophyte and a meniscus; and where those lie."""
    knee = fine_knee(shapes)
    array = knee.array.copy()
    cartilage = apply_affine(knee.grid.affine, np.argwhere(array == 2))
    tibia = apply_affine(knee.grid.affine, np.argwhere(array == 3))
    from_hole = distances_from(knee, cartilage[cartilage[:, 2].argmin()])
    from_spur = distances_from(knee, tibia[tibia[:, 0].argmax()])
    array[(from_hole < 7) & (array == 2)] = 0
    is_spur = (from_spur < 4) & (array == 0)
    array[is_spur] = 3
    array[(distances_from(knee, (-35, 45, -10)) < 5) & (array == 0)] = 7
    return Volume(array, knee.grid), from_hole < 4, is_spur


@pytest.fixture(scope="module")
def fused(worn):
    return fuse([in_place(cut(worn[0], plane)) for plane in PLANES])


def test_three_planes_give_truer_cartilage_than_any_one(worn, fused):
    knee = worn[0]
    assert fused.mask.grid.spacing == pytest.approx(0.5)
    is_cartilage = np.isin(knee.array, (2, 4))
    alone = fuse([in_place(cut(knee, "sagittal"))]).mask
    singles = [alone, *(cut(knee, plane) for plane in PLANES)]
    together, *scores = (
        dice(np.isin(labels_on(mask, knee.grid), (2, 4)), is_cartilage) for mask in (fused.mask, *singles)
    )
    assert together > max(scores) + 0.01
    assert together > 0.88
    assert max(difference.thickness_mm for difference in fused.differences) < 0.5


def test_bare_bone_stays_bare_and_an_osteophyte_stays(worn, fused):
    knee, is_hole, is_spur = worn
    labels = labels_on(fused.mask, knee.grid)
    assert not (labels[is_hole] == 2).any()
    assert (labels[is_spur] == 3).mean() > 0.7


def test_what_one_series_lacks_comes_from_the_other(worn):
    knee = worn[0]
    narrow = cut(knee, "sagittal").part([slice(12, None), slice(0, None), slice(0, None)])
    narrow.array[narrow.array > 4] = 0
    labels = labels_on(fuse([in_place(narrow), in_place(cut(knee, "coronal", 2.4))]).mask, knee.grid)
    around_joint = (slice(None), slice(None), slice(25, -25))
    for label in (1, 3, 5, 7):
        assert dice(labels[around_joint] == label, knee.array[around_joint] == label) > 0.85
