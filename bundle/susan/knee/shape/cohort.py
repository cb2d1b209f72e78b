"""Build a shape model from a folder of label maps, and judge it on people who are held out."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from susan.cases.pairing import role_folder
from susan.cases.selection import find_cases
from susan.errors import ScanError, UsageError
from susan.io.case import Case
from susan.io.labels import read_labels
from susan.io.volume import Volume
from susan.knee.menisci import LAST_LESION, with_joined_menisci
from susan.knee.shape.build import learn_modes, make_template, register_knee
from susan.knee.shape.model import ShapeModel
from susan.knee.shape.quality import measure_quality
from susan.knee.shape.template import NAMES

HOLD_OUT_EVERY = 10
LEAST_PEOPLE = 4
TEMPLATE_KNEES = 12  # with the finest voxels, and as many again from all
MAX_ERROR_MM = 2.0  # of a registration; 99 in 100 real label maps are below it
MAX_UNLIKE = 0.1  # with more of the knees above it, the template itself is in doubt


class BuiltModel(NamedTuple):
    model: ShapeModel
    quality: list[dict[str, float]]
    people: int
    held_out: list[str]
    warnings: list[str]


def build_shape_model(folder: Path) -> BuiltModel:
    """Return the model of the label maps in `folder`, with its quality on people who were held out.

    Raises:
        UsageError: Where there are too few people, a label map cannot be used, or many are far from the mean knee.
    """
    cases = [case for case in find_cases(folder) if not case.skipped and role_folder(case.name) != "images"]
    voxel_mm3 = {}
    faults = []
    for case in tqdm(cases, "Checking", unit="knee", leave=False, disable=None):
        try:
            voxel_mm3[case] = _read_whole_knee(case).grid.spacing.prod().round(2)
        except ScanError as error:
            faults.append(f"{case.name}: {error}")
    people = sorted({_person(case) for case in cases})
    if len(people) < LEAST_PEOPLE:
        faults.append(f"it takes label maps of {LEAST_PEOPLE} or more people; found {len(people)}")
    if faults:
        raise UsageError("\n  ".join(["no shape model can be built:", *faults]))
    held_out = held_out_people(cases)
    used = sorted((case for case in cases if _person(case) not in held_out), key=voxel_mm3.__getitem__)
    models = list(dict.fromkeys(used[:TEMPLATE_KNEES] + used[:: max(1, len(used) // TEMPLATE_KNEES)]))

    with tqdm(total=2 * len(models), desc="Template", leave=False, disable=None) as bar:
        bones, menisci = make_template([read_knee(case) for case in models], bar.update)
    found = {
        case: register_knee(bones, read_knee(case)) for case in tqdm(cases, "Registering", leave=False, disable=None)
    }
    unlike = [case for case in used if found[case].error_mm > MAX_ERROR_MM]
    listed = ", ".join(f"{case.name} ({found[case].error_mm:.1f} mm)" for case in unlike)
    if len(unlike) > MAX_UNLIKE * len(used):
        raise UsageError(f"these are far from the mean knee; check their labels and orientation: {listed}")
    used = [case for case in used if case not in unlike]
    model, shares = learn_modes(bones, menisci, [found[case].knee for case in used])
    rows = measure_quality(model, shares, [one for case, one in found.items() if _person(case) in held_out])
    warnings = [f"Left out, as far from the mean knee: {listed}"] if unlike else []
    return BuiltModel(model, rows, len({_person(case) for case in used}), held_out, warnings)


def held_out_people(cases: list[Case]) -> list[str]:
    """Return every tenth person in the order of their names, counted from the last."""
    return sorted({_person(case) for case in cases})[::-HOLD_OUT_EVERY][::-1]


def _person(case: Case) -> str:
    return case.subject or case.name


def read_knee(case: Case, label_map: dict[int, int] | None = None) -> Volume:
    """Return a label map as the models number it, with one label for both menisci."""
    labels = read_labels(case, LAST_LESION, label_map)
    return replace(labels, array=with_joined_menisci(labels.array))


def _read_whole_knee(case: Case) -> Volume:
    labels = read_knee(case)
    missing = [f"{name} ({label})" for label, name in enumerate(NAMES[:5], 1) if not np.any(labels.array == label)]
    if missing:
        raise ScanError(f"has no {', '.join(missing)}")
    return labels
