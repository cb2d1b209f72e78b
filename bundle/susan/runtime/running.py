"""Start a bundle's workflow, refusing the wrong calls that MONAI lets through."""

import inspect
import json
import logging
import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

from monai.bundle import ConfigWorkflow

from susan.errors import INTERRUPTED, RESUMES, SusanError, UsageError, unwrapped
from susan.io.outcome import Outcome
from susan.runtime import ranks
from susan.runtime.allocator import keep_freed_memory

FOLDER_IDS = (
    "bundle_root",
    "dataset_dir",
    "source_dir",
    "target_dir",
    "labelled_dir",
    "start_dir",
    "output_dir",
    "warp_dir",
    "shape_file",
)
LABEL_IDS = ("fine_tuning", "validate")  # for MONAI Label
# Where data is, what runs it and how it is written: not settings.
SWITCH_IDS = ("formats", "anonymise", "part", "loaders", "compile")  # in no config, so that they work with any run
LOCAL_IDS = (*FOLDER_IDS, "device", "series", "to_series", "echo", "jobs", *SWITCH_IDS, *LABEL_IDS)
JOB_IDS = ("run", "training", "inference", "evaluation", "job", "cases", "pairs", "required")  # what to do, not how
ENTRY_IDS = (*JOB_IDS, *LABEL_IDS, "_meta_", "imports", "initialize", "finalize", "train", "network", "bundle_root")
OPTIONAL_IDS = (
    "dataset_dir",
    "pixel_mm",
    "patch",
    "expected",
    "planes",
    "intensity",
    "empty_share",
    "criterion",
    "cartilage_def",
    "least_certainty",
    "kind",
    *SWITCH_IDS,
)  # an overlay or override can idle them
logger = logging.getLogger(__name__)


def running_workflow() -> ConfigWorkflow:
    """MONAI tells a component nothing of the config around it, but the workflow is on the call stack."""
    frame = inspect.currentframe()
    while frame:
        if isinstance(workflow := frame.f_locals.get("self"), ConfigWorkflow):
            return workflow
        frame = frame.f_back
    raise UsageError("this config item needs a ConfigWorkflow; with a ConfigParser, set bundle_root yourself")


def bundle_root() -> Path:
    """The folder above the running config's, so that a bundle works wherever it is moved."""
    return running_workflow().config_root_path.resolve().parent


def settings() -> dict[str, Any]:
    """The running config, merged and overridden, without the entries that belong to one machine."""
    config = {key: value for key, value in running_workflow().parser[""].items() if key not in LOCAL_IDS}
    del config["_meta_"]
    return json.loads(json.dumps(config, default=str))


def is_from_monai_label(config: dict[str, Any]) -> bool:
    return "data" in config.get("train", {}).get("dataset", {})


def launch() -> Outcome:
    """The entry of `python -m monai.bundle run`: run "job", and end with the messages and codes of `susan`."""
    if is_from_monai_label((parser := running_workflow().parser)[""]):
        return parser.get_parsed_content("fine_tuning")
    try:
        _check_arguments()
        outcome = execute()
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


def execute() -> Outcome:
    ranks.join()
    keep_freed_memory()
    parser = running_workflow().parser
    if faults := list(_faults(parser[""])):
        raise UsageError("; ".join(faults))
    try:
        with unwrapped():
            job = parser.get_parsed_content("job")
    except RuntimeError as error:
        if not isinstance(error.__cause__, ValueError | TypeError):
            raise
        raise UsageError(f"a setting is wrong: {error.__cause__} ({str(error).partition(' with ')[0]})") from error
    with unwrapped():
        return job.run()


def _check_arguments() -> None:
    """Fire reads `scan#1` as `scan`, and only the command line itself still shows that."""
    for flag, value in zip(sys.argv, [*sys.argv[1:], ""], strict=True):
        name, _, joined = flag.removeprefix("--").partition("=")
        if flag.startswith("--") and name in FOLDER_IDS and "#" in (joined or value):
            raise UsageError(f"--{name} holds #, which MONAI would change; rename it, or use the susan command")


def _faults(config: dict[str, Any]) -> Iterator[str]:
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
