"""A run folder: a complete bundle, with what is needed to resume."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from torch import nn

from susan.errors import UsageError
from susan.io.atomic import locked, read_json, write_bytes, write_json
from susan.io.labels import written_labels
from susan.runtime.installation import BUNDLE_ROOT
from susan.runtime.launch import FOLDER_IDS, LOCAL_IDS, Launch, find_launch
from susan.runtime.model import FORMAT, WEIGHTS, check_format, load_tensors, save_tensors, save_weights, weights_digest
from susan.training.cohort import Member
from susan.training.metadata import describe_channels, describe_mask, describe_slices

CHECKPOINT = Path("checkpoints/last.pt")
# Entries of train.json that inference must share to give the masks that were trained for.
SHARED_IDS = ("classes", "slices", "network_def", "forward_def", "prepare")
NAMED_LATER = {"validations", "checkpoint_steps"}  # before 0.7.0, their values stood in the list of handlers
ADDED_LATER = {"pretrained", "job#pretrained"}  # these only choose the first weights, which a checkpoint replaces
# So many characters of a starting model's digest are its first stage's. An upgrade may replace the shipped second
# stage, and a run resumes all the same, since its checkpoint has its own.
FIRST_STAGE = 64
UNFINISHED = "the model's training has not finished"


class RunFolder:
    """Writes a run's configs, checkpoint and weights, and refuses to resume it with other settings or data.

    Args:
        output_dir: The folder. The default is a new one in runs/, named after the time.
        cohort: The `Cohort` or the `Pairs` that the run learns from.
        learned: The values, known only from the data, that go into the run's inference configs.
        shape_model: With one, the run is a knee model, and keeps a copy of it and of the profiles beside it.
        start: The digest of the weights that the run starts from.
        launch: How the config was started. By default, that is looked up.
    """

    MODEL_CONFIGS: tuple[str, ...] = ("inference.json", "evaluate.json")

    def __init__(
        self,
        output_dir: Path | str | None,
        cohort: Any,
        learned: Mapping[str, Any],
        shape_model: Path | None = None,
        start: str | None = None,
        launch: Launch | None = None,
    ) -> None:
        self.path = Path(output_dir or Path("runs", datetime.now().strftime("%Y-%m-%d_%H-%M-%S")))
        self.cohort = cohort
        self.learned = learned
        self.shape_model = shape_model
        self.start = start
        self.launch = launch or find_launch()
        self.templates = self.launch.config_folder or BUNDLE_ROOT / "configs"
        self.settings = self.launch.settings | {key: learned[key] for key in learned.keys() & {"labels"}}
        sides = {"source": cohort.source, "target": cohort.target}
        self.digests = {side: sorted(member.digest for member in members) for side, members in sides.items()}
        self.subjects = {side: _subject_groups(members) for side, members in sides.items()}

    @contextmanager
    def opened(self, prepare: Callable[[], object] = lambda: None) -> Iterator[None]:
        """Start a run in an empty folder, or make sure that the one there has these settings and this data.

        Where `prepare` refuses the data, no run is begun.

        Raises:
            UsageError: Where the folder holds something else, or another command is writing to it.
        """
        record = self.path / "run.json"
        if not record.exists() and any(not path.name.startswith(".") for path in self.path.glob("*")):
            raise UsageError(f"{self.path} is not empty and holds no run; choose a new folder")
        with locked(self.path):
            if record.exists():
                self._refuse_differences(read_json(record))
            if self.is_finished() and not (self.path / CHECKPOINT).exists():
                raise UsageError(f"{self.path} holds a finished model without its checkpoint; choose a new folder")
            prepare()
            if not record.exists():
                content = {"format": FORMAT, "settings": self.settings, "scans": self.digests}
                images = sorted(filter(None, (one.image_digest for one in self.cohort.source + self.cohort.target)))
                content |= {"subjects": self.subjects, "start": self.start, "source_images": images}
                write_json(record, content | {"labelled": sum(bool(one.label) for one in self.cohort.target)})
            if not (self.path / CHECKPOINT).exists():
                self._write_configs()
            check_format(self.path)
            yield

    def is_finished(self) -> bool:
        config = self.path / "configs" / "inference.json"
        has_weights = (self.path / WEIGHTS["target"]).exists()
        return has_weights and config.exists() and UNFINISHED not in read_json(config)["model_doubts"]

    def load_checkpoint(self) -> dict[str, Any] | None:
        return load_tensors(self.path / CHECKPOINT) if (self.path / CHECKPOINT).exists() else None

    def save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        save_tensors(self.path / CHECKPOINT, checkpoint | {"format": FORMAT})

    def save_model(self, backward: nn.Module, forward: nn.Module | None) -> None:
        for contrast, network in (("source", forward), ("target", backward)):
            if network:
                save_weights(self.path / WEIGHTS[contrast], network)

    def weights_digest(self) -> str:
        return weights_digest(self.path) if (self.path / WEIGHTS["target"]).exists() else "none"

    def finish(self, doubts: list[str]) -> None:
        """Mark the model as finished. Every one of its masks will carry the `doubts`."""
        for name in self.MODEL_CONFIGS:
            path = self.path / "configs" / name
            write_json(path, read_json(path) | {"model_doubts": doubts})

    def _write_configs(self) -> None:
        configs = self.path / "configs"
        local = {key: value for key, value in read_json(self.templates / "train.json").items() if key in LOCAL_IDS}
        local |= dict.fromkeys(key for key in FOLDER_IDS if key in self.launch.config and key not in local)
        write_json(configs / "train.json", local | self.settings)
        write_bytes(configs / "logging.conf", (self.templates / "logging.conf").read_bytes())
        self._write_model_configs(configs)

    def _write_model_configs(self, configs: Path) -> None:
        model = {key: self.settings[key] for key in SHARED_IDS} | dict(self.learned) | {"model_doubts": [UNFINISHED]}
        model |= {"knee": bool(self.shape_model), "context_mm": self.settings.get("context_mm")}
        second_stage = self.settings.get("cartilage_def")
        if widths := model.pop("cartilage_widths", None):
            second_stage = self.settings["cartilage_def"] | {"widths": widths}
        if self.shape_model:
            write_bytes(self.path / "models" / "shape.npz", self.shape_model.read_bytes())
            write_bytes(self.path / "models" / "profiles.npz", self.shape_model.with_name("profiles.npz").read_bytes())
        for name in self.MODEL_CONFIGS:
            template = read_json(self.templates / "inference.json") | read_json(self.templates / name)
            template.pop("extends", None)
            if "cartilage_def" in template:
                template["cartilage_def"] = second_stage
            write_json(configs / name, template | model)
        write_bytes(configs / "translate.json", (self.templates / "translate.json").read_bytes())
        metadata = read_json(self.templates / "metadata.json")
        labels = self.learned["labels"]
        written = written_labels(labels, bool(self.shape_model), patella=False)
        formats = metadata["network_data_format"]
        formats["inputs"]["image"] |= describe_slices(self.settings["slices"])
        formats["outputs"]["pred"] |= describe_channels(["background", *labels])
        if "post_processed_outputs" in formats:  # a run may be started from the configs of an earlier release
            formats["post_processed_outputs"]["pred"] |= describe_mask(written)
        write_json(configs / "metadata.json", metadata | {"task": f"Segmentation of {', '.join(written)} in MRI"})

    def _refuse_differences(self, record: dict[str, Any]) -> None:
        if record["format"] != FORMAT:
            raise UsageError(f"{self.path} has format {record['format']}; upgrade SUSAN to go on with it")
        before = dict(flatten_config(record["settings"]))
        now = _inline_new_settings(self.settings, record["settings"])
        differences = [
            f"{key} was {before.get(key)!r} and is now {now.get(key)!r}"
            for key in before | now
            if before.get(key) != now.get(key) and key.rpartition("#")[2] not in LOCAL_IDS
        ]
        for side, members in (("source", self.cohort.source), ("target", self.cohort.target)):
            old = Counter(record["scans"][side])
            gone = (old - Counter(self.digests[side])).total()
            new = Counter(self.digests[side]) - old
            differences += [
                f"{side} {member.image.name} is new or changed" for member in members if member.digest in new
            ]
            if gone:
                differences.append(f"{gone} of the {side} scans are gone or changed")
        if (record.get("start") or "")[:FIRST_STAGE] != (self.start or "")[:FIRST_STAGE]:
            differences.append("it started from another model")
        if not differences and record["subjects"] != self.subjects:
            differences.append("the scans are grouped into other subjects")
        if differences:
            start = f"{self.path} holds a run with other settings or data. Repeat its command, or choose a new folder:"
            raise UsageError("\n  ".join([start, *differences[:20]]))


def _inline_new_settings(settings: dict[str, Any], recorded: dict[str, Any]) -> dict[str, Any]:
    """Flatten `settings` as the release that began a run had them, before some of their values got names."""
    new = (NAMED_LATER | ADDED_LATER) - dict(flatten_config(recorded)).keys()
    values = {f"@{name}": settings[name] for name in new & settings.keys()}
    flat = {key: value for key, value in flatten_config(settings) if key not in new}
    return {key: values.get(str(value), value) for key, value in flat.items()}


def _subject_groups(members: list[Member]) -> list[int]:
    """Say which scans belong together, in the order of their digests and without any name."""
    numbers: dict[str, int] = {}
    return [numbers.setdefault(one.subject, len(numbers)) for one in sorted(members, key=lambda one: one.digest)]


def flatten_config(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value in a config with its whole id, such as "trainer#max_steps". Plain lists stay whole."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from flatten_config(item, f"{key}#{name}" if key else name)
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        yield from flatten_config(dict(enumerate(value)), key)
    else:
        yield key, value
