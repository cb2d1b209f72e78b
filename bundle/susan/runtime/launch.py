"""What a component may know of the config that builds it.

MONAI tells a component nothing of that config, but its parser is on the call stack. A config looks there once, in its
"launch" item, and passes the result on as an argument.
"""

import inspect
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow

from susan.errors import UsageError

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
OPTION_IDS = ("formats", "anonymise", "part", "loaders", "compile", "orientation")  # which older configs lack
# Where data is, what runs it and how it is written. These are not settings of a model.
LOCAL_IDS = (*FOLDER_IDS, "launch", "device", "series", "to_series", "echo", "jobs", *OPTION_IDS, *LABEL_IDS)
JOB_IDS = ("run", "training", "inference", "evaluation", "job", "cases", "pairs", "required")  # what to do, not how


@dataclass(frozen=True)
class Launch:
    """A config that is being run.

    Args:
        parser: It holds the config, merged and with its overrides.
        config_folder: Where the config's first file lies. A plain parser without a `bundle_root` has none.
    """

    parser: ConfigParser
    config_folder: Path | None = None

    @property
    def config(self) -> dict[str, Any]:
        return self.parser[""]

    @property
    def root(self) -> Path:
        """The folder above the config's, so that a bundle works wherever it is moved."""
        if self.config_folder is None:
            raise UsageError("a ConfigParser does not know where its files were; set bundle_root yourself")
        return self.config_folder.resolve().parent

    @property
    def settings(self) -> dict[str, Any]:
        """The config without the entries that belong to one machine or one call."""
        config = {key: value for key, value in self.config.items() if key not in (*LOCAL_IDS, "_meta_")}
        return json.loads(json.dumps(config, default=str))

    @property
    def formats(self) -> object:
        return self.config.get("formats")

    @property
    def anonymises(self) -> bool:
        return bool(self.config.get("anonymise"))

    @property
    def part(self) -> str:
        return str(self.config.get("part") or "1/1")

    @property
    def loaders(self) -> int | None:
        return self.config.get("loaders")

    @property
    def compiles(self) -> bool:
        return bool(self.config.get("compile"))

    @property
    def is_from_monai_label(self) -> bool:
        """MONAI Label shows itself by the lists of scans that it puts into the config."""
        return "data" in self.config.get("train", {}).get("dataset", {})


def find_launch() -> Launch:
    """Return the config that is building its caller.

    Run folders from before 0.7.0 have no "launch" item, so a component that is given none calls this itself.

    Raises:
        UsageError: Where no config is being run.
    """
    callers = []
    frame = inspect.currentframe()
    while frame:
        callers.append(frame.f_locals.get("self"))
        frame = frame.f_back
    parser = next((caller for caller in callers if isinstance(caller, ConfigParser)), None)
    if parser is None:
        raise UsageError("this component is built by a config; in Python, give it a `launch`")
    for caller in callers:
        if isinstance(caller, ConfigWorkflow) and caller.parser is parser:
            return Launch(parser, caller.config_root_path)
    root = parser.get("bundle_root")
    return Launch(parser, Path(root, "configs") if isinstance(root, str | Path) else None)


def bundle_root() -> Path:
    """Return the folder of the running bundle. It is an item of its own because MONAI Label replaces it."""
    return find_launch().root
