"""Run the configs from Python, as `python -m monai.bundle` does."""

import logging
from collections import UserString
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from monai.bundle import ConfigWorkflow

from susan.errors import UsageError, unwrapped
from susan.io.labels import label_names
from susan.io.outcome import Outcome
from susan.runtime import ranks, running
from susan.runtime.installation import BUNDLE_ROOT


class Workflow(ConfigWorkflow):
    """The merged `files` with `overrides`. None is no override; users' text is never read as config text."""

    def __init__(self, files: Sequence[Path], **overrides: Any) -> None:
        overrides = {key: value for key, value in overrides.items() if value is not None}
        for key in overrides.keys() & running.FOLDER_IDS:
            overrides[key] = Path(overrides[key])
        for key in overrides.keys() & {"series", "to_series", "contrast", "label_map", "method", "formats", "part"}:
            overrides[key] = UserString(str(overrides[key]))
        if "labels" in overrides:
            overrides["labels"] = label_names(overrides["labels"])
        if "device" in overrides:
            ranks.join()
            overrides["device"] = _usable(overrides["device"])
        logging.getLogger(ConfigWorkflow.__module__).setLevel(logging.ERROR)  # it warns that logging is left alone
        try:
            super().__init__([str(file) for file in files], logging_file=False, **overrides)
        except (ValueError, KeyError) as error:
            raise UsageError(
                f"{', '.join(file.name for file in files)} cannot be read as one config: {error}"
            ) from None
        self.initialize()

    def execute(self) -> Outcome:
        return running.execute()

    def get(self, item: str) -> Any:
        with unwrapped():
            return self.parser.get_parsed_content(item)


def recipe_configs(recipe: str, *last: str, folder: Path = BUNDLE_ROOT / "configs") -> list[Path]:
    """train.json, then the overlay for each of the comma-separated names or JSON files in `recipe`."""
    shipped = {path.stem: path for path in sorted((folder / "recipes").glob("*.json"))}
    files = [folder / "train.json"]
    for name in [*([recipe] if Path(recipe).is_file() else recipe.split(",")), *last]:
        if name in shipped or (name.endswith(".json") and Path(name).is_file()):
            files.append(shipped.get(name, Path(name)))
        elif name != "default":
            raise UsageError(f"--recipe takes default, {', '.join(shipped)} or a .json overlay; got {name!r}")
    return files


def _usable(name: str | torch.device) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, NotImplementedError):
        raise UsageError(f"--device {name} is not available; try cpu, or cuda with a CUDA build of torch") from None
