"""Run a study stage by stage. Each finished stage leaves its figures in stages/<name>.json, and is not run again."""

import logging
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import susan
from susan.baselines.atlases import Atlases, stored_labels
from susan.baselines.deformable import working_copy
from susan.baselines.register_atlases import METHODS
from susan.baselines.store import Registrations
from susan.cases.inputs import labelled_scans
from susan.errors import SusanError, UsageError
from susan.io.atomic import locked, read_json, write_json
from susan.io.extras import require_extra
from susan.io.labels import label_names, parse_label_map, usual_names
from susan.io.outcome import Outcome
from susan.io.read import read_scan
from susan.runtime.installation import BUNDLE_ROOT
from susan.runtime.model import load_tensors
from susan.runtime.workflows import Workflow
from susan.study.arms import ARMS, SWEEP
from susan.study.baselines import write_baselines
from susan.study.fcn_score import FcnScorer
from susan.study.split import LEFT_OUT, PARTS, SOURCE, TEST, count_subjects, split, write_parts
from susan.study.tables import write_study
from susan.training.cohort import Cohort
from susan.training.run_folder import CHECKPOINT

FORMAT = 1
TRAINING_SHARE = 0.7  # of a time budget
REGISTRATION_SHARE = 0.2  # the rest is for segmenting and scoring
LEAST_ATLASES = 5
CURVE_SCANS = 3  # whose FCN-score is followed over training
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    """What a resumed study must repeat. See scripts/reproduce.py for each."""

    size: str = "auto"
    minutes: float | None = None
    max_steps: int | None = None
    atlases: int | None = None
    seed: int = 0
    labels: str | None = None
    label_map: str | None = None
    never_test: Sequence[str] = ()
    other_people: bool = False
    orientation: str | None = None


