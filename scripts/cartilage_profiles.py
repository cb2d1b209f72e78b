"""Compare the signal across cartilage in real scans with that in simulated patches, for docs/knee-model.md.

SUSAN_DATA names a folder with knee-scans. A real scan's layers are those of the model's own mask; no label is read.
"""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from real_scans import SCANS
from scipy import ndimage

from susan.cases.inputs import chosen_scans
from susan.knee.cartilage.fine_labels import BRIGHT_MARROW, Crops, FineLabeld
from susan.knee.cartilage.inputs import DARKEST, PIXEL_MM
from susan.knee.cartilage.refine import RefineCartilaged
from susan.knee.cartilage.simulated_patches import PatchRanges, simulate_patches
from susan.knee.simulation.draws import Draws
from susan.knee.simulation.scanner import FineScanner
from susan.knee.simulation.scans import draw_knee
from susan.knee.simulation.tissues import TissueMap
from susan.runtime.installation import model_config, shipped
from susan.runtime.workflows import Workflow

LAYERS = ("marrow", "plate", "deep", "middle", "top", "beyond")
CARTILAGES = {2: "femoral", 4: "tibial"}
SIZE = 80
LEAST_PIXELS = 15
KNEES = 4
BATCHES = 40


def profile(signal: np.ndarray, mask: np.ndarray, cartilage: int) -> list[float]:
    """Return the median signal in each of `LAYERS` of one patch, or nothing where a layer is missing."""
    is_bone = mask == cartilage - 1
    is_cartilage = mask == cartilage
    is_other = ~(is_bone | is_cartilage)
    if not (is_bone.any() and is_cartilage.any() and is_other.any()):
        return []
    to_bone, to_cartilage, to_other = (
        ndimage.distance_transform_edt(~region, PIXEL_MM) for region in (is_bone, is_cartilage, is_other)
    )
    height = to_bone / (to_bone + to_other)
    layers = [
        is_bone & (to_cartilage > 2) & (to_cartilage < 4) & (to_other > to_cartilage),
        is_bone & (to_cartilage < 0.7),
        *(is_cartilage & (np.floor(3 * height) == third) for third in range(3)),
        (mask == 0) & (to_cartilage < 0.7) & (to_bone > 1),
    ]
    return [float(np.median(signal[one])) for one in layers] if min(map(np.sum, layers)) >= LEAST_PIXELS else []


def profiles(patches: Iterable[tuple[np.ndarray, np.ndarray]], cartilage: int) -> np.ndarray:
    return np.array([found for signal, mask in patches if (found := profile(signal, mask, cartilage))])


def simulated(knees: list[TissueMap]) -> dict[tuple[bool, int], np.ndarray]:
    """Return the profiles by whether marrow is bright, and by cartilage."""
    patches: dict[bool, list] = {False: [], True: []}
    for seed in range(BATCHES):
        batch = simulate_patches(
            sorted(4 * knees, key=id), SIZE, FineScanner(), PatchRanges(), Draws(seed, 4 * len(knees))
        )
        signals, marrows = (
            (1 + DARKEST) * one.exp() - DARKEST for one in (batch.image[:, 1], batch.guides[:, -2, 0, 0])
        )
        for signal, marrow, label in zip(signals, marrows, batch.label, strict=True):
            patches[bool(marrow > BRIGHT_MARROW)].append((signal.numpy(), label.argmax(0).numpy()))
    return {(is_bright, label): profiles(own, label) for is_bright, own in patches.items() for label in CARTILAGES}


def real_crops(path: Path, echo: int | None) -> Crops:
    evaluator = Workflow([model_config(None, "inference.json")], cases=[]).get("evaluator")
    data = evaluator.dataset.transform({"image": chosen_scans(path, echo=echo)[0]})
    data["pred"] = evaluator.inferer(data["image"][None], evaluator.model.load())[0]
    for step in evaluator.postprocessing.transforms:
        if isinstance(step, RefineCartilaged):
            return FineLabeld(step.model)(data)["crops"]
        data = step(data)
    raise SystemExit("The model has no second stage.")


def print_table(expected: dict[tuple[bool, int], np.ndarray], scans: Iterable[tuple[str, Crops]]) -> None:
    print(f"| Patches | {' | '.join(LAYERS)} | Within the simulated range |\n" + "|---" * (len(LAYERS) + 2) + "|")
    ranges = {key: np.percentile(rows, [2.5, 50, 97.5], 0) for key, rows in expected.items()}
    for (is_bright, label), limits in ranges.items():
        cells = [f"{middle:.2f} ({low:.2f} to {high:.2f})" for low, middle, high in limits.T]
        print(f"| Simulated, {'bright' if is_bright else 'dark'} marrow, {CARTILAGES[label]} | {' | '.join(cells)} | |")
    for name, crops in scans:
        margin = (crops.signal.shape[-1] - SIZE) // 2
        signals, masks = (one[:, margin:-margin, margin:-margin] for one in (crops.signal[:, 1], crops.label.argmax(1)))
        for label, title in CARTILAGES.items():
            found = profiles(zip(signals.astype(float), masks, strict=True), label)
            low, _, high = ranges[bool(crops.levels.marrow > BRIGHT_MARROW), label]
            cells = [f"{value:.2f}" for value in np.median(found, 0)]
            print(f"| {name}, {title} | {' | '.join(cells)} | {np.mean((found >= low) & (found <= high)):.0%} |")


def main() -> None:
    data = Path(os.environ["SUSAN_DATA"], "knee-scans")
    knees = [draw_knee(shipped("shape.npz"), 8000 + seed, "sagittal", [], layers=True) for seed in range(KNEES)]
    print_table(simulated(knees), ((name, real_crops(data / path, echo)) for name, (path, echo) in SCANS.items()))


if __name__ == "__main__":
    main()
