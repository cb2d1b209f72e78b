"""The pairs of scans that synthesis learns from, all checked and aligned before the first step."""

import hashlib
import json
import logging
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage
from tqdm import tqdm

from susan.cases.inputs import chosen_scans
from susan.cases.pairing import pair
from susan.errors import ScanError, UsageError
from susan.io.atomic import read_json, write_array, write_json
from susan.io.case import Case
from susan.io.extras import require_extra
from susan.io.geometry import Grid
from susan.io.read import read_scan
from susan.io.volume import Volume
from susan.registration.intensity import standardise_tissue, tissue_range
from susan.registration.resample import resample
from susan.registration.rigid import align
from susan.synthesis.focus import CartilageFocus
from susan.synthesis.likeness import describe_scans, measure_signature
from susan.training.cohort import Member

MAX_SPACING_RATIO = 1.3  # of a target scan's voxels against the median
SWAPPED = 1.5  # times the slice spacing
logger = logging.getLogger(__name__)


@dataclass(eq=False)
class AlignedPair:
    """Two scans of one knee on one grid.

    `voxels` holds both, standardised. The second is NaN where either has no data. `focus` marks the voxels that matter
    most, where there are such.
    """

    voxels: np.ndarray
    grid: Grid
    subject: str
    agreement: float
    focus: np.ndarray | None = None


class Pairs:
    """The scans to synthesise from (`source`) and to (`target`), paired by name. `learned` is what inference needs.

    Args:
        source_dir: The thick-slice scans.
        target_dir: The high-resolution scans of the same knees.
        series: Chooses among the series of `source_dir`.
        to_series: Chooses among those of `target_dir`.
        echo: Which volume to take where a scan holds several, from 1.
        focus: Finds the region that matters most in a source scan.
        orientation: The true axes of the files in both folders, where their headers are wrong or empty.

    Raises:
        UsageError: The scans cannot be trained on. The message lists every fault.
    """

    def __init__(
        self,
        source_dir: Path | str | None,
        target_dir: Path | str | None,
        series: object = None,
        to_series: object = None,
        echo: int | None = None,
        focus: CartilageFocus | None = None,
        orientation: str | None = None,
    ) -> None:
        self.focus = focus
        self.source: list[Member] = []
        self.target: list[Member] = []
        self.aligned: list[AlignedPair] = []
        self.left_out: list[str] = []
        self.learned: dict[str, Any] = {}
        if source_dir is None or target_dir is None:  # MONAI's property check builds every item, with no folder set
            return
        require_extra("registration", "aligning pairs")
        sides = [
            chosen_scans(source_dir, series, echo, orientation=orientation),
            chosen_scans(target_dir, to_series, echo, orientation=orientation),
        ]
        cases, faults = _pair_cases(*([case for case in side if not case.skipped] for side in sides))
        seen = []
        intensities = []
        for both in tqdm(cases, "Checking", unit="pair", leave=False, disable=None):
            scans = []
            for side, case in zip(("FROM", "TO"), both, strict=True):
                try:
                    scans.append(read_scan(case))
                except ScanError as error:
                    faults.append(f"{side} {case.name}: {error}")
            if len(scans) == 2 and self._add(both, scans):
                slice_mm = round(float(self.source[-1].grid.spacing[0]), 2)
                seen.append((scans[0].grid.plane, slice_mm, measure_signature(scans[0])))
                intensities.append(tissue_range(scans[1].array))
            elif len(scans) == 2:
                faults.append(f"{both[0].name}: FROM and TO are the same scan")
        faults += self._find_misfits()
        if faults:
            raise UsageError("\n  ".join(["the data cannot be trained on:", *faults]))
        self._looks = dict(zip((one.digest for one in self.source), zip(seen, intensities, strict=True), strict=True))
        self._learn_from(list(self._looks))

    def align(self, folder: Path) -> None:
        """Align every pair, and fill `aligned`. The voxels stay in `folder`, so that a cohort takes no memory.

        A pair whose scans do not show the same knee is named in `left_out`, with the cause.

        Raises:
            UsageError: So are half of the pairs or more, as when the names of one folder are shifted.
        """
        kept = []
        contrasts = []
        members = sorted(zip(self.source, self.target, strict=True), key=lambda both: both[0].digest)
        for source, target in tqdm(members, "Aligning", unit="pair", leave=False, disable=None):
            voxels, focus, record = (folder / f"{source.digest}{suffix}" for suffix in (".npy", ".focus", ".json"))
            if not _is_whole(record, voxels, focus):
                write_json(record, _align_pair(source, target, voxels, self.focus))
            found = read_json(record)
            if found["fault"]:
                self.left_out.append(f"{source.image.name}: {found['fault']}")
                continue
            kept.append(source.digest)
            contrasts.append(found.get("contrast"))
            array = np.load(voxels, mmap_mode="r")
            grid = Grid(array.shape[1:], np.array(found["affine"]))
            region = np.load(focus, mmap_mode="r") if focus.exists() else None
            self.aligned.append(AlignedPair(array, grid, source.subject, found["agreement"], region))
        if len(self.left_out) >= len(self.aligned):
            start = "too many pairs cannot be trained on; take them out, or mend them:"
            raise UsageError("\n  ".join([start, *self.left_out]))
        self._learn_from(kept)
        if 2 * sum(map(bool, contrasts)) >= len(contrasts):  # these are knees
            self.learned["seen"]["contrasts"] = list(filter(None, contrasts))
        for fault in self.left_out:
            logger.warning("Left out %s", fault)
        logger.info("Checked and aligned %d pair%s.", len(self.aligned), "s" * (len(self.aligned) > 1))

    def _learn_from(self, digests: list[str]) -> None:
        """Fill `learned` from those pairs. It is changed in place, as the run folder has it already."""
        seen, intensities = zip(*(looks for digest, looks in self._looks.items() if digest in digests), strict=True)
        self.learned["spacing"] = np.median([one.grid.spacing for one in self.target], 0).round(6).tolist()
        self.learned["intensity"] = np.mean(intensities, 0).tolist()
        self.learned["seen"] = describe_scans(seen)

    def _add(self, cases: tuple[Case, Case], scans: list[Volume]) -> bool:
        """Add a pair to `source` and `target`, and return whether its two scans differ."""
        plane = scans[0].grid.plane
        digests = [hashlib.sha256(scan.in_slice_order(plane).tobytes()).hexdigest() for scan in scans]
        grids = [scan.grid.sliced(plane) for scan in scans]
        geometry = [(grid.affine.round(2) + 0.0).tolist() for grid in grids]
        self.source.append(
            Member(cases[0], None, grids[0], hashlib.sha256(repr([digests, geometry]).encode()).hexdigest())
        )
        self.target.append(Member(cases[1], None, grids[1], digests[1]))
        return digests[0] != digests[1]

    def _find_misfits(self) -> list[str]:
        counts = Counter(one.digest for one in self.target)
        faults = []
        if len(planes := sorted({one.grid.plane for one in self.source})) > 1:
            faults.append(f"FROM holds {' and '.join(planes)} scans; choose one plane with --series")
        if any(
            to.grid.spacing[0] > SWAPPED * one.grid.spacing[0] for one, to in zip(self.source, self.target, strict=True)
        ):
            faults.append("TO has thicker slices than FROM; give the thick-slice scans first")
        if twice := [one.image.name for one in self.target if counts[one.digest] > 1]:
            faults.append(f"TO holds the same scan more than once: {', '.join(twice)}")
        usual = np.median([one.grid.spacing for one in self.target], 0) if self.target else 1
        return faults + [
            f"TO {one.image.name} has {one.grid}, unlike the other scans there"
            for one in self.target
            if np.abs(np.log(one.grid.spacing / usual)).max() > np.log(MAX_SPACING_RATIO)
        ]


