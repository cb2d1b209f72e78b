"""Labelled scans as the model of a batch."""

import hashlib
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from susan.baselines.deformable import working_copy
from susan.baselines.store import Atlas, Registrations
from susan.cases.inputs import labelled_pairs
from susan.errors import ScanError
from susan.io.atomic import STATE_FOLDER
from susan.io.extras import require_extra
from susan.io.labels import are_knee, label_names, read_labels, usual_names
from susan.io.read import read_scan
from susan.training.cohort import Cohort


class Atlases(Cohort):
    """The labelled scans that are registered to each case. Only knees may be mirrored, as other labels can name a side.

    Args:
        source_dir: The scans, with their label maps.
        output_dir: The folder of the batch.
        warp_dir: Where registrations are kept. With None, they are kept below `output_dir`.
        labels: The names of labels 1 to N. With None, they are named by their numbers.
        label_map: Renumbers stored labels.
        jobs: How many registrations run at a time, or None for up to four.
        orientation: The true axes of the scans' files, where their headers are wrong or empty.

    Raises:
        UsageError: elastix is not installed, or the scans cannot be used. The message lists every fault.
    """

    PURPOSE = "used as atlases"

    def __init__(
        self,
        source_dir: Path | str,
        output_dir: Path | str,
        warp_dir: Path | str | None,
        labels: str | list[str] | None,
        label_map: dict[int, int],
        jobs: int | None,
        orientation: str | None = None,
    ) -> None:
        require_extra("registration", "registering atlases")
        names = label_names(labels) if labels else usual_names(stored_labels(Path(source_dir), label_map))
        super().__init__(source_dir, None, names, needs_target=False, label_map=label_map, orientation=orientation)
        members = sorted(self.source, key=lambda member: member.digest)
        self.digest = hashlib.sha256(repr([member.digest for member in members]).encode()).hexdigest()
        self.trained_on = {member.image_digest: "source" for member in members}
        atlases = [
            Atlas(working_copy(read_scan(one.image)), partial(read_labels, one.label, label_map=label_map))
            for one in members
            if one.label
        ]
        folder = Path(warp_dir or Path(output_dir, STATE_FOLDER, "registrations"))
        self.registrations = Registrations(atlases, folder, are_knee(names), jobs)

    def load(self) -> Registrations:
        return self.registrations


def stored_labels(folder: Path, label_map: dict[int, int]) -> set[int]:
    """Return the labels in a folder's label maps. Faults are left to the cohort's check, which names them all."""
    found: set[int] = set()
    for _, case in labelled_pairs(folder)[0]:
        with suppress(ScanError):
            found |= set(np.unique(read_labels(case, label_map=label_map).array).tolist())
    return found - {0}
