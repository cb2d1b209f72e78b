"""The scans of a training run, all checked before the first step."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from susan.analysis.anatomy import Structure, measure_structure, thickness_mm
from susan.cases.inputs import chosen_scans, labelled_pairs, labelled_targets
from susan.cases.selection import is_file
from susan.errors import ScanError, SkippedScan, UsageError
from susan.io.case import Case
from susan.io.geometry import Grid, parse_orientation
from susan.io.labels import DEFAULT_LABELS, lay_labels, read_labels
from susan.io.read import open_case, read_scan, scan_hash
from susan.io.volume import Volume

SIMULATED = "No folders were given, so this run is on simulated knees. Its model is of no use on real scans."
logger = logging.getLogger(__name__)


@dataclass
class Member:
    """One scan. `grid` is in slice order; `digest` covers its voxels, geometry and labels."""

    image: Case
    label: Case | None
    grid: Grid
    digest: str
    structures: list[Structure] = field(default_factory=list)
    thinnest_mm: float = np.inf
    image_digest: str = ""  # without the labels

    @property
    def subject(self) -> str:
        return self.image.subject or self.image.name


class Cohort:
    """Labelled `source` scans and unlabelled `target` scans.

    `series` chooses among the target scans, or among the source scans where there is no target. With `drawn_source`
    there are no source scans, since the dataset simulates them as it goes. The scans of `labelled_dir` are target
    scans too, and the only ones with a label.

    `orientation` states the true axes of the source's files. It applies to a target file too where there is no
    source, or where the file's header is empty or has the same axes and thick axis as one of the source's.
    """

    PURPOSE = "trained on"

    def __init__(
        self,
        source_dir: Path | str | None,
        target_dir: Path | str | None,
        labels: Sequence[str],
        needs_target: bool,
        label_map: dict[int, int] | None = None,
        series: object = None,
        echo: int | None = None,
        drawn_source: bool = False,
        labelled_dir: Path | str | None = None,
        needs_labelled: bool = False,
        orientation: str | None = None,
    ) -> None:
        self.orientation = parse_orientation(orientation)
        self.labels = labels
        self.label_map = label_map
        self.drawn_source = drawn_source
        self.simulated = source_dir is None and target_dir is None and not drawn_source
        if self.simulated:
            source_dir, target_dir = self.simulate_folders()
            logger.warning(SIMULATED)
        if (source_dir is None) != drawn_source:
            raise UsageError(
                "this recipe simulates its source, and takes none" if drawn_source else "--source_dir is missing"
            )
        if labelled_dir is None and needs_labelled:
            raise UsageError("--labelled_dir is missing")
        if target_dir is None and labelled_dir is None and needs_target:
            raise UsageError("--target_dir is missing")
        pairs, self._faults = (
            labelled_pairs(Path(source_dir), None if target_dir else series, echo, orientation)
            if source_dir
            else ([], [])
        )
        self._source_headers = {_stated_axes(image) for image, _ in pairs if self.orientation and is_file(image)}
        self._has_source = bool(pairs)
        scans = [] if target_dir is None else chosen_scans(target_dir, series, echo)
        unlabelled = self._orient_targets([(case, None) for case in scans if not case.skipped])
        self.source = self._check("source", pairs)
        faults_before = len(self._faults)
        self.target = self._check("target", unlabelled)
        if target_dir is not None and not self.target and len(self._faults) == faults_before:
            self._faults.append(f"no scan to train on in {target_dir}")
        for index, name in enumerate(labels):
            if self.source and not any(member.structures[index].pieces for member in self.source):
                self._faults.append(f"label {index + 1} ({name}) is in no label map; name your labels with --labels")
        self.labelled = self._check_labelled(Path(labelled_dir), scans, echo) if labelled_dir else []
        if self._faults:
            raise UsageError("\n  ".join([f"the data cannot be {self.PURPOSE}:", *self._faults]))
        self.planes = sorted({member.grid.plane for member in self.source and self.source + self.labelled})
        drawn = {member.image_digest for member in self.labelled}
        self.target = [member for member in self.target if member.digest not in drawn] + self.labelled
        alike = [member for member in self.target if member.grid.plane in self.planes or drawn_source]
        if len(alike) < len(self.target):
            others = (
                f"{len(self.target) - len(alike)} target scans are not {' or '.join(self.planes)}, as the source is"
            )
            logger.warning("%s%s. Their masks will be marked `check`.", others, ", and are left out" if alike else "")
            self.target = alike or self.target
        logger.info("Checked %s scans.", self)

    def __str__(self) -> str:
        return (
            f"{len(self.source) + len(self.labelled)} labelled and {len(self.target) - len(self.labelled)} unlabelled"
        )

    def simulate_folders(self) -> tuple[Path, Path]:
        """Return a source and a target folder for a run that was given none. That takes a simulator."""
        raise UsageError("--source_dir is missing")

    def _orient_targets(self, pairs: Sequence[tuple[Case, Case | None]]) -> Sequence[tuple[Case, Case | None]]:
        if not self.orientation or not pairs:
            return pairs
        oriented = []
        for image, label in pairs:
            if is_file(image) and not image.orientation:
                if not self._has_source or _stated_axes(image) in {None, *self._source_headers}:
                    image = replace(image, orientation=self.orientation)
                    logger.info("The axes of the target %s are taken as %s.", image.name, self.orientation)
                else:
                    logger.info("The target %s keeps the axes in its header, which is unlike the source's.", image.name)
            oriented.append((image, label and replace(label, orientation=image.orientation)))
        return oriented

    def _check_labelled(self, folder: Path, targets: list[Case], echo: int | None) -> list[Member]:
        pairs, faults = labelled_targets(folder, targets, echo)
        self._faults += faults
        members = self._check("labelled", self._orient_targets(pairs))
        # A structure that nobody drew would be learned as background. A knee model fills in those that it never writes.
        for index, name in enumerate(self.labels if self.source else self.labels[:DEFAULT_LABELS]):
            if members and not any(member.structures[index].pieces for member in members):
                self._faults.append(f"label {index + 1} ({name}) is in no label map of {folder}")
        return members

    def _check(self, side: str, pairs: Sequence[tuple[Case, Case | None]]) -> list[Member]:
        members = []
        for image, label in tqdm(pairs, f"Checking {side}", unit="scan", leave=False, disable=None):
            scan = labels = None
            try:
                scan = read_scan(image)
            except ScanError as error:
                if isinstance(error, SkippedScan) and not label:
                    logger.warning("Skipped %s: %s.", image.name, error)
                    continue
                self._faults.append(f"{side} {image.name}: {error}")
            if label:
                label = replace(label, label_names=tuple(self.labels))
                try:
                    labels = self.read_labels(label, scan)
                except ScanError as error:
                    self._faults.append(f"{side} {label.name}: {error}")
            if scan and (labels or not label):
                members.append(self._member(image, label, scan, labels))
        return members

    def read_stored_labels(self, label: Case) -> Volume:
        return read_labels(label, len(self.labels), self.label_map)

    def read_labels(self, label: Case, scan: Volume | None) -> Volume:
        labels = self.read_stored_labels(label)
        if not labels.array.any():
            raise ScanError("the label map is empty")
        try:
            return scan.with_array(lay_labels(labels, scan)) if scan else labels
        except ScanError as error:
            raise ScanError(f"label map and image are {error}") from None

    def _member(self, image: Case, label: Case | None, scan: Volume, labels: Volume | None) -> Member:
        grid = scan.grid.sliced()
        digest = scan_hash(scan)
        image_digest = digest.hexdigest()
        if labels is None:
            return Member(image, label, grid, image_digest)
        mask = labels.in_slice_order()
        digest.update(mask.tobytes())
        structures = [measure_structure(mask, grid.spacing, value) for value in range(1, len(self.labels) + 1)]
        present = [value for value, structure in enumerate(structures, 1) if structure.pieces]
        thinnest = min(thickness_mm(mask == value, grid.spacing[1:]) for value in present)
        return Member(image, label, grid, digest.hexdigest(), structures, thinnest, image_digest)


def _stated_axes(case: Case) -> tuple[str, int] | None:
    """Return the axes and the thick axis that a file's header states, or None where it states none."""
    with suppress(ScanError):  # the cohort's check names the fault
        stored = open_case(replace(case, orientation=""))[0]
        if stored.is_posed:
            return stored.grid.axes, stored.grid.slice_axis
    return None
