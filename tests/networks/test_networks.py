import itertools
import math

import pytest
import torch

from susan.engines import SlabSynthesiser
from susan.networks import PatchGAN, PatchMLP, RNet, SlabNet


@pytest.mark.parametrize("blocks", ["refined", "pix2pix"])
@pytest.mark.parametrize("size", [(37, 50), (4, 4)])
@pytest.mark.parametrize("fold", [1, 2])
def test_both_outputs_have_the_size_of_any_input(blocks, size, fold):
    network, image = RNet(5, [4, 8, 8, 8], slices=3, blocks=blocks, fold=fold).eval(), torch.randn(2, 3, *size)
    translated, logits = network.dual(image)
    assert logits.shape == (2, 5, *size) and torch.equal(logits, network(image))
    assert torch.equal(translated, image), "a residual translation starts as the identity"


def test_the_papers_networks_start_with_he_weights():
    network = RNet(5, [32, 32, 64, 64], blocks="pix2pix", translation="direct")
    assert network.down[1][0].weight.std().item() == pytest.approx(math.sqrt(2 / (32 * 16)), rel=0.03)
    assert network.up[1][0].weight.std().item() == pytest.approx(math.sqrt(2 / (128 * 16)), rel=0.03)


def test_the_papers_discriminator_judges_patches_of_70_pixels():
    image = torch.randn(1, 1, 256, 256, requires_grad=True)
    scores = PatchGAN(1, [8, 8, 8, 8], "batch").eval()(image)
    scores[0, 0, 15, 15].backward()
    assert scores.shape == (1, 1, 30, 30) and image.grad.any(3).sum() == 70


@pytest.mark.parametrize("tile", [2, 80])
def test_the_strided_convolution_equals_the_patch_loop(tile):
    torch.manual_seed(0)
    network, volume = PatchMLP(tile=tile), torch.randn(4, 10, 14)
    found = SlabSynthesiser()(volume[None, None], network)[0, 0]
    padded = torch.nn.functional.pad(volume[None], (6, 8, 6, 8, 5, 5), mode="replicate")[0]
    for z, y, x in itertools.product(range(4), range(0, 10, 3), range(0, 14, 3)):
        block = network(padded[None, z : z + 11, y : y + 15, x : x + 15])[0, 0]
        assert torch.allclose(found[z, y : y + 3, x : x + 3], block[: 10 - y, : 14 - x], atol=1e-4)


@pytest.mark.parametrize("slices", [4, 10, 11])
def test_slabs_land_on_their_own_slices(slices):
    network, volume = SlabNet(13, 5, [8, 8]).eval(), torch.randn(1, 1, slices, 9, 14)
    torch.nn.init.zeros_(network.body.segmentation_head.bias)
    assert torch.equal(SlabSynthesiser()(volume, network), volume)
