"""Save and load trained weights."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from susan.engines import running
from susan.errors import SusanError, UsageError
from susan.io.atomic import read_json, write_bytes
from susan.io.case import file_digest
from susan.networks import RNet

FORMAT = 1  # of a run folder, with its weights and checkpoints; stored in configs/metadata.json
WEIGHTS = {"target": Path("models/model.pt"), "source": Path("checkpoints/forward.pt")}


def save_tensors(path: Path, content: Mapping[str, Any]) -> None:
    buffer = io.BytesIO()
    torch.save(content, buffer)
    write_bytes(path, buffer.getvalue())


def load_tensors(path: Path) -> dict[str, Any]:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch raises many kinds for a damaged file
        raise SusanError(f"{path} is damaged, or is not from SUSAN ({type(error).__name__})") from None


def check_format(root: Path) -> None:
    found = read_json(root / "configs" / "metadata.json").get("susan_format")
    if found != FORMAT:
        raise UsageError(f"{root} has format {found}, and this release of SUSAN reads format {FORMAT}; upgrade it")


class TrainedModel:
    """The network for scans of one `contrast`, with its weights loaded strictly: B for "target", F for "source"."""

    def __init__(
        self, bundle_root: Path | str, contrast: str, backward: RNet, forward: RNet | None, device: torch.device | str
    ) -> None:
        root, contrast = Path(bundle_root).resolve(), str(contrast)
        if contrast not in WEIGHTS:
            raise UsageError(f"the contrast is source or target; got {contrast!r}")
        if not (root / WEIGHTS["target"]).is_file():
            raise UsageError(
                f"{root} holds no trained model. Make one with `susan train`, then give its folder as --model RUN, "
                "or --config_file RUN/configs/inference.json to MONAI"
            )
        check_format(root)
        if root != running.bundle_root():  # other settings can fit the weights, and give a wrong mask
            raise UsageError(f"a model runs with its own configs: give --config_file from {root / 'configs'}")
        network = backward if contrast == "target" else forward
        if network is None:
            raise UsageError(f"{root} was trained without translation, so it has no network F")
        try:
            network.load_state_dict(load_tensors(root / WEIGHTS[contrast]))
        except RuntimeError:
            raise SusanError(f"{root / WEIGHTS[contrast]} does not fit the network in its configs") from None
        self.network = network.to(device).eval()
        self.digest = file_digest(root / WEIGHTS[contrast])
