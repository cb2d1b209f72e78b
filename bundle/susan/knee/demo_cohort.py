"""The cohort that the configs name."""

import tempfile
from pathlib import Path

from susan.knee.simulation.scans import Protocol, write_cohort
from susan.runtime.installation import shipped
from susan.training import cohort

SIMULATED_KNEES = 3  # of each contrast


class Cohort(cohort.Cohort):
    """The scans of a training run. With no folder at all, they are simulated knees."""

    def simulate_folders(self) -> tuple[Path, Path]:
        self._folder = tempfile.TemporaryDirectory()
        source = Path(self._folder.name, "source")
        target = Path(self._folder.name, "target")
        seeds = range(2 * SIMULATED_KNEES)
        write_cohort(source, shipped("shape.npz"), Protocol("spgr-fs", sequence=0), seeds[::2])
        write_cohort(target, shipped("shape.npz"), Protocol("pd", sequence=0), seeds[1::2], labelled=False)
        return source, target
