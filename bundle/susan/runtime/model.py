"""Save and load trained weights."""

import hashlib
import io
import threading
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import nn

from susan.errors import SusanError, UsageError
from susan.io.atomic import read_json, write_bytes
from susan.io.case import file_digest

FORMAT = 1  # of a run folder, with its weights and checkpoints; stored in configs/metadata.json
WEIGHTS = {"target": Path("models/model.pt"), "source": Path("checkpoints/forward.pt")}
# Of a knee model. MONAI Label would load a .pt with a shorter name than model.pt in its place.
SECOND_STAGE = Path("models/cartilage.pt")
# By name, so that nothing else that lies in a run folder is served or exported.
BUNDLE_FILES = (
    *(f"configs/{name}.json" for name in ("metadata", "train", "inference", "evaluate", "translate")),
    *(path.as_posix() for path in (*WEIGHTS.values(), SECOND_STAGE)),
    "configs/logging.conf",
    "models/shape.npz",
    "models/profiles.npz",
)


def save_tensors(path: Path, content: Mapping[str, Any]) -> None:
    buffer = io.BytesIO()
    torch.save(content, buffer)
    write_bytes(path, buffer.getvalue())


def load_tensors(path: Path) -> dict[str, Any]:
    """Read a file of tensors onto the CPU without running any code in it, or raise a `SusanError`."""
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch raises many kinds for a damaged file
        raise SusanError(f"{path} is damaged, or is not from SUSAN ({type(error).__name__})") from None


def save_weights(path: Path, network: nn.Module) -> None:
    save_tensors(path, {name: value.cpu().contiguous() for name, value in network.state_dict().items()})


def load_weights(path: Path, network: nn.Module) -> None:
    """Load strictly, and raise a `SusanError` where the file does not fit."""
    try:
        network.load_state_dict(load_tensors(path))
    except RuntimeError:
        raise SusanError(f"{path} does not fit the network in its configs") from None


def weights_digest(root: Path, contrast: str = "target") -> str:
    """Return the hash of a bundle's weights, which covers both stages where it has two."""
    digest = file_digest(root / WEIGHTS[contrast])
    if (root / SECOND_STAGE).exists():
        return hashlib.sha256((digest + file_digest(root / SECOND_STAGE)).encode()).hexdigest()
    return digest


def check_format(root: Path) -> None:
    """Raise a `UsageError` where the bundle at `root` has a format that this release does not read."""
    found = read_json(root / "configs" / "metadata.json").get("susan_format")
    if found != FORMAT:
        raise UsageError(f"{root} has format {found}, and this release of SUSAN reads format {FORMAT}; upgrade it")


class Model(Protocol):
    """A batch applies a model, and records its `digest` with each output."""

    @property
    def digest(self) -> str: ...

    @property
    def trained_on(self) -> dict[str, str]:
        """Say whether each scan that went into it was "source" or "target", by the scan's hash."""

    def load(self) -> Any: ...


class StoredNetwork:
    """Gives a network its weights on first use, and again once their file is replaced.

    Args:
        network: The untrained network.
        path: The file of its weights.
    """

    def __init__(self, network: nn.Module, path: Path | str) -> None:
        self.network = network
        self.path = Path(path)
        self._loaded_ns: int | None = None
        self._lock = threading.Lock()

    def load(self) -> nn.Module:
        """Return the network, ready for inference.

        Raises:
            UsageError: Where the file is missing.
            SusanError: Where it is damaged, or does not fit the network.
        """
        if not self.path.is_file():
            raise UsageError(f"the model lacks {self.path}; copy its whole folder")
        with self._lock:
            if (changed_ns := self.path.stat().st_mtime_ns) != self._loaded_ns:
                load_weights(self.path, self.network)
                self._loaded_ns = changed_ns
        return self.network.eval()


class TrainedModel:
    """Gives a bundle's network for scans of one contrast. Its weights load strictly, on first use.

    Args:
        bundle_root: A run folder, or the shipped bundle.
        contrast: "target" takes network B, and "source" takes network F.
        backward: The untrained network B.
        forward: The untrained network F, or None where the run had no translation.
        device: Where the network runs.
        translates: Whether the model is to translate scans, which only a run with F can.

    Raises:
        UsageError: Where the contrast is neither, or F is needed and missing. On first use, also where the weights are
            missing or have another format.
        SusanError: On first use, where the weights are damaged or do not fit the network.
    """

    def __init__(
        self,
        bundle_root: Path | str,
        contrast: str,
        backward: nn.Module,
        forward: nn.Module | None,
        device: torch.device | str,
        translates: bool = False,
    ) -> None:
        self.root = Path(bundle_root).resolve()
        self.device = device
        contrast = str(contrast)
        if contrast not in WEIGHTS:
            raise UsageError(f"the contrast is source or target; got {contrast!r}")
        untrained = backward if contrast == "target" else forward
        if untrained is None or (translates and forward is None):
            raise UsageError(f"{self.root} was trained without translation, so it has only the target's network")
        self.contrast = contrast
        self.path = self.root / WEIGHTS[contrast]
        self._untrained = untrained

    @cached_property
    def network(self) -> nn.Module:
        if not self.path.is_file():
            raise UsageError(
                f"there is no trained model at {self.path}. Make one with `susan train`, then give its folder as "
                "--model RUN, or --config_file RUN/configs/inference.json to MONAI"
            )
        check_format(self.root)
        load_weights(self.path, self._untrained)
        return self._untrained.to(self.device).eval()

    def load(self) -> nn.Module:
        return self.network

    @cached_property
    def digest(self) -> str:
        return weights_digest(self.root, self.contrast)

    @cached_property
    def trained_on(self) -> dict[str, str]:
        if not (self.root / "run.json").is_file():
            return {}
        run = read_json(self.root / "run.json")
        return dict.fromkeys(run["scans"]["target"], "target") | dict.fromkeys(run.get("source_images", []), "source")
