"""Where the configs and models are: those that SUSAN was installed with, or a run folder's."""

from pathlib import Path

from susan.errors import UsageError
from susan.io.atomic import read_json

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the bundle inside the package; a checkout has it at its top.
BUNDLE_ROOT = _PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parents[1]
TRAINED_BY = {"segmentation": "`susan train` or `susan adapt`", "synthesis": "`susan synthesis train`"}


def shipped(name: str) -> Path:
    """Return the path of the file with that `name` among the models that come with SUSAN."""
    return BUNDLE_ROOT / "models" / name


def model_config(model: Path | str | None, name: str, kind: str = "segmentation") -> Path:
    """Return the path of a model's config with that `name`.

    Args:
        model: A run folder, or None for the shipped knee model.
        kind: What the run must have been trained for: segmentation or synthesis.

    Raises:
        UsageError: Where the run is of the other kind, or has no such config.
    """
    path = Path(model or BUNDLE_ROOT) / "configs" / name
    wanted = f"--model takes the folder of a {TRAINED_BY[kind]} run"
    inference = path.with_name("inference.json")
    if inference.is_file():
        found = read_json(inference).get("kind", "segmentation")
        if found != kind:
            raise UsageError(f"{wanted}, and {model} is from {TRAINED_BY[found]}")
    if not path.is_file():
        raise UsageError(f"{wanted}, and {path} does not exist")
    return path
