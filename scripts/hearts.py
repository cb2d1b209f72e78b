"""Measure the recipes on the MS-CMRSeg hearts, bSSFP to LGE, and make the table and picture in docs/results.md.

SUSAN_DATA names a folder with heart/bssfp and heart/lge. The same command again resumes.
"""

import argparse
import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

import susan
from susan.cases.selection import find_cases
from susan.io.atomic import read_json, write_json
from susan.io.read import read_scan

LABELS = ("myo", "lv", "rv")
SCORED = range(6, 36)  # patients 1 to 5 guided the choice of recipe


class Arm(NamedTuple):
    title: str
    options: dict[str, Any]
    scored: range = SCORED
    supervised: bool = False
    labelled: range = range(0)  # target patients whose labels are given


SHORT = {"max_steps": 5000}  # the length at which recipes and seeds are compared
ARMS = {
    "default": Arm("Default", {}),
    "ten-minutes": Arm("Default, in ten minutes", {"max_minutes": 10}),
    "default-0": Arm("Default, shortened", SHORT),
    "default-1": Arm("Default, shortened, seed 1", SHORT | {"seed": 1}),
    "default-2": Arm("Default, shortened, seed 2", SHORT | {"seed": 2}),
    "labelled": Arm("Default, shortened, with three labelled LGE patients", SHORT, labelled=range(1, 4)),
    "no-translation": Arm("Default without translation", {"recipe": "no_translation", **SHORT}),
    "gan-only": Arm("Joint training alone", {"recipe": "gan_only", **SHORT}),
    "source-only": Arm("Source only", {"recipe": "source_only", **SHORT}),
    **{
        f"paper-{seed}": Arm(f"The paper's losses, small network, seed {seed}", {"recipe": "paper,small", "seed": seed})
        for seed in range(3)
    },
    "paper-source": Arm("That network on the source alone", {"recipe": "paper,small,supervised"}),
    "supervised-a": Arm("Supervised on LGE, two folds", {"recipe": "default", **SHORT}, SCORED[:15], supervised=True),
    "supervised-b": Arm("Supervised on LGE, two folds", {"recipe": "default", **SHORT}, SCORED[15:], supervised=True),
}


def copy_patients(origin: Path, folder: Path, patients: list[int] | range, *parts: str) -> Path:
    for part in parts:
        (folder / part).mkdir(parents=True, exist_ok=True)
        for patient in patients:
            name = f"patient{patient:02}.nii.gz"
            shutil.copyfile(origin / part / name, folder / part / name)
    return folder


def measure(hearts: Path, output: Path, name: str) -> None:
    import torch

    arm = ARMS[name]
    folder = output / name
    lge = hearts / "lge"
    run = folder / "run"
    masks = folder / "masks"
    if arm.supervised:
        others = [patient for patient in range(1, 36) if patient not in arm.scored]
        labelled = copy_patients(lge, folder / "labelled", others, "images", "labels")
        trained = susan.supervised(labelled, run, labels=LABELS, **arm.options)
    else:
        target = copy_patients(lge, folder / "target", SCORED, "images")
        given = copy_patients(lge, folder / "labelled", arm.labelled, "images", "labels") if arm.labelled else None
        trained = susan.train(hearts / "bssfp", target, run, labels=LABELS, labelled=given, **arm.options)
    test = copy_patients(lge, folder / "test", arm.scored, "images", "labels")
    verdicts = susan.segment(test / "images", masks, model=run).rows
    scores = susan.evaluate(masks, test / "labels", masks).rows
    checkpoint = torch.load(run / "checkpoints" / "last.pt")
    result = {
        "dice": np.reshape([row["dice"] for row in scores], (-1, len(LABELS))).tolist(),
        "doubted": sum(row.status != "ok" for row in verdicts),
        "collapsed": bool(trained.warnings),
        "steps": checkpoint["step"],
        "minutes": checkpoint["seconds"] / 60,
    }
    write_json(folder / "result.json", result)


def draw_translations(hearts: Path, output: Path) -> None:
    """Rows: real bSSFP, its translation by joint training alone, and the real LGE of the same patients."""
    patients = SCORED[:6]
    folder = output / "gan-only"
    source = copy_patients(hearts / "bssfp", folder / "source", patients, "images") / "images"
    susan.translate(source, folder / "translated", model=folder / "run")
    rows = []
    for origin in (source, folder / "translated", hearts / "lge" / "images"):
        volumes = [read_scan(case).array for case in find_cases(origin) if int(case.name[7:9]) in patients]
        slices = [volume[..., volume.shape[2] // 3] for volume in volumes]
        rows.append([np.interp(one, np.percentile(one, [0.5, 99.5]), [0, 255]) for one in slices])
    Image.fromarray(np.block(rows).astype(np.uint8)).save(output / "translations.jpg", quality=88)


def print_table(output: Path) -> None:
    by_title: dict[str, list[dict[str, Any]]] = {}
    for name, arm in ARMS.items():
        if (output / name / "result.json").exists():
            by_title.setdefault(arm.title, []).append(read_json(output / name / "result.json"))
    print("| Training | Mean Dice | Myocardium | LV | RV | Marked `check` | Steps | Minutes |\n" + "|---" * 8 + "|")
    for title, results in by_title.items():
        dice = np.concatenate([result["dice"] for result in results])
        cells = [title + (" (reported a collapse)" if any(result["collapsed"] for result in results) else "")]
        cells += [f"{value:.4f}" for value in (dice.mean(), *dice.mean(0))]
        cells += [f"{sum(result['doubted'] for result in results)} of {len(dice)}"]
        cells += [str(results[0]["steps"]), f"{results[0]['minutes']:.0f}"]
        print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument(
        "--arms",
        nargs="*",
        choices=ARMS,
        default=[name for name in ARMS if name != "ten-minutes"],
        help="with none, only print the table",
    )
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time")
    parser.add_argument("--threads", default="1", help="of each run")
    options = parser.parse_args()
    if "SUSAN_DATA" not in os.environ:
        parser.error("SUSAN_DATA is not set")
    hearts = Path(os.environ["SUSAN_DATA"], "heart")
    os.environ["OMP_NUM_THREADS"] = options.threads
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        list(pool.map(partial(measure, hearts, options.output), options.arms))
    if (options.output / "gan-only" / "result.json").exists():
        draw_translations(hearts, options.output)
    print_table(options.output)


if __name__ == "__main__":
    main()
