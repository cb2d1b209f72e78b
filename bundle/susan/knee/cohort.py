"""The cohort that the configs name."""

import tempfile
from dataclasses import replace
from pathlib import Path

from susan.io.case import Case
from susan.io.volume import Volume
from susan.knee.shape.cohort import read_knee
from susan.knee.shape.template import NAMES
from susan.knee.simulation.scans import Protocol, write_cohort
from susan.runtime.installation import shipped
from susan.training import cohort

SIMULATED_KNEES = 3  # of each contrast


class Cohort(cohort.Cohort):
    """Holds the scans of a training run. With no folder at all, they are simulated knees.

    It takes the arguments of `susan.training.cohort.Cohort`, and raises its errors.
    """

    def read_stored_labels(self, label: Case) -> Volume:
        """Return a label map. For the knee model, one class of meniscus stands for both."""
        if not self.drawn_source:
            return super().read_stored_labels(label)
        return read_knee(replace(label, label_names=NAMES), self.label_map)

    def simulate_folders(self) -> tuple[Path, Path]:
        """Write a few simulated knees in two contrasts, and return their temporary source and target folders."""
        self._folder = tempfile.TemporaryDirectory()
        source = Path(self._folder.name, "source")
        target = Path(self._folder.name, "target")
        seeds = range(2 * SIMULATED_KNEES)
        write_cohort(source, shipped("shape.npz"), Protocol("spgr-fs", sequence=0), seeds[::2])
        write_cohort(target, shipped("shape.npz"), Protocol("pd", sequence=0), seeds[1::2], labelled=False)
        return source, target
