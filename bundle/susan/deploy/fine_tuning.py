"""What MONAI Label's Train button runs: the served bundle learns the corrected masks of the studies folder."""

import logging
import shutil
from functools import partial
from pathlib import Path
from typing import Any

from susan.cases.studies import studies_root
from susan.errors import UsageError
from susan.io.atomic import read_json, write_bytes, write_json
from susan.io.outcome import Outcome
from susan.runtime.installation import BUNDLE_ROOT
from susan.runtime.launch import find_launch
from susan.runtime.model import FORMAT, SECOND_STAGE, WEIGHTS
from susan.runtime.workflows import Workflow, recipe_configs

STEPS_AN_EPOCH = 6
FOLDER = "fine_tuning"
logger = logging.getLogger(__name__)


def fine_tune() -> Outcome | None:
    """Train the served bundle on the corrected masks, if MONAI Label runs the config.

    Slicer asks for every item of the config, each of which would train on the demo cohort. So this item comes first,
    and marks all others as done.

    Returns:
        How the training ended, or None where something else runs the config.

    Raises:
        UsageError: Where no corrected mask was submitted, or the served bundle is the shipped one.
    """
    launch = find_launch()
    if not launch.is_from_monai_label:
        return None
    resolver = launch.parser.ref_resolver
    config = launch.config
    resolver.resolved_content.update(dict.fromkeys(filter(None, resolver.items)))
    pairs = config["train"]["dataset"]["data"]
    root = launch.root
    if not pairs or not (studies := studies_root(Path(pairs[0]["label"]).parent)):
        raise UsageError("Train needs corrected masks that were submitted to a local studies folder")
    if root == BUNDLE_ROOT.resolve():
        raise UsageError("Train would overwrite the shipped weights; serve a copy, as `susan label` does")
    steps = STEPS_AN_EPOCH * int(config["train"]["trainer"]["max_epochs"])
    outcome = _learn(root, studies, steps, config["device"])
    logger.info("%s", outcome)
    return outcome


def _learn(root: Path, studies: Path, steps: int, device: str) -> Outcome:
    model = read_json(root / "configs/inference.json")
    numbers = (root / FOLDER).glob("[0-9][0-9][0-9]")
    number = 1 + max((int(path.name) for path in numbers), default=0)
    folder = root / FOLDER / f"{number:03}"
    run = root / FOLDER / "unfinished"
    shutil.rmtree(run, ignore_errors=True)
    workflow = partial(Workflow, start_dir=root, output_dir=run, max_steps=steps, seed=number, device=device)
    if model.get("knee"):
        outcome = workflow(recipe_configs("knee,adapt,labelled"), labelled_dir=studies).execute()
    else:
        shared = {
            key: model.get(key) for key in ("labels", "pixel_mm", "slices", "context_mm", "network_def", "prepare")
        }
        outcome = workflow(recipe_configs("fine_tune"), source_dir=studies, **shared).execute()
    write_bytes(folder / "previous.pt", (root / WEIGHTS["target"]).read_bytes())
    has_two_stages = bool(model.get("cartilage_def"))
    if has_two_stages:
        write_bytes(folder / "previous_cartilage.pt", (root / SECOND_STAGE).read_bytes())
    write_bytes(folder / "report.html", (run / "report.html").read_bytes())
    if outcome.warnings and not model["model_doubts"]:  # one that had collapsed keeps its doubts, and may as well learn
        return Outcome("The model is left as it was.", folder / "report.html", warnings=outcome.warnings)
    _remember(root / "run.json", read_json(run / "run.json"))
    if has_two_stages:
        write_bytes(root / SECOND_STAGE, (run / SECOND_STAGE).read_bytes())
    write_bytes(root / WEIGHTS["target"], (run / WEIGHTS["target"]).read_bytes())
    shutil.rmtree(run)
    summary = f"Trained {steps} steps on the corrected masks. The weights from before are in {folder}"
    return Outcome(summary, folder / "report.html")


def _remember(path: Path, run: dict[str, Any]) -> None:
    """Add a run's scans to the model's record, so that it recognises those that it has learned."""
    record: Any = read_json(path) if path.exists() else {"format": FORMAT, "scans": {"source": [], "target": []}}
    images = sorted({*record.get("source_images", []), *run["source_images"]})
    write_json(path, record | {"source_images": images})
