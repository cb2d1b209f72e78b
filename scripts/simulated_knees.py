"""Measure a knee model on simulated knees that it was not trained on, for docs/results.md. Each study resumes."""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from defects import stay_open
from degradations import SETTING, TESTING
from scipy import ndimage

import susan
from susan.analysis.metrics import dice
from susan.cases.selection import find_cases
from susan.io.geometry import PLANES
from susan.io.labels import read_labels
from susan.io.volume import Volume
from susan.knee.simulation.contrasts import FLUID_CONTRAST
from susan.knee.simulation.fine_scans import scan_finely
from susan.knee.simulation.scans import Protocol, draw_knee, labels_of, scan_knee, write_scan
from susan.runtime.installation import shipped

Scans = Iterator[tuple[str, Volume, np.ndarray]]
LEAST_DICE = (0.85, 0.5, 0.85, 0.5)  # below any of these a mask is bad
ALIKE = "-alike"  # ends the name of a scan whose fluid looks like its cartilage; its defects are not counted
CLEARLY_GOOD = (0.9, 0.6, 0.9, 0.6)


def knee(seed: int, plane: str, defects_mm: list[float] | None = None) -> Any:
    return draw_knee(shipped("shape.npz"), seed, plane, defects_mm)


def clean_scans() -> Scans:
    """Six knees a plane, each with three 10 mm defects, under a random bright-marrow and dark-marrow sequence."""
    for seed in range(1000, 1018):
        plane = PLANES[seed % 3]
        tissue = draw_knee(shipped("shape.npz"), seed, plane, [], layers=True)
        for marrow, families in (("bright", ("t1", "pd", "t2")), ("dark", ("pd-fs", "t2-fs", "dess"))):
            protocol = Protocol(families[seed // 3 % 3], plane, field_mm=130)
            scan = scan_finely(tissue, protocol, 2 * seed + (marrow == "dark"), [10.0] * 3)
            fluid = "" if abs(np.log(scan.fluid_contrast)) >= np.log(FLUID_CONTRAST) else ALIKE
            yield f"{plane}, {marrow} marrow/{seed}{fluid}", scan.image, scan.codes


def spoiled_scans(kinds: tuple[Callable, ...], first_seed: int, knees: int) -> Scans:
    for seed in range(first_seed, first_seed + knees):
        plane = ("sagittal", "coronal")[seed % 3 == 0]
        random = np.random.default_rng(seed)
        tissue = knee(seed, plane)
        for number in range(10):
            image, codes = scan_knee(tissue, Protocol(None, plane, field_mm=130), 10 * seed + number)
            kind = kinds[(seed + number) % len(kinds)]
            spoiled = kind(image.array.astype(np.float32), random.uniform(), random)
            spoiled = (spoiled * (4000 / spoiled.max())).astype(np.int16)
            yield f"{kind.__name__}/{seed}-{number}", Volume(spoiled, image.grid), codes


def unseen_protocols() -> Scans:
    """Outside the training's ranges: far more noise, strong sharpening, and a steep surface coil."""
    for seed in range(4000, 4009):
        plane = ("sagittal", "sagittal", "coronal")[seed % 3]
        name, protocol = (
            ("noisy fat-suppressed", Protocol("t2-fs", noise=(0.4, 0.45), sequence=11)),
            ("sharpened T1", Protocol("t1", spacing_mm=4.8, thickness_mm=4.5, noise=(0.08, 0.1), sequence=12)),
            ("surface coil, coronal", Protocol("pd-fs", plane, sequence=13)),
        )[seed % 3]
        image, codes = scan_knee(knee(seed, plane, [10.0] * 3), protocol, seed)
        array = image.array.astype(np.float32)
        if seed % 3 == 1:
            array = np.abs(array + 3 * (array - ndimage.gaussian_filter(array, (0, 2, 2))))
        if seed % 3 == 2:
            array *= np.exp(np.linspace(-1.5, 1.5, array.shape[2]))
        yield f"{name}/{seed}", Volume(array, image.grid), codes


STUDIES: dict[str, Callable[[], Scans]] = {
    "clean": clean_scans,
    "setting": lambda: spoiled_scans(SETTING, 2000, 10),
    "verdicts": lambda: spoiled_scans(TESTING, 3000, 20),
    "verdicts-short": lambda: spoiled_scans(TESTING, 3000, 8),
    "adapt": unseen_protocols,
}


def prepare(folder: Path, study: str) -> None:
    if not (folder / "complete").exists():
        for name, image, codes in STUDIES[study]():
            write_scan(folder, name, image, None)
            (folder / "codes" / name).parent.mkdir(parents=True, exist_ok=True)
            np.savez_compressed(folder / "codes" / f"{name}.npz", codes)
        (folder / "complete").touch()


def scored(folder: Path, output: Path, model: Path | None) -> list[dict[str, Any]]:
    results = []
    for row in susan.segment(folder / "images", output, model=model).rows:
        mask = read_labels(find_cases(output / row.mask)[0]).array
        codes = np.load(folder / "codes" / f"{row.case}.npz")["arr_0"]
        result = {"group": row.case.partition("/")[0], "flagged": row.status != "ok"}
        scores = [dice(mask == label, labels_of(codes) == label) for label in range(1, 5)]
        results.append(
            result
            | {"dice": scores, "open": np.array([] if row.case.endswith(ALIKE) else stay_open(codes, mask), bool)}
        )
    return results


def share(flags: Any) -> str:
    return f"{sum(flags)} of {len(flags)}"


def print_accuracy(results: list[dict[str, Any]]) -> None:
    for group in dict.fromkeys(result["group"] for result in results):
        own = [result for result in results if result["group"] == group]
        cells = [f"{value:.3f}" for value in np.mean([result["dice"] for result in own], 0)]
        cells += [share(np.concatenate([one["open"] for one in own])), share([one["flagged"] for one in own])]
        print(f"| {group} | {' | '.join(cells)} |")
    print(f"Defects open: {share(np.concatenate([result['open'] for result in results]))}")


def print_verdicts(results: list[dict[str, Any]]) -> None:
    scores, flagged = (np.array([result[key] for result in results]) for key in ("dice", "flagged"))
    bad = (scores < LEAST_DICE).any(1)
    clearly_good = (scores >= CLEARLY_GOOD).all(1)
    print(
        f"Flagged: bad {share(flagged[bad])}, good {share(flagged[~bad])}, clearly good {share(flagged[clearly_good])}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("output", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--max_steps", type=int, help="of adapting")
    options = parser.parse_args()
    folder = options.output / options.study
    prepare(folder, options.study)
    results = scored(folder, folder / (options.model.name if options.model else "masks"), options.model)
    (print_accuracy if options.study in ("clean", "adapt") else print_verdicts)(results)
    if options.study == "adapt":
        print(susan.adapt(folder / "images", folder / "run", model=options.model, max_steps=options.max_steps))
        print_accuracy(scored(folder, folder / "adapted", folder / "run"))


if __name__ == "__main__":
    main()
