import pytest
import torch
from monai.data import MetaTensor

from susan.engines import SliceSegmenter
from susan.errors import ScanError
from susan.method import inferers
from susan.networks import RNet
from susan.networks.folding import fold_normalisation

IMAGE = MetaTensor(torch.randn(1, 1, 7, 20, 24, generator=torch.Generator().manual_seed(0)))


def trained(blocks="refined"):
    torch.manual_seed(0)
    network = RNet(3, [4, 6, 8, 8], 3, blocks)
    network(3 * torch.randn(4, 3, 20, 24) + 1)  # so that the statistics are not the initial ones
    return network.eval()


@pytest.mark.parametrize("blocks", ["refined", "pix2pix"])
def test_a_folded_network_gives_the_same_and_leaves_the_original_alone(blocks):
    network, image = trained(blocks), torch.randn(2, 3, 20, 24)
    before, fast = repr(network), fold_normalisation(network)
    assert "BatchNorm" in before and "BatchNorm" not in repr(fast) and repr(network) == before
    assert torch.allclose(fast(image), network(image), atol=1e-5)


def test_the_inferer_follows_the_weights_that_it_is_given():
    network, inferer = trained(), SliceSegmenter(3)
    before = inferer(IMAGE, network)
    network.segmentation_head.bias.data[1] += 1
    assert (inferer(IMAGE, network)[:, 1] > before[:, 1]).all()


def test_batches_shrink_until_they_fit(monkeypatch):
    network, predict = trained(), SliceSegmenter.predict
    expected = SliceSegmenter(3)(IMAGE, network)

    def within(room):
        def limited(self, images, network):
            if len(images) > room:
                raise torch.OutOfMemoryError
            return predict(self, images, network)

        monkeypatch.setattr(inferers.SliceSegmenter, "predict", limited)
        return SliceSegmenter(3)(IMAGE, network)

    assert torch.allclose(within(2), expected, atol=1e-6)
    with pytest.raises(ScanError, match="does not fit"):
        within(0)
