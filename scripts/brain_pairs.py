"""Synthesise FLAIR from T2 on real brains, leaving each person out, for docs/results.md. It resumes.

SUSAN_DATA names a folder with brain-pairs/t2 and brain-pairs/flair.
"""

import argparse
import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

import susan
from susan.cases.selection import find_cases
from susan.io.read import read_scan
from susan.registration.intensity import tissue_range

BINS = 200


def voxels(path: Path) -> np.ndarray:
    return read_scan(find_cases(path)[0]).array


def psnr(found: np.ndarray, true: np.ndarray) -> float:
    """After the best single factor, since a scan does not tell the scale of another."""
    found = found * (found @ true) / (found @ found)
    return float(10 * np.log10(true.max() ** 2 / np.mean((found - true) ** 2)))


def mapped(given: np.ndarray, true: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The mean true intensity at each given one, which no voxel-wise mapping can beat on its own data."""
    parts = np.array_split(given.argsort(), BINS)
    return np.interp(new, [given[part].mean() for part in parts], [true[part].mean() for part in parts])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--people", nargs="+", help="to score; the default is all")
    parser.add_argument("--recipes", nargs="+", default=["default", "paper"])
    options = parser.parse_args()
    data = Path(os.environ["SUSAN_DATA"], "brain-pairs")
    brains = {}
    inside = {}
    for path in sorted(data.glob("t2/*.nii.gz")):
        both = [voxels(data / side / path.name) for side in ("t2", "flair")]
        inside[path.name] = (both[0] > 0) & (both[1] > 0)
        brains[path.name] = np.stack([one[inside[path.name]] / tissue_range(one)[1] for one in both]).astype(float)
    for name, (given, true) in brains.items():
        person = name.partition(".")[0]
        others = [other for other in brains if other != name]
        if options.people and person not in options.people:
            continue
        folder = options.output / person
        learned = mapped(*np.hstack([brains[other] for other in others]), given)  # type: ignore[call-arg]
        cells = [f"{psnr(found, true):.2f}" for found in (learned, mapped(given, true, given))]
        for side in ("t2", "flair"):
            (folder / side).mkdir(parents=True, exist_ok=True)
            for other in others:
                shutil.copyfile(data / side / other, folder / side / other)
        for recipe in options.recipes:
            run = folder / recipe
            susan.synthesis_train(folder / "t2", folder / "flair", run, recipe=recipe, max_minutes=options.minutes)
            with tempfile.TemporaryDirectory() as images:
                start = time.perf_counter()
                (row,) = susan.synthesis_apply(data / "t2" / name, images, model=run).rows
                seconds = time.perf_counter() - start
                found = voxels(Path(images, row.mask))
            cells.append(f"{psnr(found[inside[name]].astype(float), true):.2f} in {seconds:.1f} s, {row.status}")
        print(f"| {person} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
