"""Reading with focus gives what reading everything does. The network here calls each bright pixel label 1."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from susan.method.focus import segment_with_focus
from susan.method.slice_reader import SliceReader

SHAPE = (24, 150, 170)


def ball(middle, radius_mm, spacing_mm=4.0, shape=SHAPE):
    places = np.moveaxis(np.indices(shape), 0, -1) - middle
    return torch.from_numpy(np.linalg.norm(places * (spacing_mm, 0.6, 0.6), axis=-1) < radius_mm).float()


def read(volume, spacing_mm=4.0, is_sagittal=True, chance=lambda stacks: stacks[:, 1]):
    """Return the probability of label 1, and the share of the volume's pixels that went through the network."""
    pixels = []

    def predict(stacks):
        pixels.append(stacks[:, 0].numel())
        return torch.stack([1 - chance(stacks), chance(stacks)], 1)

    result = segment_with_focus(SliceReader(volume, predict, 3, 1, is_sagittal), spacing_mm)
    assert torch.allclose(result.sum(1), torch.tensor(1.0))
    return result[:, 1], sum(pixels) / volume.numel()


middles = st.tuples(*(st.integers(0, size - 1) for size in SHAPE))


@given(middles, middles, st.floats(10, 30), st.booleans())
def test_all_that_is_as_large_as_a_bone_is_found_whole_wherever_it_lies(first, second, radius_mm, is_sagittal):
    volume = ball(first, radius_mm).maximum(ball(second, 10))
    assert torch.equal(read(volume, is_sagittal=is_sagittal)[0], volume)


def test_a_thin_arm_that_no_scout_sees_is_followed_out_of_the_box():
    for index in (11, 12, 13):
        volume = ball((12, 40, 40), 15)
        volume[index, 40, 40:160] = 1
        assert torch.equal(read(volume)[0], volume)


def test_a_small_knee_in_a_large_field_costs_less_than_half_and_an_empty_field_gives_background():
    assert read(ball((12, 70, 80), 15))[1] < 0.5
    assert not read(torch.zeros(SHAPE))[0].any()


@pytest.mark.parametrize("count", [1, 2, 3, 40, 41])
def test_thin_slices_are_sampled_and_interpolated(count):
    volume = torch.linspace(0.98, 1, count).view(-1, 1, 1).expand(-1, 32, 32)
    found, cost = read(volume, spacing_mm=0.5)
    assert torch.allclose(found, volume, atol=1e-6)
    assert cost < 0.4 or count <= 3


@pytest.mark.parametrize(("is_sagittal", "axis"), [(True, 0), (False, 2)])
def test_a_mirror_image_gets_the_mirrored_mask_from_a_network_that_favours_one_side(is_sagittal, axis):
    def lopsided(stacks):
        return stacks[:, 0].roll(2, -1) if not is_sagittal else stacks[:, 0]

    volume = ball((12, 70, 80), 20).maximum(ball((17, 70, 120), 10))
    found, _ = read(volume, is_sagittal=is_sagittal, chance=lopsided)
    mirrored, _ = read(volume.flip(axis), is_sagittal=is_sagittal, chance=lopsided)
    assert not torch.equal(found, volume)
    assert torch.equal(mirrored.flip(axis), found)


def test_the_mirror_image_is_read_where_the_network_is_unsure():
    volume = ball((12, 70, 80), 20)
    sure, _ = read(volume, chance=lambda stacks: stacks[:, 1] * (0.98 + 0.02 * stacks[:, 0]))
    unsure, _ = read(volume, chance=lambda stacks: stacks[:, 1] * (0.6 + 0.2 * stacks[:, 0]))
    assert not torch.allclose(sure[8:17], sure[8:17].flip(0))
    assert torch.allclose(unsure[8:17], unsure[8:17].flip(0))
