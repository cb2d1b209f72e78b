"""Count how often the checks of a scan's header fire on sound scans and on spoiled copies, for docs/results.md.

Real scans are judged with the masks that real_knees.py wrote, and simulated ones with their true labels. A copy's
mask is spoiled as its scan is. SUSAN_DATA names a folder with knee-scans.
"""

import argparse
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from nibabel.affines import from_matvec
from real_scans import SCANS
from scipy import ndimage, signal

from susan.cases.selection import choose_scans, find_cases
from susan.doubts import Cause
from susan.io.geometry import Grid, box_around
from susan.io.labels import read_labels
from susan.io.read import read_scan
from susan.io.volume import Volume
from susan.knee.header_verdict import judge_header
from susan.knee.morphometry.structures import Structures
from susan.knee.prior import fit_mask
from susan.knee.shape.model import load_shape_model
from susan.knee.simulation.contrasts import FAMILIES
from susan.knee.simulation.scans import Protocol, draw_knee, labels_of, scan_knee
from susan.knee.verdict import NO_KNEE
from susan.runtime.installation import shipped

Knee = tuple[Volume, Volume]  # a scan in slice order, and its mask on any grid
KNEES, PROTOCOLS = 10, 10
SLICES_MM = ((3.6, 3.0), (4.8, 4.0), (2.4, 2.4), (3.6, 3.6), (1.2, 1.2))  # their spacing and their thickness
SPOILED_EVERY = 7  # simulated scans
INTERPOLATIONS = {"nearest": 0, "linear": 1, "cubic": 3, "sinc": None}  # with the order of each spline


def real_knees(masks: Path) -> Iterator[Knee]:
    for name, (path, echo) in SCANS.items():
        (case,) = choose_scans(find_cases(Path(os.environ["SUSAN_DATA"], "knee-scans", path)), echo=echo)
        (mask,) = find_cases(next((masks / name).glob("*_seg.nii.gz")))
        yield read_scan(case).sliced(), read_labels(mask).sliced()


def simulated_knees() -> Iterator[Knee]:
    for seed in range(5000, 5000 + KNEES):
        plane = ("sagittal", "coronal")[seed % 2]
        tissue = draw_knee(shipped("shape.npz"), seed, plane)
        for number in range(PROTOCOLS):
            family = list(FAMILIES)[(seed + number) % len(FAMILIES)]
            protocol = Protocol(family, plane, *SLICES_MM[number % len(SLICES_MM)], field_mm=130)
            image, codes = scan_knee(tissue, protocol, PROTOCOLS * seed + number)
            yield image.sliced(), Volume(labels_of(codes), image.grid).sliced()


def respaced(factor: float, knee: Knee, random: np.random.Generator) -> Knee:
    affine = knee[0].grid.affine
    stretch = affine @ np.diag([factor, 1, 1, 1]) @ np.linalg.inv(affine)
    return knee[0].moved(stretch), knee[1].moved(stretch)


def reordered(change: list[int], knee: Knee, random: np.random.Generator) -> Knee:
    """Replace three slices through the tibial cartilage by those of them that `change` lists."""
    first = random.choice(np.flatnonzero((knee[1].array == 4).any((1, 2)))[1:-3])
    order = np.r_[:first, first + np.array(change), first + 3 : len(knee[0].array)]
    scan, mask = (Volume(one.array[order], Grid((len(order), *one.grid.shape[1:]), one.grid.affine)) for one in knee)
    return scan, mask


def resampled(order: int | None, is_axial: bool, knee: Knee, random: np.random.Generator) -> Knee:
    """Resample a scan to 1 mm, if `is_axial` after averaging it into axial slices of 3 to 5 mm."""
    scan = knee[0].part(box_around(knee[1].array > 0))
    array = scan.array.astype(np.float32)
    for axis, extent in enumerate(scan.grid.spacing * scan.grid.shape):
        weights = np.eye(scan.grid.shape[axis])
        if is_axial and axis == 1:
            slices = np.arange(len(weights)) * round(extent / random.uniform(3, 5)) // len(weights)
            weights = np.stack([weights[slices == index].mean(0) for index in range(slices[-1] + 1)])
        if order is None:
            weights = signal.resample(weights, round(extent))
        else:
            zoom = partial(ndimage.zoom, zoom=round(extent) / len(weights), order=order, mode="nearest", grid_mode=True)
            weights = np.apply_along_axis(zoom, 0, weights)
        array = np.moveaxis(np.tensordot(weights.astype(np.float32), array, (1, axis)), 0, axis)
    scale = np.divide(scan.grid.shape, array.shape)
    grid = Grid(array.shape, scan.grid.affine @ from_matvec(np.diag(scale), (scale - 1) / 2))
    return Volume(array.round(), grid).sliced(), knee[1]


# What is done to a copy, and the cause that it should raise. With None, it should raise none.
SPOILERS: dict[str, tuple[Callable[[Knee, np.random.Generator], Knee], Cause | None]] = {
    "Spacing declared 2/3 of the true": (partial(respaced, 2 / 3), Cause.GEOMETRY),
    "Spacing declared 4/3 of the true": (partial(respaced, 4 / 3), Cause.GEOMETRY),
    "Neighbours swapped": (partial(reordered, [0, 2, 1]), Cause.GEOMETRY),
    "A slice doubled": (partial(reordered, [0, 1, 1, 2]), Cause.GEOMETRY),
    "One slice missing": (partial(reordered, [0, 2]), Cause.GEOMETRY),
    "Two slices missing": (partial(reordered, [0]), Cause.GEOMETRY),
    **{f"Axial, {name}": (partial(resampled, order, True), Cause.PLANE) for name, order in INTERPOLATIONS.items()},
    **{f"Sound, {name}": (partial(resampled, order, False), None) for name, order in INTERPOLATIONS.items()},
}


def count_alarms(knees: Iterator[Knee], spoiled_every: int) -> None:
    """Print how many scans of each kind raised the cause that they should, or any where they should raise none."""
    model = load_shape_model(shipped("shape.npz"))
    random = np.random.default_rng(0)
    alarms = defaultdict(list)
    for number, knee in enumerate(knees):
        sound_fit = fit_mask(model, Structures(knee[1]).mask)
        copies = {"Sound": (lambda knee, _: knee, None)} | (SPOILERS if number % spoiled_every == 0 else {})
        for name, (spoil, cause) in copies.items():
            scan, mask = spoil(knee, random)
            fit = sound_fit if mask is knee[1] else fit_mask(model, Structures(mask).mask)
            doubts = judge_header(scan, fit, is_knee=True).doubts if fit else [NO_KNEE]
            alarms[name].append(any(cause in (None, doubt.cause) for doubt in doubts))
            if [doubt.cause for doubt in doubts] != ([cause] if cause else []):
                print(f"{number}, {name}, {scan.grid}:", "; ".join(map(str, doubts)) or "no doubt", flush=True)
    for name, flags in alarms.items():
        print(f"| {name} | {sum(flags)} of {len(flags)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real", type=Path, help="the output of real_knees.py; without it, scans are simulated")
    options = parser.parse_args()
    if options.real:
        count_alarms(real_knees(options.real), 1)
    else:
        count_alarms(simulated_knees(), SPOILED_EVERY)


if __name__ == "__main__":
    main()
