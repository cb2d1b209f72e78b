"""Measure a knee model on the nine real knees, for docs/results.md. SUSAN_DATA names a folder with knee-scans."""

import argparse
import os
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import from_matvec
from real_scans import SCANS
from scipy import ndimage

import susan
from susan.analysis.metrics import dice
from susan.cases.selection import find_cases
from susan.io.atomic import write_bytes
from susan.io.geometry import Grid
from susan.io.nifti import encode_nifti
from susan.io.read import read_scan, read_volume
from susan.io.tables import read_table
from susan.io.volume import Volume
from susan.registration.rigid import align

THICK_MM = 3.6
OUTLINED_MM = {1: 70.0, 3: 42.0}  # from the joint: how far the outlines of femur and tibia reach in the T1 scans


def load(path: Path) -> Volume:
    return read_scan(find_cases(path)[0])


def voxels(path: Path) -> np.ndarray:
    return read_volume(find_cases(path)[0]).array


def resliced(scan: Volume, mask: Volume, plane: str) -> tuple[Volume, np.ndarray]:
    """Thick slices in another plane, and the mask in their middles."""
    grid = scan.grid.sliced(plane)
    array = scan.in_slice_order(plane)
    count = int(THICK_MM / grid.spacing[0]) | 1
    thick = array[: len(array) // count * count].reshape(-1, count, *array.shape[1:]).mean(1)
    affine = grid.affine @ from_matvec(np.diag([count, 1, 1]), (count // 2, 0, 0))
    return Volume(thick, Grid(thick.shape, affine)), mask.in_slice_order(plane)[count // 2 :: count][: len(thick)]


def row(title: str, ours: np.ndarray, other: np.ndarray) -> str:
    return f"| {title} | {' | '.join(f'{dice(ours == label, other == label):.3f}' for label in range(1, 5))} |"


def near_joint_dice(mask: Volume, outlines: Volume) -> list[float]:
    """Of femur and tibia, each within `OUTLINED_MM` of the femur's lowest point."""
    ours = mask.in_slice_order()
    theirs = outlines.in_slice_order()
    joint = np.flatnonzero((theirs == 1).any((0, 2)))[-1]
    from_joint = np.abs(np.arange(theirs.shape[1]) - joint) * outlines.grid.sliced().spacing[1]
    return [
        dice(ours[:, from_joint <= mm] == label, theirs[:, from_joint <= mm] == label)
        for label, mm in OUTLINED_MM.items()
    ]


def print_measures(folder: Path) -> None:
    rows = {(row["name"], row["region"]): row for _, row in read_table(folder / "measures.csv", ["name"])}
    wanted = {
        "femoral mm": ("femoral cartilage", "all", "thickness_mm"),
        "tibial mm": ("tibial cartilage", "all", "thickness_mm"),
        "trochlea mm2": ("femoral cartilage", "trochlea", "covered_mm2"),
        "medial meniscus mm3": ("medial meniscus", "all", "volume_mm3"),
        "lateral meniscus mm3": ("lateral meniscus", "all", "volume_mm3"),
    }
    print(
        "   ",
        {
            title: rows[name, region][column]
            for title, (name, region, column) in wanted.items()
            if (name, region) in rows
        },
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--shape_fit", action="store_true", help="measure `susan shape fit` instead of the network")
    parser.add_argument("--menisci", action="store_true")
    options = parser.parse_args()
    segment = susan.shape_fit if options.shape_fit else susan.segment
    data = Path(os.environ["SUSAN_DATA"], "knee-scans")
    masks = {}
    extras: dict[str, Any] = {"menisci": True} if options.menisci else {}
    for name, (path, echo) in SCANS.items():
        (found,) = segment(data / path, options.output / name, model=options.model, echo=echo, **extras).rows
        masks[name] = options.output / name / found.mask
        print(f"{name}: {found.status} {found.notes}")
        print_measures(options.output / name)

    for name in (name for name in SCANS if name.startswith("t1")):
        outlines = load(data / SCANS[name][0].replace(".nii", "_marrow.nii"))
        print(
            f"{name} against its marrow outlines:",
            *(f"{value:.3f}" for value in near_joint_dice(load(masks[name]), outlines)),
        )
    print(row("TSE against its labels", voxels(masks["tse"]), voxels(data / "tse-fs" / "label.nii.gz")))
    print(row("First against seventh echo", voxels(masks["first-echo"]), voxels(masks["late-echo"])))
    to_fse = align(*(load(data / SCANS[name][0]) for name in ("fse", "dess"))).to_moving  # by the images alone
    dess = load(masks["dess"])
    fse = load(masks["fse"])
    matrix = np.linalg.inv(fse.grid.affine) @ to_fse @ dess.grid.affine
    aligned = ndimage.affine_transform(fse.array, matrix, 0, dess.grid.shape, order=0, mode="grid-constant", cval=-1)
    print(row("DESS against FSE, aligned", dess.array[aligned >= 0], aligned[aligned >= 0]))
    for name, plane in product(("dess", "low-field"), ("coronal", "axial")):
        scan, expected = resliced(load(data / SCANS[name][0]), load(masks[name]), plane)
        folder = options.output / f"{name}-{plane}"
        write_bytes(folder / "scan.nii.gz", encode_nifti(scan))
        (found,) = segment(folder / "scan.nii.gz", folder / "mask", model=options.model).rows
        print(row(f"{name}, resliced {plane}: {found.status}", voxels(folder / "mask" / found.mask), expected))
    pieces, _ = ndimage.label(voxels(data / "low-field" / "bones.nii.gz"))
    largest = np.isin(pieces, np.bincount(pieces.ravel())[1:].argsort()[-2:] + 1)
    print(f"Low field, femur and tibia: {dice(np.isin(voxels(masks['low-field']), (1, 3)), largest):.3f}")


if __name__ == "__main__":
    main()