class Study:
    """Trains, applies and compares all methods of the paper.

    Args:
        output: The study's folder. A study that was begun there is resumed.
        settings: What shapes the result.
        device: Where the networks run, or None for the default.
        jobs: How many registrations run at a time, or None for up to four.

    Raises:
        UsageError: A number is out of its range.
    """

    def __init__(self, output: Path, settings: Settings, device: str | None = None, jobs: int | None = None) -> None:
        numbers = {
            "minutes": settings.minutes,
            "max_steps": settings.max_steps,
            "atlases": settings.atlases,
            "jobs": jobs,
        }
        for name, value in numbers.items():
            if value is not None and not 0 < value < np.inf:
                raise UsageError(f"--{name} is above zero; got {value}")
        if settings.seed < 0:
            raise UsageError(f"--seed is a whole number from 0; got {settings.seed}")
        self.output = output
        self.settings = settings
        self.device = device
        self.jobs = jobs
        self.data = output / "data"
        self.runs = output / "runs"
        self.masks = output / "masks"
        has_gpu = torch.cuda.is_available() and device != "cpu"
        self.size = ("full" if has_gpu else "small") if settings.size == "auto" else settings.size
        self.results: dict[str, dict[str, Any]] = {}
        self.labels: list[str] = []

    def run(self, source: Path, target: Path) -> Outcome:
        """Run the stages that are not finished, and write the tables.

        Args:
            source: Labelled scans of the source contrast.
            target: Labelled scans of the target contrast.

        Returns:
            The outcome, whose rows are the paper's table 3.

        Raises:
            UsageError: The data cannot be used, or the folder holds something other than this study.
            SusanError: A training stopped, or a method gave no mask at all.
        """
        require_extra("registration", "the study")
        settings = self.settings
        label_map = parse_label_map(self.settings.label_map)
        self.labels = label_names(settings.labels or usual_names(stored_labels(source, label_map)))
        sources = self._check_cohort("SOURCE", source, label_map, settings.orientation).source
        targets = self._check_cohort("TARGET", target, label_map).source
        if {one.image_digest for one in sources} & {one.image_digest for one in targets}:
            raise UsageError("SOURCE and TARGET share a scan; they must be of two contrasts")
        placed = split(sources, targets, settings.seed, settings.never_test, settings.other_people)
        record = asdict(settings) | {"format": FORMAT, "size": self.size, "never_test": sorted(settings.never_test)}
        record["data"] = [[one.part, one.name, one.member.digest] for one in placed]
        self._refuse_differences(record)
        with locked(self.output):
            write_json(self.output / "study.json", record)
            write_parts(self.data, placed, label_map)
            for name in ARMS:
                self._run_stage(f"train-{name}", partial(self._train, name))
                if name != "fcn":
                    self._run_stage(name, partial(self._segment, name))
            self._run_stage("atlases", self._choose_atlases)
            self._run_stage("registrations", self._register_all)
            for method in METHODS:
                self._run_stage(method, partial(self._fuse, method))
            self._run_stage("fcn-real", lambda: self._scorer.real(labelled_scans(self.data / TEST)))
            for name in SWEEP:
                self._run_stage(f"fcn-{name}", partial(self._score_translations, name))
            facts = {"Size": self.size} | {f"Subjects, {part}": count_subjects(placed, part) for part in PARTS}
            return write_study(self.output, self.labels, self.results, facts)

    def _check_cohort(
        self, name: str, folder: Path, label_map: dict[int, int], orientation: str | None = None
    ) -> Cohort:
        if self.output.resolve().is_relative_to(folder.resolve()):
            raise UsageError(f"OUTPUT must lie outside {name}")
        try:
            return Cohort(folder, None, self.labels, needs_target=False, label_map=label_map, orientation=orientation)
        except UsageError as error:
            raise UsageError(f"{name}: {error}".replace("\n  source ", "\n  ")) from None

    def _refuse_differences(self, record: dict[str, Any]) -> None:
        if (self.output / "study.json").exists():
            before = read_json(self.output / "study.json")
            if changed := [key for key in record if before.get(key) != record[key]]:
                raise UsageError(f"{self.output} holds a study with another {', '.join(changed)}; choose a new folder")
        elif any(not path.name.startswith(".") for path in self.output.glob("*")):
            raise UsageError(f"{self.output} is not empty and holds no study; choose a new folder")

    def _run_stage(self, name: str, work: Callable[[], dict[str, Any]]) -> None:
        path = self.output / "stages" / f"{name}.json"
        if not path.exists():
            logger.info("Stage %s", name)
            write_json(path, work())
        self.results[name] = read_json(path)

    def _train(self, name: str) -> dict[str, Any]:
        settings = self.settings
        arm = ARMS[name]
        run = self.runs / name
        share = TRAINING_SHARE * arm.share / sum(one.share for one in ARMS.values())
        limits = {"max_minutes": settings.minutes and settings.minutes * share, "max_steps": settings.max_steps}
        options = limits | {"labels": self.labels, "seed": settings.seed, "device": self.device}
        outcome = arm.train(self.data, run, self.size == "small", **options)
        checkpoint = load_tensors(run / CHECKPOINT)
        return {"steps": checkpoint["step"], "minutes": checkpoint["seconds"] / 60, "warnings": outcome.warnings}

    def _time_batch(self, name: str, command: Callable[[Path, Path], Outcome]) -> dict[str, Any]:
        """Time a batch over the test scans. One that was interrupted starts again, or its time would be too short."""
        shutil.rmtree(self.masks / name, ignore_errors=True)
        start = time.perf_counter()
        rows = command(self.data / TEST / "images", self.masks / name).rows
        if all(row.status == "failed" for row in rows):
            raise SusanError(f"{name} gave no mask at all: {rows[0].notes}")
        seconds = (time.perf_counter() - start) / len(rows)
        return {"seconds": seconds, "doubted": sum(row.status != "ok" for row in rows)}

    def _segment(self, name: str) -> dict[str, Any]:
        return self._time_batch(name, partial(susan.segment, model=self.runs / name, device=self.device))

    def _open_atlases(self, folder: Path) -> Atlases:
        return Atlases(folder, self.output, self.output / "registrations", self.labels, {}, self.jobs)

    def _choose_atlases(self) -> dict[str, Any]:
        """Take all source scans, or as many as the budget allows by the time that one registration takes."""
        pairs = labelled_scans(self.data / SOURCE)
        tests = labelled_scans(self.data / TEST)
        count = self.settings.atlases or len(pairs)
        if self.settings.minutes and not self.settings.atlases:
            whole = self._open_atlases(self.data / SOURCE).registrations
            (trial,) = Registrations(whole.atlases[:1], whole.folder, whole.mirror).onto(
                working_copy(read_scan(tests[0][0]))
            )
            affordable = REGISTRATION_SHARE * 60 * self.settings.minutes * whole.jobs / (trial.seconds * len(tests))
            count = max(LEAST_ATLASES, int(affordable))
        shutil.rmtree(self.data / "atlases", ignore_errors=True)
        for index in np.random.default_rng(self.settings.seed).permutation(len(pairs))[:count]:
            for case in pairs[index]:
                copy = self.data / "atlases" / case.path.parent.name / case.path.name
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(case.path, copy)
        return {"count": min(count, len(pairs))}

    def _register_all(self) -> dict[str, Any]:
        seconds = write_baselines(self._open_atlases(self.data / "atlases"), self.data / TEST, self.masks)
        return {"seconds": float(np.mean(seconds))}

    def _fuse(self, method: str) -> dict[str, Any]:
        def register(scans: Path, masks: Path) -> Outcome:
            folders = {"source_dir": self.data / "atlases", "dataset_dir": scans, "output_dir": masks}
            options = {"warp_dir": self.output / "registrations", "method": method, "labels": self.labels}
            return Workflow([BUNDLE_ROOT / "configs" / "register.json"], **folders, **options).execute()

        result = self._time_batch(method, register)
        registering = self.results["atlases"]["count"] * self.results["registrations"]["seconds"]
        return result | {"seconds": result["seconds"] + registering}

    @cached_property
    def _scorer(self) -> FcnScorer:
        return FcnScorer(self.runs / "fcn", self.device)

    def _score_translations(self, name: str) -> dict[str, Any]:
        """Score as many source scans as there are test scans. They are those left out, where there are any."""
        folder = self.data / (LEFT_OUT if (self.data / LEFT_OUT).exists() else SOURCE)
        scans = labelled_scans(folder)[: len(labelled_scans(self.data / TEST))]
        curve = list(self._scorer.over_training(self.runs / name, scans[:CURVE_SCANS]))
        return {"curve": curve, **self._scorer.synthetic(self.runs / name, scans)}
