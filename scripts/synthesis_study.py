"""The experiment of the ISMRM 2019 abstract: segment true DESS, synthetic DESS and resampled TSE. It resumes.

--data holds train/tse, train/dess, test/tse, test/dess and test/labels, paired by name. Without it, pairs are
simulated, and SUSAN_DATA names a folder with knee-labels.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import numpy as np
from defects import stay_open, stay_visible
from matplotlib.figure import Figure
from simulated_pairs import simulate_pairs

import susan
from susan.analysis.metrics import dice
from susan.cases.selection import find_cases
from susan.io.atomic import write_bytes
from susan.io.case import Case
from susan.io.nifti import encode_nifti
from susan.io.read import read_scan, read_volume
from susan.io.tables import write_table
from susan.io.volume import Volume
from susan.registration.resample import resample
from susan.registration.rigid import align

METHODS = {"Shape model": susan.shape_fit, "Network": susan.segment}
IMAGES = {"tse": "Resampled TSE", "synthetic": "Synthetic DESS", "dess": "True DESS"}
CARTILAGES = {"femoral": 2, "tibial": 4}


def named(folder: Path) -> dict[str, Case]:
    return {case.name: case for case in find_cases(folder)} if folder.exists() else {}


def volume(path: Path) -> Volume:
    return read_volume(find_cases(path)[0])


def put_on_dess(test: Path, synthetic: Path, folder: Path) -> None:
    """All three images of each knee, on the grid of its DESS."""
    thick = named(test / "tse")
    for name, case in named(test / "dess").items():
        if (folder / "dess" / f"{name}.nii.gz").exists():
            continue
        dess = read_scan(case)
        tse = read_scan(thick[name])
        found = align(tse, dess)
        if found.fault:
            raise SystemExit(f"{name}: {found.fault}")
        moving = {"tse": tse, "synthetic": volume(synthetic / f"{name}_synthetic.nii.gz")}
        arrays = {kind: np.nan_to_num(resample(one, dess.grid, found.to_moving)) for kind, one in moving.items()}
        for kind, array in (arrays | {"dess": dess.array}).items():
            write_bytes(folder / kind / f"{name}.nii.gz", encode_nifti(Volume(array.clip(min=0), dess.grid)))


def scored(test: Path, output: Path) -> list[dict[str, Any]]:
    rows = []
    labels = named(test / "labels")
    codes = named(test / "codes")
    for method, segment in METHODS.items():
        for kind in IMAGES:
            masks = output / "masks" / method / kind
            for row in segment(output / "images" / kind, masks).rows:
                truth = read_volume(labels[row.case])
                mask = volume(masks / row.mask).on(truth.grid) if row.mask else 0 * truth.array
                scores = {name: dice(mask == label, truth.array == label) for name, label in CARTILAGES.items()}
                kept = stay_open(read_volume(codes[row.case]).array, mask) if codes else []
                rows.append(
                    {"method": method, "image": kind, "case": row.case, "status": row.status, "open": kept} | scores
                )
    return rows


def print_table(rows: list[dict[str, Any]]) -> None:
    print("| Method | Image | Median femoral Dice | Median tibial Dice | Defects open | Not ok |")
    for method in METHODS:
        medians = {}
        for kind, title in IMAGES.items():
            own = [row for row in rows if (row["method"], row["image"]) == (method, kind)]
            medians[kind] = np.median([[row[name] for name in CARTILAGES] for row in own], 0)
            kept = [one for row in own for one in row["open"]]
            doubtful = sum(row["status"] != "ok" for row in own)
            cells = [*(f"{value:.3f}" for value in medians[kind]), f"{sum(kept)} of {len(kept)}", str(doubtful)]
            print(f"| {method} | {title} | {' | '.join(cells)} |")
        gaps = medians["dess"] - medians["tse"]
        gains = medians["synthetic"] - medians["tse"]
        for name, gap, gain in zip(CARTILAGES, gaps, gains, strict=True):
            print(f"{method}, {name}: the gap is {gap:.3f}, and synthesis closes {gain / gap:.0%} of it")


def draw(rows: list[dict[str, Any]], test: Path, output: Path) -> None:
    """Box plots, and the knee with the median Dice on its synthetic image."""
    figure = Figure((12, 10), layout="constrained")
    top, bottom = figure.subfigures(2, 1, height_ratios=(1, 2), squeeze=False)[:, 0]
    panels = [(method, name) for method in METHODS for name in CARTILAGES]
    for axes, (method, name) in zip(top.subplots(1, len(panels), sharey=True), panels, strict=True):
        values = [[row[name] for row in rows if (row["method"], row["image"]) == (method, kind)] for kind in IMAGES]
        axes.boxplot(values)
        axes.set(
            title=f"{method}, {name}",
            xticklabels=[title.replace(" ", "\n") for title in IMAGES.values()],
            ylabel="Dice",
        )
    own = sorted(
        (row["femoral"], row["case"]) for row in rows if (row["method"], row["image"]) == ("Shape model", "synthetic")
    )
    case = own[len(own) // 2][1]
    truth = read_volume(named(test / "labels")[case])
    for column, (kind, title) in zip(bottom.subplots(2, 3).T, IMAGES.items(), strict=True):
        image = volume(output / "images" / kind / f"{case}.nii.gz")
        mask = volume(output / "masks" / "Shape model" / kind / f"{case}_seg.nii.gz")
        for axes, plane in zip(column, ("sagittal", "coronal"), strict=True):
            grey, ours, true = (one.in_slice_order(plane) for one in (image, mask, truth))
            index = (true == 4).sum((1, 2)).argmax()
            spacing = image.grid.sliced(plane).spacing
            axes.imshow(grey[index], "gray", vmax=np.percentile(grey, 99.7), aspect=spacing[1] / spacing[2])
            for labels, colour in ((true, "gold"), (ours, "deepskyblue")):
                axes.contour(np.isin(labels[index], (2, 4)), [0.5], colors=colour, linewidths=0.6)
            row = np.argwhere(true[index] == 4)[:, 0].mean()
            axes.set_ylim(row + 25 / spacing[1], row - 45 / spacing[1])
            axes.set_axis_off()
        column[0].set_title(title)
    bottom.supxlabel("Cartilage in the reference (yellow) and from the shape model (blue)")
    figure.savefig(output / "synthesis.jpg", dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--max_steps", type=int)
    options = parser.parse_args()
    output = options.output
    data = options.data or options.output / "simulated"
    if not options.data:
        if "SUSAN_DATA" not in os.environ:
            parser.error("give --data, or set SUSAN_DATA")
        simulate_pairs(data, Path(os.environ["SUSAN_DATA"], "knee-labels"))
    train = data / "train"
    test = data / "test"
    run = output / "run"
    names = [set(named(test / kind)) for kind in ("tse", "dess", "labels")]
    if odd := set.union(*names) - set.intersection(*names) or not names[0]:
        parser.error(f"test/tse, test/dess and test/labels must hold the same names, and some: {odd}")
    print(susan.synthesis_train(train / "tse", train / "dess", run, recipe=options.recipe, max_steps=options.max_steps))
    print(susan.synthesis_apply(test / "tse", output / "synthetic", model=run))
    put_on_dess(test, output / "synthetic", output / "images")
    rows = scored(test, output)
    write_table(output / "dice.csv", ("method", "image", "case", "status", *CARTILAGES), rows)
    print_table(rows)
    visible = []
    for name, case in named(test / "codes").items():
        images = (volume(output / "images" / kind / f"{name}.nii.gz").array for kind in ("synthetic", "dess"))
        visible += stay_visible(read_volume(case).array, *images)
    if visible:
        print(f"Defects that keep half their contrast in the synthetic image: {sum(visible)} of {len(visible)}")
    draw(rows, test, output)


if __name__ == "__main__":
    main()
