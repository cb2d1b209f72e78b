"""Measure the margins by which `align_bones` tells one knee from two, on the real label maps."""

import os
from itertools import pairwise
from pathlib import Path

import numpy as np

from susan.io.case import Case
from susan.io.geometry import Grid
from susan.io.labels import read_labels
from susan.io.volume import Volume
from susan.knee.exams.alignment import align_series
from susan.knee.exams.series import Series
from susan.knee.shape.template import FEMUR

LESIONS = {8: 1, 9: 3, 10: 5}
THICK = 5  # slices of 0.7 mm in one of 3.5 mm
MIRROR = np.diag([-1.0, 1, 1, 1])


def thicken(mask: Volume) -> Volume:
    array = mask.array[::THICK]
    return Volume(array, Grid(array.shape, mask.grid.affine @ np.diag([THICK, 1, 1, 1])))


def print_margins(title: str, pairs: list[tuple[Series, Series]]) -> None:
    found = [align_series(*pair) for pair in pairs]
    low, median, high = np.percentile([one.residual_mm for one in found], (0, 50, 100))
    same = sum(one.is_same_knee for one in found)
    print(f"{title}: {low:.2f} to {high:.2f} mm, median {median:.2f}; {same} of {len(found)} taken for one knee")


def main() -> None:
    paths = sorted((Path(os.environ["SUSAN_DATA"]) / "knee-labels" / "dess").glob("*_month*"))
    masks = [read_labels(Case(path.name, path), label_map=LESIONS).sliced() for path in paths]
    for title, own in (("0.7 mm", masks), ("3.5 mm", [*map(thicken, masks)])):
        first = [*map(Series, own[::2])]
        print_margins(f"{title}, two visits", list(zip(map(Series, own[1::2]), first, strict=True)))
        by_width = sorted(first, key=lambda series: np.ptp(series.samples[FEMUR][:, 0]))
        print_margins(f"{title}, the person next in size", list(pairwise(by_width)))
    mirrored = [Series(thicken(mask).moved(MIRROR)) for mask in masks[:12:2]]
    print_margins("3.5 mm, mirrored", list(zip(mirrored, first, strict=False)))


if __name__ == "__main__":
    main()
