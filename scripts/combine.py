"""Measure what `susan combine` gains over the best single series.

A fine scan is cut into thick sagittal, coronal and axial scans, between which the knee moves. Each is segmented, and
the masks are combined. `real` cuts the real DESS and compares with that scan's own mask. `simulated` cuts simulated
scans and compares with their truth.
"""

import argparse
import os
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

import susan
from susan.io.atomic import write_bytes
from susan.io.case import Case
from susan.io.geometry import PLANES, Grid, box_around
from susan.io.labels import read_labels
from susan.io.nifti import encode_nifti
from susan.io.read import read_volume
from susan.io.volume import Volume
from susan.knee.morphometry.distances import Distances
from susan.knee.shape.surfaces import measure_thickness
from susan.knee.shape.template import FEMUR, TIBIA, TIBIAL_CARTILAGE
from susan.knee.simulation.fine_scans import scan_finely
from susan.knee.simulation.scans import Protocol, draw_knee, labels_of
from susan.runtime.installation import shipped

SLICE_MM = 3.6
PIXEL_MM = 0.45
LAYERS = 5  # averaged into each thick slice
MOTION = (2.0, 4.0)  # in millimetres and in degrees, of the coronal and the axial scan
FAMILIES = ("pd-fs", "dess", "t2-fs", "pd")
FIRST_SEED = 7000


def draw_motion(plane: str, seed: int, centre: np.ndarray) -> np.ndarray:
    """Return the matrix that takes the knee from the fine scan to the thick one. The sagittal scan defines rest."""
    if plane == "sagittal":
        return np.eye(4)
    random = np.random.default_rng([seed, PLANES.index(plane)])
    directions = random.normal(size=(2, 3))
    shift, turn = directions / np.linalg.norm(directions, axis=1, keepdims=True) * random.uniform(*MOTION, (2, 1))
    rotation = Rotation.from_rotvec(turn, degrees=True).as_matrix()
    return from_matvec(rotation, centre + shift - rotation @ centre)


def middle(grid: Grid) -> np.ndarray:
    return apply_affine(grid.affine, (np.array(grid.shape) - 1) / 2)


def sample(volume: Volume, grid: Grid) -> np.ndarray:
    matrix = np.linalg.inv(volume.grid.affine) @ grid.affine
    return ndimage.affine_transform(volume.array.astype(np.float32), matrix, output_shape=grid.shape, order=1)


def write_exam(scan: Volume, folder: Path, seed: int) -> None:
    """Cut a fine scan into three thick ones."""
    for plane in PLANES:
        fine = scan.grid.sliced(plane)
        spacing = np.array([SLICE_MM / LAYERS, PIXEL_MM, PIXEL_MM])
        slices, rows, columns = (fine.spacing * fine.shape / (SLICE_MM, PIXEL_MM, PIXEL_MM)).astype(int).tolist()
        layers = Grid((slices * LAYERS, rows, columns), fine.affine @ np.diag([*spacing / fine.spacing, 1]))
        moved = scan.moved(draw_motion(plane, seed, middle(scan.grid)))
        thick = sample(moved, layers).reshape(slices, LAYERS, rows, columns).mean(1)
        grid = Grid(thick.shape, layers.affine @ from_matvec(np.diag([LAYERS, 1, 1]), ((LAYERS - 1) / 2, 0, 0)))
        write_bytes(folder / f"{plane}.nii.gz", encode_nifti(Volume(thick.round().astype(np.int16), grid)))


def write_real(output: Path) -> None:
    path = Path(os.environ["SUSAN_DATA"]) / "knee-scans" / "dess-fse-pair" / "dess.nii.gz"
    susan.segment(path, output / "own")
    write_bytes(output / "truth" / "sub-0.nii.gz", (output / "own" / "dess_seg.nii.gz").read_bytes())
    if not (output / "scans" / "sub-0").exists():
        write_exam(read_volume(Case("dess", path)), output / "scans" / "sub-0" / "ses-1", 0)


