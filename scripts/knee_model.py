"""Rebuild the files in models/. The same command again resumes.

SUSAN_DATA names a folder with knee-labels and knee-scans; see docs/knee-model.md.
"""

import argparse
import logging
import os
import re
import shutil
from pathlib import Path
from typing import Any

import shape_profiles
from real_scans import SCANS

import susan
from susan.cases.inputs import chosen_scans
from susan.io.atomic import write_bytes, write_text
from susan.io.nifti import encode_nifti
from susan.io.read import read_scan
from susan.runtime.allocator import keep_freed_memory
from susan.runtime.installation import BUNDLE_ROOT, shipped
from susan.runtime.workflows import Workflow, recipe_configs

# These sagittal knees belong to people who are in the DESS set too.
REPEATED = {8, 20, 22, 24, 36, 39, 46, 83, 94, 142, 241, 253, 312, 344}
TRAINED_ON = ("dess", "fse", "first-echo", "late-echo", "pd-fs")  # the other real scans are for scoring alone
STAGES = ("shape", "bones", "cartilage", "real")
CARTILAGE_WIDTHS = [32, 64, 96, 128]  # of a new second stage
# These batches are sized for a large GPU, with 16 cores that draw knees and coarse patches.
LARGE = {"checkpoint_steps": 2000, "validations": 6, "schedule#reserve_seconds": 0}
LARGE_BONES = LARGE | {
    "batch_size": 16,
    "train#trainer#patches#share": 2.5,
    "train#dataset#knee_steps": 36,
    "loaders": 7,
    "knees#pool": 40,
}
LARGE_CARTILAGE = LARGE | {
    "cartilage_patch": 128,
    "cartilage_batches#simulated#batch_size": 96,
    "cartilage_batches#simulated#reuse": 2,
    "cartilage_batches#simulated#knee_steps": 64,
    "knees#pool": 24,
    "cartilage_batches#real": 8,
    "cartilage_validation#simulated#size": 128,
    "knees#drawers": 3,
}


def gather_people(labels: Path, folder: Path) -> Path:
    """One label map a person: the first DESS visit, else the sagittal one."""
    visits = {path.name.partition("_")[0]: path for path in sorted(labels.glob("dess/*.nii.gz"), reverse=True)}
    others = [path for path in labels.glob("sagittal/*.nii.gz") if int(path.name[4:7]) not in REPEATED]
    folder.mkdir(parents=True, exist_ok=True)
    for path in [*visits.values(), *others]:
        shutil.copyfile(path, folder / path.name)
    return folder


def gather_scans(scans: Path, folder: Path) -> Path:
    for name in TRAINED_ON:
        path, echo = SCANS[name]
        if not (folder / f"{name}.nii.gz").exists():
            write_bytes(folder / f"{name}.nii.gz", encode_nifti(read_scan(chosen_scans(scans / path, echo=echo)[0])))
    return folder


def label_late_echo(scans: Path, work: Path) -> Path:
    """Give the late echo the mask of the first, in which deep cartilage still has signal. Both lie on one grid."""
    label = work / "labelled/late-echo.nii.gz"
    if not label.exists():
        (row,) = susan.segment(scans / "first-echo.nii.gz", work / "first-echo").rows
        write_bytes(label, (work / "first-echo" / row.mask).read_bytes())
    return label.parent


def build_shapes(data: Path, work: Path) -> None:
    if not (work / "shape.npz").exists():
        print(susan.shape_build(gather_people(data / "knee-labels", work / "people"), work / "shape.npz"))
    write_bytes(shipped("shape.npz"), (work / "shape.npz").read_bytes())
    shape_profiles.main()


def train(recipe: str, run: Path, weights: str, **settings: Any) -> None:
    """Train into `run`, and ship its file `weights`."""
    outcome = Workflow(recipe_configs(recipe), output_dir=run, **settings).execute()
    print(outcome)
    if outcome.warnings:
        raise SystemExit("The shipped weights are left as they were.")
    write_bytes(shipped(weights), (run / "models" / weights).read_bytes())


def fit_inference_config() -> None:
    """Make the shipped configs build the second stage that has just been shipped."""
    path = BUNDLE_ROOT / "configs/inference.json"
    write_text(path, re.sub(r'(?<=CartilageNet", "widths": )\[.*?\]', str(CARTILAGE_WIDTHS), path.read_text("utf-8")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the label maps and the training runs")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES, help="each starts from models/")
    parser.add_argument("--device")
    parser.add_argument("--large", action="store_true", help="batches for a large GPU with 16 cores")
    parser.add_argument("--max_steps", type=int, help="of each training")
    parser.add_argument("--max_minutes", type=float, help="of each training")
    options = parser.parse_args()
    if "SUSAN_DATA" not in os.environ:
        parser.error("SUSAN_DATA is not set")
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    keep_freed_memory()
    data = Path(os.environ["SUSAN_DATA"])
    work = options.work
    limits = {"device": options.device, "max_steps": options.max_steps, "max_minutes": options.max_minutes}
    bones = limits | (LARGE_BONES if options.large else {})
    cartilage = limits | (LARGE_CARTILAGE if options.large else {})
    for stage in (stage for stage in STAGES if stage in options.stages and not (work / f"{stage}.done").exists()):
        if stage == "shape":
            build_shapes(data, work)
        elif stage == "bones":
            train("knee", work / stage, "model.pt", **bones)
        elif stage == "cartilage":
            untrained = {"cartilage_widths": CARTILAGE_WIDTHS, "cartilage_start": "@cartilage_def"}
            train("knee,adapt,cartilage", work / stage, "cartilage.pt", **untrained, **cartilage)
            fit_inference_config()
        else:
            scans = gather_scans(data / "knee-scans", work / "scans")
            folders = {"target_dir": scans, "labelled_dir": label_late_echo(scans, work)}
            train(
                "knee,adapt,cartilage",
                work / stage,
                "cartilage.pt",
                seed=1,
                cartilage_rate=0.0015,
                **folders,
                **cartilage,
            )
        (work / f"{stage}.done").touch()


if __name__ == "__main__":
    main()
