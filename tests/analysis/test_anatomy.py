import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from susan.analysis.anatomy import MAJOR, find_pieces, likeliest, remove_specks


@given(st.integers(0, 999))
def test_a_piece_stays_if_it_is_major_or_touches_a_major_one(seed):
    random = np.random.default_rng(seed)
    mask = (random.integers(1, 4, (9, 10, 11)) * (random.random((9, 10, 11)) < 0.25)).astype(np.uint8)
    pieces = [
        (own == n, size >= MAJOR * sizes.max())
        for own, sizes in (find_pieces(mask == label) for label in (1, 2, 3))
        for n, size in enumerate(sizes)
        if size
    ]
    near = ndimage.binary_dilation(np.any([piece for piece, is_major in pieces if is_major], 0))
    kept = np.any([piece for piece, _ in pieces if (piece & near).any()], 0)
    assert np.array_equal(remove_specks(mask), mask * kept) and not np.array_equal(mask, mask * kept)


@given(st.integers(0, 999), st.integers(2, 101))
def test_the_likeliest_class_is_the_first_of_the_highest(seed, classes):
    scores = np.random.default_rng(seed).integers(0, 9, (classes, 6, 5)).astype(np.float32)
    assert np.array_equal(likeliest(scores), scores.argmax(0))
