"""The networks and their description, as MONAI's model zoo wants them."""

import monai.bundle
import pytest
import torch

from susan.io.atomic import read_json
from susan.networks import RNet, SlabNet
from susan.runtime.installation import BUNDLE_ROOT, shipped
from susan.training.metadata import describe_channels, describe_mask, describe_slices

CONFIGS = BUNDLE_ROOT / "configs"
SIZES = [(70, 70), (96, 96), (33, 101)]


def match_at_any_size(exported, network):
    for size in SIZES:
        image = torch.randn(2, network.slices, *size, generator=torch.Generator().manual_seed(0))
        with torch.no_grad():
            torch.testing.assert_close(exported(image), network(image), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("options", [{}, {"use_trace": True}, {"use_trace": True, "input_shape": [1, 5, 96, 96]}])
def test_ckpt_export_gives_the_shipped_network_at_any_size(tmp_path, options):
    config = str(CONFIGS / "inference.json")
    monai.bundle.ckpt_export(config_file=config, bundle_root=str(BUNDLE_ROOT), filepath=tmp_path / "a.ts", **options)
    network = monai.bundle.ConfigParser(read_json(CONFIGS / "inference.json")).get_parsed_content("network_def")
    network.load_state_dict(torch.load(shipped("model.pt")))
    match_at_any_size(torch.jit.load(tmp_path / "a.ts"), network.eval())


@pytest.mark.parametrize(
    "build",
    [
        lambda: RNet(3, [4, 4, 8]),
        lambda: RNet(3, [4, 4, 8, 8], blocks="pix2pix", translation=None),
        lambda: SlabNet(7, 3, [4, 4], gated=True),
    ],
    ids=["default", "paper", "synthesis"],
)
def test_the_networks_of_the_other_recipes_can_be_scripted(build):
    network = build().eval()
    match_at_any_size(torch.jit.script(network), network)


def test_the_metadata_names_every_channel_of_the_shipped_network_and_allows_any_size():
    inference = read_json(CONFIGS / "inference.json")
    formats = read_json(CONFIGS / "metadata.json")["network_data_format"]
    image = formats["inputs"]["image"]
    logits = formats["outputs"]["pred"]
    assert describe_slices(inference["slices"]).items() <= image.items()
    assert describe_channels(["background", *inference["labels"]]).items() <= logits.items()
    assert describe_mask(inference["labels"][:4]).items() <= formats["post_processed_outputs"]["pred"].items()
    assert logits["num_channels"] == inference["classes"]
    assert image["spatial_shape"] == logits["spatial_shape"] == ["*", "*"]


def test_a_runs_metadata_describes_its_own_network(training, tmp_path):
    with training(tmp_path, labels="a,b,c,d", slices=3).get("run_folder").opened():
        formats = read_json(tmp_path / "configs/metadata.json")["network_data_format"]
    assert formats["inputs"]["image"]["channel_def"] == {"0": "slice -1", "1": "middle slice", "2": "slice +1"}
    assert list(formats["outputs"]["pred"]["channel_def"].values()) == ["background", *"abcd"]
    assert formats["post_processed_outputs"]["pred"]["label_def"]["4"] == "d"
