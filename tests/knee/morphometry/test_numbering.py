"""Masks that come with no names. A numbering gives the stored value of each of the knee's `PARTS` that it holds."""

import numpy as np
import pytest
from nibabel.affines import apply_affine

from builders import knee_labels
from susan.cases.selection import find_cases
from susan.errors import ScanError
from susan.io.geometry import Grid
from susan.io.labels import KNEE_NAMES, parse_label_map, read_labels
from susan.io.volume import Volume
from susan.knee.morphometry.numbering import name_structures
from susan.knee.shape.template import CORNER
from susan.knee.shape.trilinear import trilinear

PARTS = ("femur", "fc", "tibia", "mtc", "patella", "pc", "mm", "lm", "ltc", "lesion", "fibula")
OURS = {"femur": 1, "fc": 2, "tibia": 3, "mtc": 4, "ltc": 4, "patella": 5, "pc": 6, "mm": 7, "lm": 8}
BOTH_BONES = {"femur": 1, "fc": 2, "tibia": 3, "mtc": 4, "ltc": 4}
KNEE_PIPELINE = {"pc": 1, "fc": 2, "mtc": 3, "ltc": 4, "mm": 5, "lm": 6, "femur": 7, "tibia": 8, "patella": 9}


@pytest.fixture(scope="module")
def numbered(shapes):
    knee = knee_labels(shapes, shapes.mean_knee, spacing=1.0)
    points = apply_affine(knee.grid.affine, np.moveaxis(np.indices(knee.grid.shape), 0, -1))
    is_lateral = points[..., 0] > 0
    parts = knee.array.copy()
    menisci = (trilinear(shapes.menisci, np.moveaxis(points - CORNER, -1, 0)) < 0) & (parts == 0)
    parts[menisci] = 7 + is_lateral[menisci]
    parts[(parts == 4) & is_lateral] = 9
    parts[(np.linalg.norm(points - (20, 0, 10), axis=-1) < 8) & (parts == 1)] = 10
    parts[(np.linalg.norm((points - (36, -22, -42)) / (1, 1, 1.8), axis=-1) < 11) & (parts == 0)] = 11

    def number(numbering):
        values = {"lesion": numbering.get("femur", 0)} | numbering
        return Volume(np.array([0, *(values.get(part, 0) for part in PARTS)], np.uint8)[parts], knee.grid)

    return number


def advice(shapes, mask, label_map):
    with pytest.raises(ScanError, match="--labels") as refusal:
        name_structures(shapes, mask, label_map)
    return parse_label_map(str(refusal.value).partition("--label_map ")[2])


@pytest.mark.parametrize(
    ("numbering", "names"),
    [
        (OURS, KNEE_NAMES),
        (BOTH_BONES, KNEE_NAMES[:4]),
        (OURS | {"lm": 7, "lesion": 8}, (*KNEE_NAMES[:6], "menisci", "label 8")),
        (OURS | {"mm": 8, "lm": 7}, (*KNEE_NAMES[:6], "lateral meniscus", "medial meniscus")),
        (BOTH_BONES | {"mm": 5, "lm": 6}, (*KNEE_NAMES[:4], *KNEE_NAMES[6:])),
        ({"femur": 1, "fc": 2}, KNEE_NAMES[:4]),
    ],
)
def test_a_knee_with_our_numbers_has_its_names_and_no_note(shapes, numbered, numbering, names):
    naming = name_structures(shapes, numbered(numbering), {})
    assert (naming.names, naming.note) == (names, "")


def test_the_fit_comes_along_with_its_side(shapes, numbered):
    fit = name_structures(shapes, numbered(OURS).moved(np.diag([-1, 1, 1, 1])), {}).fit
    assert fit.side == "left" and fit.side_margin > 2


@pytest.mark.parametrize(
    "numbering",
    [
        KNEE_PIPELINE,
        {"tibia": 1, "mtc": 2, "ltc": 2, "femur": 3, "fc": 4},
        BOTH_BONES | {"ltc": 5},
        BOTH_BONES | {"pc": 5},
        {"tibia": 1, "mtc": 2, "ltc": 2},
        {"patella": 1, "pc": 2},
    ],
)
def test_other_numbers_are_refused_with_the_map_to_ours(shapes, numbered, numbering):
    assert advice(shapes, numbered(numbering), {}) == {stored: OURS[part] for part, stored in numbering.items()}


def test_a_mask_without_a_pose_is_told_by_its_anatomy(shapes, numbered):
    askew = np.array([[0, 0, 1, 0], [1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
    naming = name_structures(shapes, numbered(OURS).moved(askew), {})
    assert (naming.names, naming.note, naming.fit) == (KNEE_NAMES, "", None)
    expected = {stored: OURS[part] for part, stored in KNEE_PIPELINE.items()}
    assert advice(shapes, numbered(KNEE_PIPELINE).moved(askew), {}) == expected


def test_advice_is_for_the_stored_values_and_keeps_unknown_labels_apart(shapes, numbered):
    read = {"femur": 3, "fc": 2, "tibia": 1, "mtc": 4, "ltc": 4, "fibula": 5, "lesion": 6, "mm": 11, "lm": 11}
    found = advice(shapes, numbered(read), {300: 3, 3: 1, 1: 0})
    assert found == {300: 1, 2: 2, 3: 3, 4: 4, 5: 12, 6: 13, 11: 7, 1: 0}
    followed = name_structures(shapes, numbered(BOTH_BONES | {"fibula": 12, "lesion": 13, "mm": 7, "lm": 7}), found)
    assert followed.names[:4] == KNEE_NAMES[:4] and followed.names[11:] == ("label 12", "label 13")


@pytest.mark.parametrize(
    ("numbering", "names"),
    [
        ({"pc": 1, "fc": 2, "mtc": 3, "ltc": 4}, ("label 1", "label 2", "label 3", "label 4")),
        ({"femur": 1, "tibia": 2, "patella": 3}, ("femur", "tibia", "patella")),
        ({"femur": 1, "tibia": 1, "patella": 1}, ("label 1",)),
        ({"fc": 1}, ("label 1",)),
        ({"tibia": 1}, ("label 1",)),
        ({"femur": 1, "tibia": 3, "fc": 2, "mtc": 2, "ltc": 2}, ("femur", "label 2", "tibia")),
        (BOTH_BONES | {"fibula": 5}, (*KNEE_NAMES[:4], "label 5")),
    ],
)
def test_no_structure_gets_a_name_that_it_cannot_have(shapes, numbered, numbering, names):
    naming = name_structures(shapes, numbered(numbering), {})
    assert naming.names == names and "--labels" in naming.note


def test_a_thick_wall_around_a_cavity_is_no_cartilage(shapes):
    radius = np.linalg.norm(np.indices((70, 70, 70)).T - 35, axis=-1)
    heart = np.array([1, 2, 0], np.uint8)[np.digitize(radius, [22, 30])]
    assert name_structures(shapes, Volume(heart, Grid(heart.shape, np.eye(4))), {}).names == ("label 1", "label 2")


@pytest.mark.parametrize("name", ["sagittal/knee001", "axial/knee031", "dess/subject09_month96"])
def test_public_label_maps_pass(shapes, real_data, name):
    (case,) = find_cases(real_data / f"knee-labels/{name}.nii.gz")
    naming = name_structures(shapes, read_labels(case), {})
    assert naming.names[:6] == KNEE_NAMES[:6] and "lateral meniscus" not in naming.names and not naming.note