def _pair_cases(sources: list[Case], targets: list[Case]) -> tuple[list[tuple[Case, Case]], list[str]]:
    if not sources or not targets:
        return [], [f"no scan to train on in {'TO' if sources else 'FROM'}"]
    if len(sources) == len(targets) == 1:
        return [(sources[0], targets[0])], []

    def of_exam(case: Case) -> Case:
        """Two series of one DICOM folder differ by their numbers."""
        return replace(case, name=re.sub(f"_{case.number}$", "", case.name)) if case.frames else case

    named = pair(sources, targets)
    rest = pair(map(of_exam, named.only_left), map(of_exam, named.only_right))
    faults = [f"FROM {case.name} has no scan of that name in TO" for case in rest.only_left]
    faults += [f"TO {case.name} has no scan of that name in FROM" for case in rest.only_right]
    faults += [f"{fault}; choose with --series and --to_series" for fault in rest.ambiguous]
    return named.pairs + rest.pairs, faults + named.ambiguous


def _is_whole(record: Path, voxels: Path, focus: Path) -> bool:
    """Return whether a pair was aligned before, and its files are undamaged."""
    try:
        if not json.loads(record.read_bytes())["fault"]:
            np.load(voxels, mmap_mode="r")
        if focus.exists():
            np.load(focus, mmap_mode="r")
    except (FileNotFoundError, EOFError, ValueError):
        return False
    return True


def _align_pair(source: Member, target: Member, path: Path, focus: CartilageFocus | None) -> dict[str, Any]:
    """Write the voxels of an aligned pair to `path`, and return its record."""
    moving = read_scan(source.image)
    fixed = read_scan(target.image)
    found = align(moving, fixed)
    if found.fault:
        return {"fault": found.fault}
    moved = resample(Volume(standardise_tissue(moving.array), moving.grid), target.grid, found.to_moving)
    covered = np.isfinite(moved)
    (box,) = ndimage.find_objects(covered.view(np.uint8))
    moved = moved[box]
    covered = covered[box]
    truth = standardise_tissue(fixed.on(target.grid))[box]
    # Beyond its last slice a scan is continued, as when it is applied.
    depths = np.arange(len(moved))[:, None, None].clip(covered.argmax(0), len(moved) - 1 - covered[::-1].argmax(0))
    moved = np.nan_to_num(np.take_along_axis(moved, depths, 0), nan=np.nanmin(moved))
    write_array(path, np.stack([moved, np.where(covered, truth, np.nan)]).astype(np.float16))
    knee = focus(source.image) if focus else None
    if knee:
        write_array(path.with_suffix(".focus"), resample(knee.region, target.grid, found.to_moving, True)[box] > 0.3)
    affine = target.grid.box(np.array([span.start for span in box]), np.array(covered.shape)).affine
    return {"fault": "", "agreement": found.agreement, "affine": affine.tolist(), "contrast": knee and knee.contrast}