def write_simulated(output: Path, count: int) -> None:
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        truth = output / "truth" / f"sub-{seed}.nii.gz"
        if truth.exists():
            continue
        knee = draw_knee(shipped("shape.npz"), seed, "sagittal", [], layers=True)
        protocol = Protocol(FAMILIES[seed % len(FAMILIES)], spacing_mm=0.8, thickness_mm=0.8, field_mm=135)
        scan = scan_finely(knee, protocol, seed, [10.0] * 3)
        write_exam(scan.image, output / "scans" / f"sub-{seed}" / "ses-1", seed)
        write_bytes(truth, encode_nifti(Volume(labels_of(scan.codes), scan.image.grid)))


def interpolate_linearly(mask: Volume, grid: Grid) -> np.ndarray:
    """Return the label whose linearly interpolated share is largest at each voxel of `grid`."""
    shares = [sample(Volume(mask.array == label, mask.grid), grid) for label in range(1, TIBIAL_CARTILAGE + 1)]
    return np.argmax([1 - np.sum(shares, 0), *shares], 0).astype(np.uint8)


def score(mask: Volume, truth: Volume) -> list[float]:
    """Return the Dice of both cartilages, then the mean absolute error of their thickness over the true bone."""
    labels = interpolate_linearly(mask, truth.grid)
    dice = []
    errors = []
    for bone in (FEMUR, TIBIA):
        found = labels == bone + 1
        true = truth.array == bone + 1
        dice.append(2 * (found & true).sum() / (found.sum() + true.sum()))
        surface = Distances(Volume(truth.array == bone, truth.grid))
        points = surface.surface_points()
        normals = surface.slopes_at(points)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(min=1e-6)
        own, expected = (
            measure_thickness(Volume(array, truth.grid), np.eye(4), bone + 1, points, normals)
            for array in (labels, truth.array)
        )
        errors.append(np.abs(own - expected)[(own > 0) | (expected > 0)].mean())
    return dice + errors


def score_exam(output: Path, subject: str) -> dict[str, list[float]]:
    """Score each single series, with its true motion undone, and the combined mask."""
    truth = read_labels(Case(subject, output / "truth" / f"{subject}.nii.gz")).sliced()
    centre = middle(truth.grid)
    truth = truth.part(box_around(np.isin(truth.array, (FEMUR + 1, TIBIA + 1)), 8))
    scores = {}
    for plane in PLANES:
        mask = read_labels(Case(plane, next((output / "masks").glob(f"{subject}/ses-1/{plane}_seg.nii.gz"))))
        motion = draw_motion(plane, int(subject.removeprefix("sub-")), centre)
        scores[plane] = score(mask.moved(np.linalg.inv(motion)), truth)
    combined = output / "combined" / subject / "ses-1_seg.nii.gz"
    return scores | {"combined": score(read_labels(Case(subject, combined)), truth)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("real", "simulated"))
    parser.add_argument("output", type=Path)
    parser.add_argument("--exams", type=int, default=20, help="how many to simulate")
    options = parser.parse_args()
    output = options.output / options.part
    if options.part == "real":
        write_real(output)
    else:
        write_simulated(output, options.exams)
    print(susan.segment(output / "scans", output / "masks").summary)
    print(susan.combine(output / "masks", output / "combined").summary)
    exams = [score_exam(output, folder.name) for folder in sorted((output / "scans").iterdir())]
    print(f"{len(exams)} exams: femoral and tibial Dice, then thickness error in mm")
    for name in exams[0]:
        print(f"{name:12}", np.mean([exam[name] for exam in exams], 0).round(3))
    singles = np.array([[exam[plane] for plane in PLANES] for exam in exams])
    print("best single ", np.append(singles.max(1).mean(0)[:2], singles.min(1).mean(0)[2:]).round(3))


if __name__ == "__main__":
    main()
