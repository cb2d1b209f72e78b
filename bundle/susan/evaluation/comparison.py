"""Score several methods' masks against one set of references."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from susan.analysis.metrics import describe_emptiness
from susan.batch.runner import trained_on
from susan.cases.pairing import is_label, pair
from susan.cases.provenance import with_provenance
from susan.cases.selection import find_cases, given_labels, is_case_list, is_file, label_maps
from susan.errors import ScanError, UsageError
from susan.evaluation.agreement import pair_measures
from susan.evaluation.by_subject import TableRow
from susan.evaluation.comparison_report import FILES, Worst, write_comparison
from susan.evaluation.label_scores import score_labels
from susan.evaluation.scoring import case_name, identity, on_one_grid, with_label_names
from susan.io.atomic import locked
from susan.io.case import Case
from susan.io.labels import MAX_LABEL, label_names, parse_label_map, read_labels, usual_names
from susan.io.outcome import Outcome
from susan.io.owned import refuse_foreign
from susan.io.read import read_scan
from susan.io.volume import Volume
from susan.knee.morphometry.measures import Morphometry
from susan.knee.morphometry.measuring import shipped_shapes
from susan.reports.pictures import overlay
from susan.workers import in_order

WORST = 2  # cases of each method that are drawn
LISTED = 5  # cases in a warning


@dataclass
class Method:
    """`masks` is by the name of the reference. `overlaps` counts voxels by their label in reference and mask."""

    name: str
    folder: Path
    label_map: dict[int, int] = field(default_factory=dict)
    masks: dict[str, Case] = field(default_factory=dict)
    overlaps: np.ndarray = field(default_factory=lambda: np.zeros((MAX_LABEL + 1, MAX_LABEL + 1), int))


@dataclass
class LaidMask:
    """A mask's `array` on the grid of its reference, `truth`. `stored` is the mask as it was read, if it could be."""

    array: np.ndarray
    truth: Volume
    stored: Volume | None = None
    missing: str = ""

    def count_overlaps(self) -> np.ndarray:
        """Count the mask's voxels by their label in reference and mask."""
        side = MAX_LABEL + 1
        inside = self.array > 0
        pairs = self.truth.array[inside].astype(int) * side + self.array[inside]
        return np.bincount(pairs, minlength=side**2).reshape(side, side)


class ScoredMask(NamedTuple):
    rows: list[TableRow]
    measured: list[TableRow]
    overlaps: np.ndarray


def parse_methods(arguments: Sequence[str], renumber: str | None = None) -> list[Method]:
    """Return the methods in NAME=FOLDER arguments, each with its part of `renumber`, or raise a `UsageError`."""
    methods: dict[str, Method] = {}
    for argument in map(str, arguments):
        name, _, folder = argument.partition("=")
        if not (name.strip() and folder) or name in methods:
            raise UsageError(f"give each method as NAME=FOLDER, with a name of its own; got {argument!r}")
        methods[name] = Method(name, Path(folder).expanduser())  # a shell leaves ~ alone after =
    if not methods:
        raise UsageError("give at least one method, as NAME=FOLDER")
    for part in renumber.split(";") if renumber else []:
        name, _, text = part.strip().partition("=")
        if name not in methods or not text or methods[name].label_map:
            raise UsageError(f"--renumber takes each method's NAME once, as in mine=2:3,3:2; got {part!r}")
        methods[name].label_map = parse_label_map(text, "--renumber")
    return list(methods.values())


