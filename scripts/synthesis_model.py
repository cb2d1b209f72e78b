"""Rebuild models/synthesis.pt, the weights that `susan synthesis train` starts from. It needs no real data."""

import argparse
import tempfile
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage
from simulated_pairs import DESS, TSE, add_noise
from tqdm import trange

from susan.knee.cartilage.inputs import CARTILAGES
from susan.knee.simulation.scans import draw_knee, scan_knee
from susan.knee.simulation.tissues import PER_LABEL
from susan.registration.intensity import standardise_tissue
from susan.runtime.allocator import keep_freed_memory
from susan.runtime.installation import BUNDLE_ROOT, shipped
from susan.runtime.model import save_weights
from susan.runtime.workflows import Workflow, recipe_configs
from susan.synthesis.job import PRETRAINED
from susan.synthesis.pairs import AlignedPair

FIRST_SEED = 20_000  # no study draws these knees
FAMILIES = ("pd-fs", "pd-fs", "t2-fs", "pd-fs", "pd")
THICKNESSES = ((3, 4), (3, 2))  # of a knee's two thick-slice scans, in slices of its DESS
NOISE = (0.04, 0.16)  # of the mean signal
FOCUS_VOXELS = (3, 7, 7)


def thicken(thin: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Average `count` slices into one, add noise, and return to the thin slices by cubic B-spline."""
    thick = add_noise(thin.reshape(-1, count, *thin.shape[1:]).mean(1), random.uniform(*NOISE), random)
    spline = ndimage.zoom(np.eye(len(thick)), (count, 1), mode="nearest", grid_mode=True)
    return np.tensordot(spline, standardise_tissue(thick), 1)


def simulate_pairs(number: int) -> Iterator[AlignedPair]:
    """Yield the pairs of one knee. Each knee has a sequence of its own, and the same DESS without noise."""
    seed = FIRST_SEED + number
    random = np.random.default_rng(seed)
    tissue = draw_knee(shipped("shape.npz"), seed, "sagittal")
    dess, codes = scan_knee(tissue, DESS, seed)
    thin, _ = scan_knee(tissue, replace(TSE, family=FAMILIES[number % len(FAMILIES)], sequence=seed), seed)
    focus = ndimage.maximum_filter(np.isin(codes // PER_LABEL, CARTILAGES), FOCUS_VOXELS)
    for count in THICKNESSES[number % len(THICKNESSES)]:
        kept = slice(len(focus) // count * count)
        both = thicken(thin.array[kept], count, random), standardise_tissue(dess.array[kept])
        yield AlignedPair(np.stack(both).astype(np.float16), dess.grid, str(number), 1.0, focus[kept])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--knees", type=int, default=60)
    parser.add_argument("--max_steps", type=int, default=24_000)
    parser.add_argument("--device")
    options = parser.parse_args()
    keep_freed_memory()
    files = recipe_configs("default", folder=BUNDLE_ROOT / "configs/synthesis")
    settings = {"max_steps": options.max_steps, "device": options.device, "validations": 1}
    with tempfile.TemporaryDirectory() as run:
        workflow = Workflow(files, output_dir=run, **settings)
        for number in trange(options.knees, desc="Simulating"):
            workflow.get("cohort").aligned.extend(simulate_pairs(number))
        trainer = workflow.get("train#trainer")
        trainer.run()
    print(trainer.history.chosen)
    save_weights(shipped(PRETRAINED), trainer.method.model)


if __name__ == "__main__":
    main()
