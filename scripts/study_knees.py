"""Simulate the paper's three cohorts for scripts/reproduce.py: OUTPUT/spgr, and other knees in OUTPUT/pd and t2."""

import argparse
from pathlib import Path

from tqdm import trange

from susan.engines.model import shipped
from susan.transforms.simulation.scans import Protocol, draw_knee, scan_knee, write_scan

# As in the paper's table 1, as far as the simulator's steps of 1.2 mm allow.
SOURCE = {"spgr": Protocol("spgr-fs", "sagittal", 1.2, 1.2, 140, sequence=0)}
TARGETS = {
    "pd": Protocol("pd", "sagittal", 2.4, 2.0, 140, sequence=0),
    "t2": Protocol("t2-fs", "sagittal", 3.6, 3.0, 140, sequence=0),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--sources", type=int, default=18)
    parser.add_argument("--targets", type=int, default=36)
    options = parser.parse_args()
    for number in trange(options.sources + options.targets):
        tissue = draw_knee(shipped("shape.npz"), 7000 + number, "sagittal")
        for index, (name, protocol) in enumerate((SOURCE if number < options.sources else TARGETS).items()):
            write_scan(options.output / name, f"knee{number:03}", *scan_knee(tissue, protocol, 2 * number + index))


if __name__ == "__main__":
    main()
