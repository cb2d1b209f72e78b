"""Rebuild models/shape.npz and models/model.pt. The same command again resumes.

SUSAN_DATA names a folder with knee-labels/dess and knee-labels/sagittal; see docs/knee-model.md.
"""

import argparse
import logging
import os
import shutil
from pathlib import Path

import susan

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
