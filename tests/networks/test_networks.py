import math

import pytest
import torch

from susan.networks import PatchGAN, RNet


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
