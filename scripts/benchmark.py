"""Measure time and memory, beside nnU-Net, and write the tables in docs/results.md. For Linux, on an idle machine.

SUSAN_DATA names a folder with knee-scans and heart. nnU-Net is installed into OUTPUT/nnunet.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

import nibabel as nib
import numpy as np

from susan.cases.selection import find_cases
from susan.io.atomic import write_bytes, write_json, write_text
from susan.io.nifti import encode_nifti
from susan.io.read import read_scan
from susan.io.volume import Volume
from susan.registration.resample import upsample

PAGE = Path(__file__).parents[1] / "docs/results.md"
NNUNET = "nnunetv2==2.8.1"
BATCH = {"TSE": 10, "DESS": 4}
DESS_SHAPE = np.array([384, 384, 160])
DESS_MM = np.array([0.3646, 0.3646, 0.7])
HEARTS = 35
ONE_KNEE = json.dumps({"knees#pool": 1})  # so that no knee is drawn during the timed steps
Table = list[list[str]]


class Benchmark:
    """Each public method measures one table of docs/results.md."""

    def __init__(self, output: Path, device: str, rounds: int) -> None:
        self.output = output
        self.device = device
        self.rounds = rounds
        self.data = Path(os.environ["SUSAN_DATA"])
        self.scans = {"TSE": self.data / "knee-scans/tse-fs/image.nii.gz", "DESS": output / "dess.nii.gz"}

    def peers(self) -> Table:
        """In each round and for each scan: SUSAN, 2d, SUSAN again, 3d_fullres."""
        python = self._nnunet()
        self._write_dess()
        table = [["Scan", "Program", "Seconds a scan", "Of them in the network", "Times SUSAN's", "Peak GB"]]
        for name, scan in self.scans.items():
            ours = []
            theirs = dict[str, list[Any]]()
            for configuration in ("2d", "3d_fullres") * self.rounds:
                ours.append(self._segment(scan, BATCH[name]))
                options = self._dataset(name, scan), configuration, self.device, len(os.sched_getaffinity(0))
                theirs.setdefault(configuration, []).append(probe("nnunet_peer.py", *options, python=python))
            own = median(run["seconds"] for run in ours) / BATCH[name]
            table.append([name, "SUSAN", f"{own:.2f}", "", "1", f"{max(run['gb'] for run in ours):.2f}"])
            for configuration, runs in theirs.items():
                seconds, network, gb = (median(run[key] for run in runs) for key in ("seconds", "network", "gb"))
                title = f"nnU-Net `{configuration}`, patch {' x '.join(map(str, runs[0]['patch']))}"
                table.append([name, title, f"{seconds:.1f}", f"{network:.1f}", f"{seconds / own:.1f}", f"{gb:.2f}"])
            reading = timed(partial(read_with_nibabel, scan), 9)
            table.append([name, "nibabel, reading alone", f"{reading:.3f}", "", f"1 / {own / reading:.1f}", ""])
        return table

    def start(self) -> Table:
        commands: dict[str, list[Any]] = {"susan --help": [str(Path(sys.executable).with_name("susan")), "--help"]}
        commands['python -c "import monai"'] = [sys.executable, "-c", "import monai"]
        commands["susan segment TSE"] = [commands["susan --help"][0], "segment", self.scans["TSE"], self.output / "one"]
        times: dict[str, list[float]] = {name: [] for name in commands}
        for name in list(commands) * 3:
            self._emptied("one")
            times[name].append(timed(partial(subprocess.check_output, commands[name])))
        return [["Command", "Seconds"], *([f"`{name}`", f"{median(own):.2f}"] for name, own in times.items())]

    def commands(self) -> Table:
        from command_times import time_commands  # it loads torch, which the other parts leave to their own processes

        return time_commands(self.data / "knee-scans", self._emptied("commands"))

    def label(self) -> Table:
        """It needs `make install-label`."""
        seconds = probe("label_times.py", self._emptied("label"), python=PAGE.parents[1] / ".venv-label/bin/python")
        return [["MONAI Label", "Seconds"], *([name, f"{own:.1f}"] for name, own in seconds.items())]

    def growth(self) -> Table:
        table = [["Job", "Scans", "Seconds", "Peak GB"]]
        for count in (4, 40):
            run = self._segment(self.scans["TSE"], count)
            table.append(["Segmenting the TSE", str(count), f"{run['seconds']:.1f}", f"{run['gb']:.2f}"])
        for copies in (1, 10):
            run = probe("speed_probe.py", "train", *self._hearts(copies), self.device, "default", 50)
            table.append(
                ["Training 50 steps on hearts", str(2 * HEARTS * copies), f"{run['seconds']:.1f}", f"{run['gb']:.2f}"]
            )
        return table

    def steps(self) -> Table:
        table = [["Recipe", "Precision", "Seconds a step", "Outside the networks' passes"]]
        for recipe, count in (("default", 100), ("paper", 200 if self.device != "cpu" else 3)):
            # The default recipe would compile again when self-training starts, within the timed steps.
            for mode in ("auto", "float32", *["compiled"] * (recipe == "paper" and self.device != "cpu")):
                source, target, folder = self._hearts(1)
                data = json.dumps({"source_dir": str(source), "target_dir": str(target), "labels": "myo,lv,rv"})
                run = probe("speed_probe.py", "steps", folder, self.device, recipe, count, mode, data)
                table.append([recipe, run["precision"], f"{run['seconds']:.3f}", f"{run['outside']:.1%}"])
        run = probe("speed_probe.py", "steps", self._emptied("knee"), self.device, "knee", 42, "auto", ONE_KNEE)
        table.append(["knee", run["precision"], f"{run['seconds']:.3f}", f"{run['outside']:.1%}"])
        return table

    def _segment(self, scan: Path, count: int) -> dict[str, float]:
        folder = self._emptied("segment")
        for number in range(count):
            write_bytes(folder / "scans" / f"{number}.nii.gz", scan.read_bytes())
        return probe("speed_probe.py", "segment", folder, self.device)

    def _hearts(self, copies: int) -> tuple[Path, Path, Path]:
        folder = self._emptied("hearts")
        for path in (self.data / "heart").glob("*/*/*.nii.gz"):
            for number in range(copies):
                write_bytes(folder / path.parts[-3] / path.parts[-2] / f"{number}-{path.name}", path.read_bytes())
        return folder / "bssfp", folder / "lge", folder / "run"

    def _emptied(self, name: str) -> Path:
        shutil.rmtree(self.output / name, ignore_errors=True)
        return self.output / name

    def _write_dess(self) -> None:
        """A real DESS, interpolated to the grid of the OAI's."""
        scan = upsample(read_scan(find_cases(self.data / "knee-scans/dess-fse-pair/dess.nii.gz")[0]), DESS_MM)
        corner = (scan.array.shape - DESS_SHAPE) // 2
        array = scan.array[*map(slice, corner, corner + DESS_SHAPE)].clip(min=0).astype(np.int16)
        write_bytes(self.scans["DESS"], encode_nifti(Volume(array, scan.grid.box(corner, DESS_SHAPE))))

    def _dataset(self, name: str, scan: Path) -> Path:
        """For nnU-Net's planner: the scan, with the mask that SUSAN has just made."""
        folder = self.output / name / "raw/Dataset001_Knee"
        write_bytes(folder / "imagesTr/knee_0000.nii.gz", scan.read_bytes())
        write_bytes(folder / "labelsTr/knee.nii.gz", (self.output / "segment/masks/0_seg.nii.gz").read_bytes())
        labels = {"background": 0} | {f"label {label}": label for label in range(1, 5)}
        about = {"channel_names": {"0": "MRI"}, "labels": labels, "numTraining": 1, "file_ending": ".nii.gz"}
        write_json(folder / "dataset.json", about)
        return self.output / name

    def _nnunet(self) -> Path:
        python = self.output / "nnunet/bin/python"
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
        torch = f"torch=={version('torch').partition('+')[0]}"
        subprocess.run([python, "-m", "pip", "install", "--quiet", torch, NNUNET], check=True)
        return python


def probe(script: str, *arguments: object, python: Path | str = sys.executable) -> dict[str, Any]:
    """Run a script in a process of its own, and return the figures on its last line."""
    output = subprocess.check_output([python, Path(__file__).with_name(script), *map(str, arguments)], text=True)
    print(script, arguments, last := output.splitlines()[-1], file=sys.stderr)
    return json.loads(last)


def format_table(table: Table) -> str:
    """Return a table in Markdown. Its first row is the heading."""
    head, *rows = (f"| {' | '.join(row)} |" for row in table)
    return "\n".join([head, "|---" * len(table[0]) + "|", *rows])


def read_with_nibabel(path: Path) -> None:
    image: Any = nib.load(path)
    image.get_fdata()


def timed(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["peers", "start", "commands", "label", "growth", "steps"]
    parser.add_argument("output", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    benchmark = Benchmark(options.output.resolve(), options.device, options.rounds)
    for part in options.parts:
        table = format_table(getattr(benchmark, part)())
        print(table)
        write_text(PAGE, re.sub(rf"(<!-- {part} -->\n)(\|.*\n)*", rf"\g<1>{table}\n", PAGE.read_text()))


if __name__ == "__main__":
    main()
