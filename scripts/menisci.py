"""Score the menisci on scans simulated from the own drawn menisci of people who are held out of the shape model.

SUSAN_DATA names a folder with knee-labels. The same command again resumes.
"""

import argparse
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from knee_model import gather_people

import susan
from susan.analysis.metrics import dice
from susan.cases.selection import find_cases
from susan.io.case import Case
from susan.io.labels import read_labels
from susan.io.volume import Volume
from susan.knee.shape.build import register_knee
from susan.knee.shape.cohort import held_out_people, read_knee
from susan.knee.shape.model import Knee, ShapeModel, load_shape_model
from susan.knee.shape.surfaces import labels_at
from susan.knee.shape.template import CORNER, MENISCUS, SHAPE, signed_distance
from susan.knee.simulation.fine_scans import scan_finely
from susan.knee.simulation.scans import Protocol, draw_knee, labels_of, write_scan
from susan.runtime.installation import shipped

PEOPLE = 9
FAMILIES = ("pd-fs", "pd", "t2-fs", "t1")
PLATEAU = slice(-CORNER[2] - 20, -CORNER[2] + 20)  # the template's layers that can hold a meniscus


def own_knee(model: ShapeModel, labels: Volume) -> Knee:
    found = register_knee(model.bones, labels)
    voxels = (np.moveaxis(np.indices(SHAPE), 0, -1) + CORNER)[:, :, PLATEAU]
    points = model.bones[1].unwarped(voxels.reshape(-1, 3), found.knee.warps[1]).reshape(voxels.shape)
    inside = np.zeros(SHAPE, bool)
    inside[:, :, PLATEAU] = labels_at(labels, found.pose, points) == MENISCUS
    return replace(found.knee, menisci=signed_distance(inside))


def simulate(output: Path) -> None:
    cases = find_cases(gather_people(Path(os.environ["SUSAN_DATA"], "knee-labels"), output / "people"))
    held_out = held_out_people(cases)
    drawn = (read_knee(case) for case in cases if (case.subject or case.name) in held_out)
    people = zip(range(PEOPLE), (labels for labels in drawn if (labels.array == MENISCUS).any()), strict=False)
    for number, labels in people:
        if not (output / f"{number:02}.npz").exists():
            plane = "coronal" if number % 3 == 2 else "sagittal"
            knee = own_knee(load_shape_model(shipped("shape.npz")), labels)
            tissue = draw_knee(shipped("shape.npz"), 9000 + number, plane, [], knee, layers=True)
            scan = scan_finely(tissue, Protocol(FAMILIES[number % len(FAMILIES)], plane, field_mm=130), number)
            write_scan(output, f"{number:02}", scan.image, None)
            menisci = labels_of(scan.codes, MENISCUS) == MENISCUS
            np.savez_compressed(output / f"{number:02}.npz", menisci)
            volumes = [
                one.sum() * grid.spacing.prod() / 1000
                for one, grid in ((labels.array == MENISCUS, labels.grid), (menisci, scan.image.grid))
            ]
            print("Drawn {:.1f} ml, simulated {:.1f} ml".format(*volumes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    output = parser.parse_args().output
    simulate(output)
    scores = []
    for row in susan.segment(output / "images", output / "masks", menisci=True).rows:
        mask = read_labels(Case(row.case, output / "masks" / row.mask)).array
        scores.append(dice(mask >= MENISCUS, np.load(output / f"{row.case}.npz")["arr_0"]))
    print(f"Both menisci, {len(scores)} people: Dice {np.mean(scores):.3f} ({min(scores):.3f} to {max(scores):.3f})")


if __name__ == "__main__":
    main()
