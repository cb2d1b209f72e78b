"""Rebuild the files in models/. The same command again resumes.

SUSAN_DATA names a folder with knee-labels/dess and knee-labels/sagittal; see docs/knee-model.md.
"""

import argparse
import logging
import os
import shutil
from pathlib import Path

import shape_profiles

import susan
from susan.io.atomic import write_bytes
from susan.runtime.installation import shipped
from susan.runtime.workflows import Workflow, recipe_configs

# These sagittal knees belong to people who are in the DESS set too.
REPEATED = {8, 20, 22, 24, 36, 39, 46, 83, 94, 142, 241, 253, 312, 344}


def gather_people(labels: Path, folder: Path) -> Path:
    """One label map a person: the first DESS visit, else the sagittal one."""
    visits = {path.name.partition("_")[0]: path for path in sorted(labels.glob("dess/*.nii.gz"), reverse=True)}
    others = [path for path in labels.glob("sagittal/*.nii.gz") if int(path.name[4:7]) not in REPEATED]
    folder.mkdir(parents=True, exist_ok=True)
    for path in [*visits.values(), *others]:
        shutil.copyfile(path, folder / path.name)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the label maps and the training run")
    work = parser.parse_args().work
    if "SUSAN_DATA" not in os.environ:
        parser.error("SUSAN_DATA is not set")
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    if not (work / "shape.npz").exists():
        people = gather_people(Path(os.environ["SUSAN_DATA"], "knee-labels"), work / "people")
        print(susan.shape_build(people, work / "shape.npz"))
    write_bytes(shipped("shape.npz"), (work / "shape.npz").read_bytes())
    shape_profiles.main()
    outcome = Workflow(recipe_configs("knee"), output_dir=work / "run").execute()
    print(outcome)
    if outcome.warnings:
        raise SystemExit("The shipped weights are left as they were.")
    write_bytes(shipped("model.pt"), (work / "run" / "models" / "model.pt").read_bytes())


if __name__ == "__main__":
    main()
