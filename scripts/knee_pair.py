"""Alignment and synthesis on the one real pair of knee scans, for docs/results.md. It resumes.

SUSAN_DATA names a folder with knee-scans/dess-fse-pair.
"""

import argparse
import os
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

import susan
from susan.analysis.metrics import dice
from susan.cases.selection import find_cases
from susan.io.atomic import write_bytes
from susan.io.geometry import Grid
from susan.io.nifti import encode_nifti
from susan.io.read import read_scan
from susan.io.volume import Volume
from susan.registration.intensity import TISSUE, tissue_range
from susan.registration.resample import resample
from susan.registration.rigid import align

SHIFT_MM, TURN_DEGREES = (4, -6, 5), (4, -3, 5)
GUARD_SLICES = 3  # between the halves


def load(path: Path) -> Volume:
    scan = read_scan(find_cases(path)[0])
    return Volume(scan.in_slice_order(), scan.grid.sliced())


def save(path: Path, array: np.ndarray, grid: Grid) -> Path:
    if not path.exists():
        write_bytes(path, encode_nifti(Volume(array.round().astype(np.int16), Grid(array.shape, grid.affine))))
    return path


def print_recovery(fse: Volume, dess: Volume, to_fse: np.ndarray) -> None:
    """The voxels are moved, and not only the header."""
    centre = apply_affine(dess.grid.affine, np.array(dess.grid.shape) / 2)
    turn = Rotation.from_rotvec(TURN_DEGREES, degrees=True).as_matrix()
    known = from_matvec(turn, centre + SHIFT_MM - turn @ centre)
    moved = Volume(np.nan_to_num(resample(fse, fse.grid, known)), fse.grid)
    error = np.linalg.inv(to_fse) @ known @ align(moved, dess).to_moving
    millimetres = np.linalg.norm(apply_affine(error, centre) - centre)
    radians = Rotation.from_matrix(error[:3, :3]).magnitude()
    print(f"A known shift is recovered to {millimetres:.2f} mm and {np.degrees(radians):.2f} degrees")


def draw(images: dict[str, np.ndarray], indices: list[int], path: Path) -> None:
    figure = Figure((10.5, 3.5 * len(indices)), layout="constrained")
    for column, (title, image) in zip(figure.subplots(len(indices), 3).T, images.items(), strict=True):
        for axes, index in zip(column, indices, strict=True):
            axes.imshow(image[index, 110:-70, 70:-110], "gray", vmin=0, vmax=np.nanpercentile(image[index], 99.7))
            axes.set_axis_off()
        column[0].set_title(title)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--max_steps", type=int, default=1500)
    options = parser.parse_args()
    output = options.output
    data = Path(os.environ["SUSAN_DATA"], "knee-scans", "dess-fse-pair")
    fse = load(data / "fse.nii.gz")
    dess = load(data / "dess.nii.gz")
    found = align(fse, dess)
    half = len(dess.array) // 2
    print(f"{found.agreement:.0%} of the anatomy matches")
    print_recovery(fse, dess, found.to_moving)

    # Only what both cover is trained on. The FSE stays whole, as cartilage is not found in half a knee.
    seen = save(output / "half-dess.nii.gz", dess.array[:half], dess.grid)
    print(susan.synthesis_train(data / "fse.nii.gz", seen, output / "run", max_steps=options.max_steps))
    (row,) = susan.synthesis_apply(data / "fse.nii.gz", output / "synthetic", model=output / "run").rows
    moving = {"Resampled FSE": fse, "Synthetic DESS": load(output / "synthetic" / row.mask)}
    images = {title: resample(one, dess.grid, found.to_moving) for title, one in moving.items()} | {
        "True DESS": dess.array
    }
    unseen = np.isfinite(sum(images.values())) & (np.arange(len(dess.array)) >= half + GUARD_SLICES)[:, None, None]
    tissue = unseen & (images["Resampled FSE"] > TISSUE * tissue_range(fse.array)[1])
    for title, image in images.items():
        save(output / "images" / f"{title}.nii.gz", np.nan_to_num(image), dess.grid)
    for method, segment in (("shape model", susan.shape_fit), ("network", susan.segment)):
        masks = {
            row.case: load(output / method / row.mask).array[unseen]
            for row in segment(output / "images", output / method).rows
        }
        for title in moving:
            given = images[title][tissue].astype(float)
            true = dess.array[tissue]
            error = np.std(np.polynomial.Polynomial.fit(given, true, 1)(given) - true) / true.mean()
            scores = [dice(masks[title] == label, masks["True DESS"] == label) for label in range(1, 5)]
            print(f"| {title} | {error:.0%} | {method} | {' | '.join(f'{value:.3f}' for value in scores)} |")
    draw(images, [half + 7, half + 16], output / "pair.jpg")


if __name__ == "__main__":
    main()
