"""Simulate the paper's three cohorts for scripts/reproduce.py: OUTPUT/spgr, and other knees in OUTPUT/pd and t2."""

import argparse
from pathlib import Path

import numpy as np
from tqdm import trange

from susan.io.volume import Volume
from susan.knee.simulation.scans import Protocol, draw_knee, labels_of, scan_knee, write_scan
from susan.knee.simulation.tissues import PER_LABEL
from susan.registration.resample import coarsen
from susan.runtime.installation import shipped

# As in the paper's table 1, as far as the simulator's steps of 1.2 mm allow, and cropped to the joint.
SOURCE = {"spgr": Protocol("spgr-fs", "sagittal", 1.2, 1.2, 115, sequence=0)}
TARGETS = {
    "pd": Protocol("pd", "sagittal", 2.4, 2.0, 115, sequence=0),
    "t2": Protocol("t2-fs", "sagittal", 3.6, 3.0, 115, sequence=0),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--sources", type=int, default=18)
    parser.add_argument("--targets", type=int, default=36)
    parser.add_argument("--pixel_mm", type=float, default=0.9, help="from 0.6; finer ones train more slowly")
    options = parser.parse_args()
    for number in trange(options.sources + options.targets):
        tissue = draw_knee(shipped("shape.npz"), 7000 + number, "sagittal")
        for index, (name, protocol) in enumerate((SOURCE if number < options.sources else TARGETS).items()):
            image, codes = scan_knee(tissue, protocol, 2 * number + index)
            shares = [coarsen(Volume(labels_of(codes) == n, image.grid), options.pixel_mm).array for n in range(5)]
            codes = (np.argmax(shares, 0) * PER_LABEL).astype(np.uint8)
            write_scan(options.output / name, f"knee{number:03}", coarsen(image, options.pixel_mm), codes)


if __name__ == "__main__":
    main()
