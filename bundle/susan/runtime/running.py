"""Run a config's job, refusing the wrong calls that MONAI lets through."""

import json
import logging
import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

from susan.errors import INTERRUPTED, RESUMES, SusanError, UsageError, unwrapped
from susan.io.atomic import read_json
from susan.io.outcome import Outcome
from susan.runtime import ranks
from susan.runtime.allocator import keep_freed_memory
from susan.runtime.launch import FOLDER_IDS, JOB_IDS, LABEL_IDS, OPTION_IDS, Launch, find_launch

# Nothing in a config refers to these.
ENTRY_IDS = (*JOB_IDS, *LABEL_IDS, "_meta_", "imports", "initialize", "finalize", "train", "network", "extends")
# An overlay or an override can leave these without a use.
OPTIONAL_IDS = (
    "bundle_root",
    "dataset_dir",
    "pixel_mm",
    "patch",
    "expected",
    "planes",
    "intensity",
    "empty_share",
    "criterion",
    "validations",
    "checkpoint_steps",
    "cartilage_def",
    "least_certainty",
    "kind",
    *OPTION_IDS,
)
READERS = ("cases", "pairs", "cohort")  # the items that find scans
logger = logging.getLogger(__name__)


def launch() -> Outcome:
    """Run the job for `python -m monai.bundle run`, and end with the messages and exit codes of `susan`."""
    running = find_launch()
    if running.is_from_monai_label:
        return running.parser.get_parsed_content("fine_tuning")
    keep_freed_memory()
    try:
        _check_arguments()
        outcome = execute(running)
    except (SusanError, OSError) as error:
        logger.error("error: %s", error)
        raise SystemExit(getattr(error, "exit_code", 1)) from None
    except KeyboardInterrupt:
        logger.error(RESUMES)
        raise SystemExit(INTERRUPTED) from None
    logger.info("%s", outcome)
    if outcome.exit_code:
        raise SystemExit(outcome.exit_code)
    return outcome


def execute(launch: Launch) -> Outcome:
    """Build the config's "job", and run it.

    Raises:
        UsageError: Where a setting is missing, unknown or wrong.
    """
    ranks.join()
    _complete(launch)
    if faults := list(_find_faults(launch.config)):
        raise UsageError("; ".join(faults))
    _refuse_other_weights(launch)
    try:
        with unwrapped():
            job = launch.parser.get_parsed_content("job")
    except RuntimeError as error:
        if not isinstance(error.__cause__, ValueError | TypeError):
            raise
        raise UsageError(f"a setting is wrong: {error.__cause__} ({str(error).partition(' with ')[0]})") from error
    with unwrapped():
        return job.run()


def _complete(launch: Launch) -> None:
    """Lay an overlay that was run alone over the file that it extends, and let an older config take an orientation."""
    config = launch.config
    if "extends" in config:
        base = read_json(launch.root / "configs" / config["extends"])
        for key in base.keys() - config.keys():
            launch.parser[key] = base[key]
    for key in READERS if config.get("orientation") else ():
        if isinstance(config.get(key), dict) and "orientation" not in config[key]:
            launch.parser[f"{key}#orientation"] = "@orientation"


def _refuse_other_weights(launch: Launch) -> None:
    """Another bundle's weights can fit this one's network, and would give a wrong mask with its settings."""
    root = launch.config.get("bundle_root")
    if "evaluator" in launch.config and isinstance(root, str | Path) and Path(root).resolve() != launch.root:
        raise UsageError(f"a model runs with its own configs: give --config_file from {Path(root, 'configs')}")


def _check_arguments() -> None:
    """Fire reads `scan#1` as `scan`, and only the command line itself still shows that."""
    for flag, value in zip(sys.argv, [*sys.argv[1:], ""], strict=True):
        name, _, joined = flag.removeprefix("--").partition("=")
        if flag.startswith("--") and name in FOLDER_IDS and "#" in (joined or value):
            raise UsageError(f"--{name} holds #, which MONAI would change; rename it, or use the susan command")


def _find_faults(config: dict[str, Any]) -> Iterator[str]:
    used = set(re.findall(r"[@%](\w+)", json.dumps(config, default=lambda _: None)))
    yield from (f"--{key} is missing" for key in config.get("required", ()) if config[key] is None)
    for key, value in config.items():
        if key not in used and key not in ENTRY_IDS + OPTIONAL_IDS:
            yield f"--{key} is not a setting of this config"
        elif key in FOLDER_IDS:
            is_built = isinstance(value, dict | PurePath | None) or (str(value)[:1] == "@" and value[1:] in config)
            if not is_built and (not isinstance(value, str) or value[:1] in "$@" or "::" in value):
                yield f"MONAI does not take --{key} as typed (it became {value!r}); start it with ./ or use susan"
        elif isinstance(value, str) and value in ("true", "false", "null", "none") and not key.endswith("series"):
            yield f"--{key} {value} is read as text; write {'None' if value[0] == 'n' else value.title()}"
