"""Simulated TSE and DESS scans in pairs. Those for testing have the anatomy of people held out of the shape model."""

from pathlib import Path

import numpy as np
from knee_model import gather_people
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation
from tqdm import tqdm, trange

from susan.cases.selection import find_cases
from susan.io.atomic import write_bytes
from susan.io.geometry import Grid
from susan.io.nifti import encode_nifti
from susan.io.volume import Volume
from susan.knee.shape.build import register_knee
from susan.knee.shape.cohort import held_out_people, read_knee
from susan.knee.shape.model import Knee, load_shape_model
from susan.knee.simulation.scans import Protocol, draw_knee, labels_of, scan_knee
from susan.runtime.installation import shipped

TRAINING, TESTING = 8, 20
# Both are drawn with one seed and thin slices, so that they share their lesions, texture and coil. Noise comes after.
# As in real ones, the deep cartilage is dark in this TSE and bright in this DESS.
TSE, DESS = (Protocol(family, "sagittal", 1.2, 1.2, 115, (1e-4, 1e-4), n) for family, n in (("pd-fs", 1), ("dess", 4)))
THICK = 3  # slices of the DESS in one of the TSE
NOISE = {"tse": 0.12, "dess": 0.08}  # of the mean signal
MOVED_MM, MOVED_RADIANS = 2.0, 0.03  # between the two scans


def simulate_pairs(folder: Path, labels: Path) -> None:
    if (folder / "complete").exists():
        return
    cases = find_cases(gather_people(labels, folder / "people"))
    people = [case for case in cases if case.name in held_out_people(cases)][-TESTING:]
    bones = load_shape_model(shipped("shape.npz")).bones
    for seed in trange(6100, 6100 + TRAINING, desc="Simulating"):
        _write_pair(folder / "train", seed, None)
    for seed, case in enumerate(tqdm(people, "Simulating"), 6200):
        _write_pair(folder / "test", seed, register_knee(bones, read_knee(case)).knee)
    (folder / "complete").touch()


def add_noise(array: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """Add Rician noise, whose deviation is that `share` of the mean signal."""
    real, imaginary = random.normal(0, share * array.mean(), (2, *array.shape))
    return np.hypot(array + real, imaginary)


def _write_pair(folder: Path, seed: int, knee: Knee | None) -> None:
    random = np.random.default_rng(seed)
    tissue = draw_knee(shipped("shape.npz"), seed, "sagittal", [10.0] * 3, knee)
    (dess, codes) = scan_knee(tissue, DESS, seed)
    (tse, _) = scan_knee(tissue, TSE, seed)
    turn = Rotation.from_rotvec(random.normal(0, MOVED_RADIANS, 3)).as_matrix()
    thick = tse.array.reshape(-1, THICK, *tse.array.shape[1:]).mean(1)
    to_thin = from_matvec(np.diag([THICK, 1, 1]), ((THICK - 1) / 2, 0, 0))
    moved = from_matvec(turn, random.normal(0, MOVED_MM, 3)) @ tse.grid.affine @ to_thin
    volumes = {"dess": dess, "tse": Volume(thick, Grid(thick.shape, moved))}
    for kind, volume in volumes.items():
        volume.array = add_noise(volume.array, NOISE[kind], random).round().astype(np.int16)
    if knee:
        volumes |= {"labels": Volume(labels_of(codes), dess.grid), "codes": Volume(codes, dess.grid)}
    for kind, volume in volumes.items():
        write_bytes(folder / kind / f"knee{seed}.nii.gz", encode_nifti(volume, "simulated"))
