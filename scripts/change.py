"""Measure what `susan change` gives where nothing changed, and between real visits.

    python scripts/change.py real OUTPUT       real scans against themselves, turned by 5 degrees
    python scripts/change.py visits OUTPUT     the two visits of the people in knee-labels/dess, and their subregions

SUSAN_DATA names a folder with knee-labels and knee-scans.
"""

import argparse
import os
from collections import defaultdict
from pathlib import Path

import numpy as np
from nibabel.affines import from_matvec
from real_scans import SCANS
from scipy import ndimage
from scipy.spatial.transform import Rotation

import susan
from susan.cases.inputs import chosen_scans
from susan.io.atomic import write_bytes
from susan.io.nifti import encode_nifti
from susan.io.read import read_scan
from susan.io.volume import Volume
from susan.knee.morphometry.regions import REGIONS

TURN_DEGREES = 5.0
KNEES = ("tse", "t1-1", "t1-2", "t1-3", "t1-4", "fse")  # only the last was trained on
FINE_KNEES = ("fse",)  # whose slices are close enough to be turned out of their plane too


def turn(scan: Volume, out_of_plane: bool) -> Volume:
    """Return a scan in slice order as if the knee had lain otherwise in the same slices."""
    axis = np.array([1.0, 0.5 * out_of_plane, 0.5 * out_of_plane])
    rotation = Rotation.from_rotvec(TURN_DEGREES * axis / np.linalg.norm(axis), degrees=True).as_matrix()
    matrix = np.diag(1 / scan.grid.spacing) @ rotation @ np.diag(scan.grid.spacing)
    middle = (np.array(scan.grid.shape) - 1) / 2
    turned = ndimage.affine_transform(scan.array, from_matvec(matrix, middle - matrix @ middle), mode="nearest")
    return Volume(turned, scan.grid)


def repeat_real_scans(data: Path, output: Path) -> None:
    for name in KNEES:
        path, echo = SCANS[name]
        scan = read_scan(chosen_scans(data / "knee-scans" / path, echo=echo)[0]).sliced()
        subject = output / "scans" / f"sub-{name.replace('-', '')}"
        for visit, image in enumerate((scan, turn(scan, name in FINE_KNEES)), 1):
            write_bytes(subject / f"ses-{visit}/knee.nii.gz", encode_nifti(image))
    print(susan.segment(output / "scans", output / "masks").summary)
    outcome = susan.change(output / "masks", output / "change")
    print(outcome.summary)
    changes = defaultdict(list)
    for row in (row for row in outcome.rows if "thickness_change_mm" in row):
        kind = "whole" if row.region == "all" else "region" if row.region in REGIONS[0] else "subregion"
        changes[kind].append(row.thickness_change_mm)
        if kind == "whole":
            print(f"{row.subject}, {row.name}: {row.thickness_change_mm:+.3f} mm")
    for kind, values in changes.items():
        limit = 1.96 * np.sqrt(np.mean(np.square(values)))
        print(f"{kind}: {len(values)} figures, 95% limit {limit:.2f} mm, largest {np.abs(values).max():.2f} mm")


def compare_visits(data: Path, output: Path) -> None:
    labels, lesions_as_bone = data / "knee-labels/dess", "8:1,9:3,10:5"
    areas: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for row in susan.measure(labels, output, label_map=lesions_as_bone).subregions:
        if row.label == 4 and "total_mm2" in row:
            areas[row.case, row.region[1:]][row.region[0]] = row.total_mm2
    shares = [parts["c"] / sum(parts.values()) for parts in areas.values() if len(parts) == 5]
    print(f"The central part is {min(shares):.1%} to {max(shares):.1%} of {len(shares)} tibial plates.")
    outcome = susan.change(labels, output, label_map=lesions_as_bone)
    print(outcome.summary)
    changes = defaultdict(list)
    for row in (row for row in outcome.rows if "thickness_total_change_mm" in row):
        changes[row.name, row.region].append(row.thickness_total_change_mm)
    print("| Cartilage | Region | Knees | Change in ThCtAB, mm (SD) |\n|---|---|---|---|")
    for (name, region), values in changes.items():
        print(f"| {name} | {region} | {len(values)} | {np.mean(values):+.2f} ({np.std(values, ddof=1):.2f}) |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("real", "visits"))
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    if "SUSAN_DATA" not in os.environ:
        parser.error("SUSAN_DATA is not set")
    work = repeat_real_scans if options.what == "real" else compare_visits
    work(Path(os.environ["SUSAN_DATA"]), options.output)


if __name__ == "__main__":
    main()