class Comparison:
    """A mask that is missing or cannot be used is scored as an empty one, so that failing never helps a method."""

    def __init__(
        self,
        reference: Path,
        methods: Sequence[Method],
        images: Path,
        labels: str | Sequence[str] | None,
        label_map: dict[int, int],
        orientation: str = "",
    ) -> None:
        self.orientation = orientation
        self.methods = methods
        self.label_map = label_map
        self.warnings: list[str] = []
        self.measured: list[TableRow] = []
        found = self._find_cases(reference, *(method.folder for method in methods if method.folder != reference))
        names = label_names(labels) if labels else []
        self.references = with_label_names(given_labels(label_maps(found)), names)
        scans = found if images == reference else self._find_cases(images)
        labelled = {case.path for case in self.references}
        scans = [case for case in scans if not is_label(case.name) and case.path not in labelled]
        self.scans = {truth.name: scan for scan, truth in pair(scans, self.references).pairs}
        if images != reference and not self.scans:
            raise UsageError(f"no scan in {images} has the name of a reference")
        every = self.references
        unused = {name for name, scan in self.scans.items() if scan.skipped}
        if images != reference and is_case_list(images):
            unused |= {case.name for case in every} - self.scans.keys()
        self.references = [case for case in every if case.name not in unused]
        if unused:
            self.warnings.append(f"left out for every method, as their scans are not used: {_listed(sorted(unused))}")
        self.labels = self._check_references(reference, len(names) or MAX_LABEL)
        self.names = names or usual_names(self.labels)
        for method in methods:
            self._find_masks(method, reference, every, names)

    def write(self, folder: Path) -> Outcome:
        if (given := str(folder).partition("=")[2]) and Path(given).exists() and not folder.exists():
            raise UsageError(f"OUTPUT is missing: it comes before the methods, and {folder} looks like one")
        refuse_foreign(folder, FILES)
        rows = self._rows()
        for method in self.methods:
            self._warn(method, [row for row in rows if row["method"] == method.name])
        worst = [one for method in self.methods for one in self._worst(method, rows)]
        with locked(folder):
            summary, report = write_comparison(folder, rows, self.measured, self.names, worst, self.warnings)
        warnings = [f"WARNING: {warning}" for warning in self.warnings]
        return Outcome(summary, report, int(any(row["missing"] for row in rows)), rows, warnings)

    def _find_cases(self, folder: Path, *exclude: Path) -> list[Case]:
        cases = find_cases(folder, *exclude)
        return [
            replace(case, orientation=case.orientation or self.orientation) if is_file(case) else case for case in cases
        ]

    def _check_references(self, folder: Path, highest: int) -> list[int]:
        labels = set()
        counts = Counter(map(case_name, self.references))
        faults = [f"{count} files pair by the name {name}" for name, count in counts.items() if count > 1]
        for case in tqdm(self.references, "Checking", unit="scan", leave=False, disable=None):
            try:
                labels |= set(np.unique(read_labels(case, highest, self.label_map).array).tolist())
            except ScanError as error:
                faults.append(f"{case.name}: {error}")
        if faults or not labels - {0}:
            raise UsageError("\n  ".join(["the references cannot be used:", *(faults or [f"no labels in {folder}"])]))
        return sorted(labels - {0})

    def _find_masks(self, method: Method, reference: Path, references: list[Case], names: list[str]) -> None:
        others = [one.folder for one in self.methods if one is not method]
        masks = with_label_names(label_maps(self._find_cases(method.folder, reference, *others)), names)
        pairing = pair(masks, references)
        if pairing.ambiguous or not pairing.pairs:
            example = f", such as {case_name(self.references[0])}"
            cause = "; ".join(pairing.ambiguous) or f"no mask in {method.folder} has the name of a reference{example}"
            raise UsageError(f"{method.name}: {cause}")
        method.masks = {
            truth.name: with_label_names([with_provenance(mask)], names)[0] for mask, truth in pairing.pairs
        }
        if pairing.only_left:
            unpaired = _listed([case_name(case) for case in pairing.only_left])
            self.warnings.append(f"{method.name}: no reference, and so no score, for {unpaired}")

    def _mask(self, method: Method, case: Case, truth: Volume) -> LaidMask:
        """Return a method's mask of a reference. One that is missing or cannot be used is empty, and says why."""
        laid = LaidMask(np.zeros_like(truth.array), truth)
        if case.name not in method.masks:
            return replace(laid, missing="no mask")
        try:
            laid.stored = read_labels(method.masks[case.name], label_map=method.label_map)
            laid.array, laid.truth = on_one_grid(laid.stored, truth)
        except ScanError as error:
            laid.missing = str(error).replace("--label_map", "--renumber")
        return laid

    def _rows(self) -> list[TableRow]:
        rows = []
        records = [trained_on(method.folder) for method in self.methods]
        results = in_order(partial(self._score, records), self.references)
        for scored in tqdm(results, "Scoring", len(self.references), unit="scan", leave=False, disable=None):
            for method, own in zip(self.methods, scored, strict=True):
                rows += own.rows
                self.measured += own.measured
                method.overlaps += own.overlaps
        return rows

    def _score(self, records: list[dict[Path, str]], case: Case) -> list[ScoredMask]:
        """Score each method's mask of one reference. `records` says which scans each method's model has seen."""
        scored = []
        stored = read_labels(case, label_map=self.label_map)
        scan = self.scans.get(case.name, case)
        expected = self._measure(stored, scan.side)
        for method, record in zip(self.methods, records, strict=True):
            mask = self._mask(method, case, stored)
            named_as = {"method": method.name} | self._identity(case)
            # Thickness and volume need no common grid, so a mask of the same knee on another is measured too.
            found = self._measure(mask.stored, scan.side) if mask.stored else []
            measured = [named_as | one for one in pair_measures(expected, found)]
            seen = "" if mask.missing else record.get(method.masks[case.name].path.resolve(), "")
            row = named_as | {"missing": mask.missing, "trained_on": seen}
            rows = [
                row | scores | {"label": label, "notes": mask.missing or describe_emptiness(scores)}
                for label, scores in score_labels(mask.array, mask.truth, self.labels).items()
            ]
            scored.append(ScoredMask(rows, measured, mask.count_overlaps()))
        return scored

    def _measure(self, labels: Volume, side: str) -> list[TableRow]:
        return Morphometry(labels, self.names, shipped_shapes(), side).measure().rows

    def _identity(self, reference: Case) -> dict[str, str]:
        """Return a case's name, subject, exam and series. What the scans say wins over what a batch recorded."""
        masks = (method.masks.get(reference.name) for method in self.methods)
        known = next((mask for mask in masks if mask and mask.batch), reference)
        scan = self.scans.get(reference.name, reference)
        stated = {"subject": scan.subject or reference.subject, "exam": scan.exam or reference.exam}
        return {"case": case_name(known), **identity(known), **{name: text for name, text in stated.items() if text}}

    def _warn(self, method: Method, rows: list[TableRow]) -> None:
        cases = {row["case"]: row for row in rows}.values()
        found = []
        for column, wording in (
            ("missing", "{}, so scored as empty: {}"),
            ("trained_on", "its model has seen, {}: {}"),
        ):
            for value in dict.fromkeys(row[column] for row in cases if row[column]):
                found.append(wording.format(value, _listed([row["case"] for row in cases if row[column] == value])))
        for label in self.labels if any(not row["missing"] for row in cases) else ():
            if (commonest := method.overlaps[label].argmax()) not in (0, label):
                found.append(f"label {label} is mostly {commonest} in its masks; if numbers differ, use --renumber")
            elif not method.overlaps[:, label].any():
                found.append(f"no mask has label {label}; to leave it out for all, use --label_map {label}:0")
        self.warnings += [f"{method.name}: {text}" for text in found]

    def _worst(self, method: Method, rows: list[TableRow]) -> list[Worst]:
        dice: dict[str, list[float]] = {}
        for row in rows:
            if row["method"] == method.name and not (row["missing"] or np.isnan(row["dice"])):
                dice.setdefault(row["case"], []).append(row["dice"])
        cases = {self._identity(case)["case"]: case for case in self.references}
        found = []
        for mean, name in sorted((float(np.mean(values)), name) for name, values in dice.items())[:WORST]:
            laid = self._mask(method, cases[name], read_labels(cases[name], label_map=self.label_map))
            truth = laid.truth
            scan = self._scan(cases[name], truth)
            mask = Volume(laid.array, truth.grid)
            found.append(Worst(method.name, name, mean, overlay(scan, mask, truth), overlay(scan, truth)))
        return found

    def _scan(self, case: Case, truth: Volume) -> Volume:
        """Without one on its grid, the reference itself is drawn in grey."""
        try:
            return Volume(read_scan(self.scans[case.name]).on(truth.grid), truth.grid)
        except (KeyError, ScanError):
            return truth


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - LISTED} more" if len(names) > LISTED else ""
    return ", ".join(names[:LISTED]) + more
