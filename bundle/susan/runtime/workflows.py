"""Run the configs from Python, as `python -m monai.bundle` does."""

import logging
from collections import UserString
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from monai.bundle import ConfigWorkflow

from susan.errors import UsageError, unwrapped
from susan.io.atomic import read_json
from susan.io.labels import label_names
from susan.io.outcome import Outcome
from susan.runtime import ranks
from susan.runtime.installation import BUNDLE_ROOT
from susan.runtime.launch import FOLDER_IDS, Launch
from susan.runtime.running import execute
from susan.runtime.trust import refuse_foreign_code

TEXT_IDS = {"series", "to_series", "contrast", "label_map", "method", "formats", "part", "orientation"}


class Workflow(ConfigWorkflow):
    """Configs that are ready to run.

    Args:
        files: Each is laid over those before it.
        overrides: None is no override. Users' text is never read as config text.

    Raises:
        UsageError: Where a file is damaged, or the device is not there.
    """

    def __init__(self, files: Sequence[Path], **overrides: Any) -> None:
        overrides = {key: value for key, value in overrides.items() if value is not None}
        for key in overrides.keys() & FOLDER_IDS:
            overrides[key] = Path(overrides[key])
        for key in overrides.keys() & TEXT_IDS:
            overrides[key] = UserString(str(overrides[key]))
        if "labels" in overrides:
            overrides["labels"] = label_names(overrides["labels"])
        if "device" in overrides:
            ranks.join()
            overrides["device"] = _usable(overrides["device"])
        for file in filter(Path.exists, [*files, files[0].with_name("metadata.json")]):
            read_json(file)  # MONAI would not say which of them is damaged
        monai_logger = logging.getLogger(ConfigWorkflow.__module__)
        monai_logger.addFilter(_is_error)  # it warns that logging is left alone
        try:
            super().__init__([str(file) for file in files], logging_file=False, **overrides)
        except (ValueError, KeyError) as error:
            names = ", ".join(file.name for file in files)
            raise UsageError(f"{names} cannot be read as one config: {error}") from None
        finally:
            monai_logger.removeFilter(_is_error)
        self.initialize()

    def execute(self) -> Outcome:
        """Run the config's job."""
        return execute(Launch(self.parser, self.config_root_path))

    def get(self, item: str) -> Any:
        """Build one item of the config."""
        with unwrapped():
            return self.parser.get_parsed_content(item)


def model_workflow(files: Sequence[Path], trust_code: bool, **overrides: Any) -> Workflow:
    """Return the workflow of a model that may come from a stranger. Only with `trust_code` may it run any code."""
    if not trust_code:
        refuse_foreign_code(files)
    return Workflow(files, **overrides)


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


def _is_error(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.ERROR


def _usable(name: str | torch.device) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, NotImplementedError):
        raise UsageError(f"--device {name} is not available; try cpu, or cuda with a CUDA build of torch") from None
