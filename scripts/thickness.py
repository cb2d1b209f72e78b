"""Measure `susan measure` and the thickness of predicted masks, for docs/results.md.

dess and tse need SUSAN_DATA, a folder with knee-labels and knee-scans. The same command again resumes.
"""

import argparse
import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

import susan
from susan.evaluation.agreement import measure_agreement
from susan.io.tables import read_table
from susan.knee.shape.model import load_shape_model
from susan.runtime.installation import shipped

KNEES = 20
THINNEST, THICKEST = 0.45, 1.1  # the factor on a knee's cartilage, in even steps
SPACING_MM, THICKNESS_MM = 3.6, 3.0
FAMILIES = ("pd-fs", "pd", "dess", "t2-fs")
NAMES = {2: "Femoral", 4: "Tibial", 6: "Patellar"}


def dess(output: Path, model: Path | None) -> None:
    rows = susan.measure(Path(os.environ["SUSAN_DATA"], "knee-labels/dess"), output, label_map="8:1,9:3,10:5").rows
    groups = defaultdict(list)
    for row in (row for row in rows if row.get("label") in NAMES):
        groups[row["label"], row["region"]].append(row)
    print("| Cartilage | Knees | Thickness | Volume | Covered | Denuded | People | Change |\n" + "|---" * 8 + "|")
    for (label, region), own in groups.items():
        own = [row for row in own if "thickness_mm" in row]
        visits = defaultdict(list)
        for row in own:
            visits[row["case"].partition("_")[0]].append(row["thickness_mm"])
        change = measure_agreement(*np.transpose([one for one in visits.values() if len(one) == 2]))
        cells = [f"{NAMES[label]}, {region}", len(own)]
        for column, scale, digits in (("thickness_mm", 1, 2), ("volume_mm3", 1e3, 1), ("covered_mm2", 100, 1)):
            low, middle, high = np.percentile([row[column] / scale for row in own], [5, 50, 95])
            cells.append(f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})")
        middle, high = np.percentile([100 * row["denuded_mm2"] / row["total_mm2"] for row in own], [50, 95])
        cells += [f"{middle:.1f} (to {high:.0f})", change.cases]
        cells.append(f"{change.bias:+.2f} ({change.low:+.2f} to {change.high:+.2f})")
        print(f"| {' | '.join(map(str, cells))} |")


def simulated(output: Path, model: Path | None) -> None:
    from susan.knee.simulation.fine_scans import scan_finely
    from susan.knee.simulation.scans import Protocol, draw_knee, write_scan

    shapes = load_shape_model(shipped("shape.npz"))
    for number, factor in enumerate(np.linspace(THINNEST, THICKEST, KNEES)):
        name = f"subject{number:02}_{SPACING_MM}mm"
        if (output / "knees/labels" / f"{name}.nii.gz").exists():
            continue
        knee = shapes.sample(np.random.default_rng(7000 + number))
        knee = replace(knee, thickness=[factor * one for one in knee.thickness])
        tissue = draw_knee(shipped("shape.npz"), 7000 + number, "sagittal", [], knee, layers=True)
        protocol = Protocol(FAMILIES[number % len(FAMILIES)], "sagittal", SPACING_MM, THICKNESS_MM, sequence=number)
        write_scan(output / "knees", name, *scan_finely(tissue, protocol, number)[:2])
    compare(output / "knees/images", output / "knees/labels", output, model)
    print_false_denuded(output, model)


def tse(output: Path, model: Path | None) -> None:
    folder = Path(os.environ["SUSAN_DATA"], "knee-scans/tse-fs")
    compare(folder / "image.nii.gz", folder / "label.nii.gz", output, model)


def results_folder(output: Path, model: Path | None) -> Path:
    return output / (model.name if model else "shipped")


def print_false_denuded(output: Path, model: Path | None) -> None:
    """Over the knees whose true cartilage has no denuded area."""
    true = susan.measure(output / "knees/labels", output / "true").rows
    found = read_table(results_folder(output, model) / "masks/measures.csv", ["case"])
    for label in (2, 4):
        sound = {
            row["case"] for row in true if (row["label"], row["region"], row.get("denuded_mm2")) == (label, "all", 0)
        }
        rows = [
            row for _, row in found if row["case"] in sound and (row["label"], row["region"]) == (str(label), "all")
        ]
        shares = [float(row["denuded_mm2"]) / float(row["total_mm2"]) for row in rows if row["total_mm2"]]
        print(f"{NAMES[label]}: {np.mean(shares):.2%} denuded, at most {max(shares):.2%}, in {len(shares)} sound knees")


def compare(scans: Path, references: Path, output: Path, model: Path | None) -> None:
    output = results_folder(output, model)
    print(susan.segment(scans, output / "masks", model=model).summary)
    print(susan.compare(references, output / "comparison", f"SUSAN={output / 'masks'}").summary)
    for _, row in read_table(output / "comparison/comparison_agreement.csv", ["measure"]):
        if row["measure"] == "thickness_mm":
            figures = "{:.2f} {:+.2f} ({:+.2f} to {:+.2f}), slope {:.2f}, ICC {:.2f}".format(
                *(float(row[key]) for key in ("reference_mean", "bias", "low", "high", "slope", "icc"))
            )
            print(NAMES[int(row["label"])], row["region"], f"{row['slice_mm']} mm, {row['cases']} cases:", figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {one.__name__: one for one in (dess, simulated, tse)}
    parser.add_argument("part", choices=parts)
    parser.add_argument("output", type=Path)
    parser.add_argument("--model", type=Path)
    options = parser.parse_args()
    parts[options.part](options.output / options.part, options.model)


if __name__ == "__main__":
    main()
