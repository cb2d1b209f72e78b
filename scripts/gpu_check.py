"""Run the CUDA tests and a short benchmark, and write their table to OUTPUT/gpu-check.md. For Linux.

All scans are simulated, so this needs no network, no real data and no elastix.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from benchmark import format_table, probe

from susan.io.atomic import write_bytes, write_text
from susan.io.nifti import encode_nifti
from susan.knee.simulation.scans import Protocol, draw_knee, scan_knee, write_scan
from susan.registration.resample import upsample
from susan.runtime.installation import shipped

ROOT = Path(__file__).resolve().parents[1]
TSE = Protocol("pd-fs", spacing_mm=4.8, field_mm=160)
TSE_PIXEL_MM = 0.3
PAPER_STEPS = 36_700
KNEES = 2  # the knee recipe would first spend minutes on drawing its fifty


def run_tests(device: str) -> tuple[bool, str]:
    """Return whether the CUDA tests passed, and pytest's summary."""
    command = [sys.executable, "-m", "pytest", "-q", "tests/runtime/test_cuda.py"]
    if device != "cpu":
        command.append("--cuda")
    result = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(result.stdout, file=sys.stderr)
    return result.returncode == 0, result.stdout.splitlines()[-1]


def simulate(folder: Path, copies: int) -> str:
    """Write a source, a target and a batch of `copies` scans, all of one knee. Return the shape of such a scan."""
    knee = draw_knee(shipped("shape.npz"), 0, "sagittal")
    write_scan(folder / "source", "knee", *scan_knee(knee, Protocol("spgr-fs"), 1))
    image, _ = scan_knee(knee, TSE, 2)
    write_scan(folder / "target", "knee", image, None)
    fine = upsample(image, np.array([TSE.spacing_mm, TSE_PIXEL_MM, TSE_PIXEL_MM]))
    fine.array = fine.array.clip(min=0).astype(np.int16)
    for number in range(copies):
        write_bytes(folder / "scans" / f"{number}.nii.gz", encode_nifti(fine))
    return " x ".join(map(str, fine.grid.shape))


def measure(folder: Path, device: str, copies: int, steps: int) -> Iterator[list[str]]:
    """Yield the rows of the benchmark."""
    shape = simulate(folder, copies)
    seconds = probe("speed_probe.py", "segment", folder, device)["seconds"] / copies
    yield [f"Segmenting a simulated TSE of {shape} voxels, in a batch of {copies}", f"{seconds:.2f} s a scan"]
    scans = {"source_dir": str(folder / "source"), "target_dir": str(folder / "target")}
    for recipe, settings in (("default", scans), ("paper", scans), ("knee", {"knees#pool": KNEES})):
        run = probe("speed_probe.py", "steps", folder / "run", device, recipe, steps, "auto", json.dumps(settings))
        inside = f"{1 - run['outside']:.0%} in the networks' passes"
        yield [f"A step of the `{recipe}` recipe, {run['precision']}", f"{run['seconds']:.3f} s, {inside}"]
        if recipe == "paper":
            yield [
                f"The paper's {PAPER_STEPS:,} steps at that rate",
                f"{run['seconds'] * PAPER_STEPS / 60:.0f} minutes",
            ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--device", default="cuda", help="cpu rehearses the check without a GPU")
    parser.add_argument("--scans", type=int, default=40, help="in the timed batch")
    parser.add_argument("--steps", type=int, default=200, help="that are timed of each recipe")
    options = parser.parse_args()
    is_rehearsal = options.device == "cpu"
    if not is_rehearsal and not torch.cuda.is_available():
        parser.exit(2, f"torch {torch.__version__} finds no GPU. See the README for installing a CUDA build.\n")
    name = "The CPU, not a GPU" if is_rehearsal else torch.cuda.get_device_name(options.device)
    passed, summary = run_tests(options.device)
    table = [["Check", "Result"], ["Device", f"{name}, with torch {torch.__version__}"], ["CUDA tests", summary]]
    try:
        with tempfile.TemporaryDirectory() as folder:
            table.extend(measure(Path(folder), options.device, options.scans, options.steps))
    except subprocess.CalledProcessError:
        table.append(["The rest of the benchmark", "failed; the cause is in the command's output"])
        passed = False
    write_text(options.output / "gpu-check.md", format_table(table) + "\n")
    print(format_table(table))
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
