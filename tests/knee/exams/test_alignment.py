import numpy as np
import pytest
from nibabel.affines import apply_affine

from knee_masks import cut, fine_knee, labels_on, motion
from susan.io.case import Case
from susan.io.labels import read_labels
from susan.io.volume import Volume
from susan.knee.exams.alignment import align_bones
from susan.knee.exams.fusion import VOXEL_MM

JOINT = np.array([[-25, -10, 0], [25, -10, 0], [0, 25, 10]])
MIRROR = np.diag([-1.0, 1, 1, 1])


def error_mm(found, true_motion):
    return np.linalg.norm(apply_affine(found @ true_motion, JOINT) - JOINT, axis=1).max()


@pytest.mark.parametrize(
    "header", [motion(), motion((10, -8, 15), (300, -200, 90)), motion((100, 20, 170), (5, 9, 70))]
)
def test_a_knee_is_found_again_in_another_plane_and_pose(shapes, header):
    moved = motion((3, -2, 4), (2, -3, 2))
    found = align_bones(
        cut(fine_knee(shapes), "coronal", moved=moved).moved(header), cut(fine_knee(shapes), "sagittal")
    )
    assert found.is_same_knee
    assert max(error_mm(found.matrices[bone], header @ moved) for bone in (1, 3)) < VOXEL_MM


def test_each_bone_follows_its_own_motion_where_the_knee_bent(shapes):
    knee = fine_knee(shapes)
    bend = motion((12, 0, 3), (0, 2, -4))
    bent = labels_on(Volume(knee.array * np.isin(knee.array, (3, 4)), knee.grid).moved(bend), knee.grid)
    bent = np.where(np.isin(knee.array, (1, 2)), knee.array, bent)
    found = align_bones(cut(Volume(bent, knee.grid), "sagittal", 3.0), cut(knee, "sagittal", 3.6))
    assert found.is_same_knee
    assert error_mm(found.matrices[1], motion()) < VOXEL_MM
    assert error_mm(found.matrices[3], bend) < VOXEL_MM


def test_another_person_the_other_knee_and_no_knee_are_not_the_same_knee(shapes):
    own = cut(fine_knee(shapes), "sagittal")
    assert not align_bones(fine_knee(shapes, 1), fine_knee(shapes)).is_same_knee
    assert not align_bones(own.moved(MIRROR), own).is_same_knee
    assert align_bones(Volume(0 * own.array, own.grid), own).residual_mm == np.inf


def test_real_visits_eight_years_apart_are_one_knee_and_people_of_like_size_are_not(real_data):
    first, later, other = (
        read_labels(Case(name, real_data / "knee-labels" / "dess" / f"subject{name}.nii.gz"))
        for name in ("06_month00", "06_month96", "24_month00")
    )
    assert align_bones(later, first).is_same_knee
    assert not align_bones(other, first).is_same_knee
