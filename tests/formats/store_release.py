"""Store a small example of every format that a release writes, for the tests of later releases to open.

    PYTHONPATH=RELEASE/bundle:tests python tests/formats/store_release.py /tmp/susan

RELEASE is a checkout of the release. The examples hold the path of the work folder, so give a neutral one.
"""

import json
import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import nibabel as nib
import numpy as np
from PIL import Image
from torch.optim.optimizer import register_optimizer_step_post_hook

import susan
from phantom import simulate_knee
from susan.study.stages import Settings, Study

TINY = {
    "network_def#widths": [8, 12],
    "forward_def#widths": [4, 4],
    "discriminator_x#widths": [4, 4],
    "pixel_mm": 2.5,
    "patch": 32,
    "learning_rate": 0.01,
    "validation_batches": 1,
    "precision": "float32",
    "self_training#least_steps": 0,
    "train#handlers#2#steps": 3,
}
SYNTHESIS = {"network_def#widths": [4, 4], "patch": 16, "validation_batches": 1, "precision": "float32", "focus": None}
KEPT = (
    "inputs/**/*",
    "export.zip",
    *(f"{run}/{part}" for run in ("trained", "synthesis") for part in ("run.json", "configs/*", "models/*")),
    "trained/checkpoints/forward.pt",
    *(f"unfinished/{part}" for part in ("run.json", "configs/*", "checkpoints/last.pt")),
    "unbroken/models/model.pt",
    *(f"adapted/{part}" for part in ("run.json", "configs/*")),
    *(f"{folder}/**/*" for folder in ("batch", "anonymised", "studies")),
    "anonymised-key.csv",
    *(f"study/{part}" for part in ("study.json", "table3.csv", "stages/*")),
)


def save(path, array, affine):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(array.astype(np.uint8), affine), path)


def write_inputs():
    """The images have few grey levels, which keeps their files small."""
    for contrast, seeds in (("source", range(2)), ("target", range(10, 16))):
        for seed in seeds:
            image, labels = simulate_knee(seed, contrast, 48)
            save(f"inputs/{contrast}/images/knee{seed}.nii.gz", image.array // 40, image.grid.affine)
            save(f"inputs/{contrast}/labels/knee{seed}.nii.gz", labels.array, image.grid.affine)
    for side, slices in (("from", 12), ("to", 24)):
        image, _ = simulate_knee(0, "target", 48, slices)
        save(f"inputs/{side}/knee0.nii.gz", image.array // 40, image.grid.affine)
    Path("inputs/tiny.json").write_text(json.dumps(TINY, indent=2))
    Path("inputs/synthesis.json").write_text(json.dumps(SYNTHESIS, indent=2))


def train(run, steps):
    susan.train("inputs/source", "inputs/target", run, recipe="inputs/tiny.json", max_steps=steps, device="cpu")


def write_runs():
    train("trained", 120)
    susan.export("trained", "export.zip")
    train("unbroken", 6)
    updates = []

    def interrupt_the_fifth_step(*_):
        updates.append(1)
        if len(updates) > 4 * 3:  # a step has three optimisers
            raise KeyboardInterrupt

    with register_optimizer_step_post_hook(interrupt_the_fifth_step), suppress(KeyboardInterrupt):
        train("unfinished", 6)


def write_batches():
    """In each batch, the mask of knee0 is then edited by hand. In the studies folder, knee1 is corrected as well."""
    for folder, name in (("batch", "knee0"), ("anonymised", "case-0001")):
        susan.segment("inputs/source/images", folder, model="trained", anonymise=folder == "anonymised")
        shutil.copyfile("inputs/source/labels/knee0.nii.gz", f"{folder}/{name}_seg.nii.gz")
    susan.review("batch", "studies")
    index = json.loads(Path("studies/datastore_v2.json").read_text())
    (key,) = (key for key in index["objects"] if key.endswith("knee1"))
    shutil.copyfile("inputs/source/labels/knee1.nii.gz", f"studies/labels/final/{key}.nii.gz")
    index["objects"][key]["labels"]["final"] = {"ext": ".nii.gz", "info": {"name": f"{key}.nii.gz"}}
    Path("studies/datastore_v2.json").write_text(json.dumps(index, indent=2))


def write_synthesis():
    susan.synthesis_train("inputs/from", "inputs/to", "synthesis", recipe="inputs/synthesis.json", max_steps=20)
    susan.synthesis_apply("inputs/from", "synthetic", model="synthesis")


def write_study():
    Study(Path("study"), Settings(max_steps=1), "cpu", jobs=1).run(Path("inputs/source"), Path("inputs/target"))


def write_adapted():
    susan.adapt("inputs/target/images/knee10.nii.gz", "adapted", max_steps=2)


def store(path, copy):
    """Pictures would be most of the bytes. They are shrunk, or taken out of a page."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".html":
        copy.write_text(re.sub(r"base64,[\w+/=]+", "base64,", path.read_text()))
    elif path.suffix == ".jpeg":
        Image.open(path).resize((48, 16)).save(copy)
    else:
        shutil.copyfile(path, copy)


def main():
    stored = Path(__file__).resolve().with_name(susan.__version__)
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    os.chdir(sys.argv[1])
    for last, write in (
        ("inputs", write_inputs),
        ("unfinished", write_runs),
        ("studies", write_batches),
        ("study/table3.csv", write_study),
        ("synthetic", write_synthesis),
        ("adapted", write_adapted),
    ):
        if not Path(last).exists():
            write()
    for path in (path for pattern in KEPT for path in Path().glob(pattern) if path.is_file()):
        if not path.name.endswith(".nii.gz"):  # tests make their own scans and masks
            store(path, stored / path)


if __name__ == "__main__":
    main()
