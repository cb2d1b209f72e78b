import numpy as np
import pytest

from susan.analysis.anatomy import measure_structure, remove_specks, thickness_mm
from susan.analysis.verdict import anatomy_doubts, certainties, certainty_doubts, collapse_doubts, summarise_structure

NAMES, SPACING = ["bone", "cartilage"], np.ones(3)


def joint():
    mask = np.zeros((20, 20, 20), np.uint8)
    mask[2:12, 2:12, 2:12] = 1
    mask[2:8, 2:12, 12] = 2
    return mask


def doubts(mask, spacing=SPACING):
    expected = [summarise_structure([measure_structure(joint(), SPACING, label)]) for label in (1, 2)]
    return [doubt.text for doubt in anatomy_doubts(mask, spacing, NAMES, expected)]


def test_clean_up_drops_specks_and_keeps_islands_of_cartilage_and_a_second_joint():
    kept = np.concatenate([joint(), joint()])
    kept[10:12, 5, 12:15] = 2
    mask = kept.copy()
    mask[17, 17, 17], mask[15, 3, 3] = 1, 2
    assert np.array_equal(remove_specks(mask), kept)


def test_anatomy_unlike_the_labelled_scans_is_doubted():
    assert doubts(joint()) == []
    assert doubts(np.minimum(joint(), 1)) == ["no cartilage found"]
    assert "bone is in 2 pieces" in doubts(np.concatenate([joint(), joint()]))[0]
    assert "bone is 8 ml, against 1 to 1 ml" in doubts(joint(), 2 * SPACING)[0]


def test_an_unsure_network_is_doubted():
    sure = np.moveaxis(np.eye(3)[joint()], -1, 0)
    assert certainty_doubts(certainties(sure), NAMES) == []
    assert certainty_doubts(certainties(0.4 * sure + 0.2), NAMES)[0].text == "the network is unsure of bone, cartilage"
    assert certainty_doubts([0.8, 0.8], NAMES, [0.9, 0.7])[0].text == "the network is unsure of bone"


@pytest.mark.parametrize(
    ("signs", "cause"),
    [
        ({"correlation": -0.8, "agreement": 0.1}, "photographic negative"),
        ({"contrast": 0.05}, "blank"),
        ({"share cartilage": 0.01}, "cartilage covers 0.01"),
    ],
)
def test_each_kind_of_collapse_is_named(signs, cause):
    healthy = {"correlation": 0.8, "agreement": 0.3, "contrast": 1, "share bone": 1.2, "share cartilage": 0.7}
    assert collapse_doubts(healthy, NAMES) == []
    assert cause in collapse_doubts(healthy | signs, NAMES)[0]


def test_a_ring_is_as_thick_as_its_wall():
    radius = np.hypot(*(np.indices((200, 200)) - 100)) / 2
    assert thickness_mm(((radius > 30) & (radius < 36))[None], np.array([0.5, 0.5])) == pytest.approx(6, rel=0.03)
