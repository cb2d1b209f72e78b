"""Time every other command once, on a small and a large real scan, from the shell and from Python."""

import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

from combine import write_exam
from real_scans import TIMED as SCANS

import susan
from susan.io.atomic import write_bytes
from susan.io.case import Case
from susan.io.read import read_volume

ATLAS = "t1/knee4.nii.gz"
COPIES = 8  # of each mask, for the commands that score


class Call(NamedTuple):
    command: str
    arguments: list[Path | str]
    options: dict[str, Any]

    def from_python(self) -> None:
        getattr(susan, self.command.replace(" ", "_"))(*self.arguments, **self.options)

    def from_shell(self) -> None:
        options = [f"--{name}={value}" for name, value in self.options.items()]
        words = [Path(sys.executable).with_name("susan"), *self.command.split(), *self.arguments, *options]
        subprocess.run(words, check=True, capture_output=True)


def prepare(scans: Path, folder: Path) -> None:
    """Write the inputs: each scan with its mask, an atlas, an exam in three planes, and a barely trained synthesis."""
    for size, path in (SCANS | {"atlas": ATLAS}).items():
        write_bytes(folder / size / "images/a.nii.gz", (scans / path).read_bytes())
        susan.segment(folder / size / "images", folder / size / "masks")
        mask = (folder / size / "masks/a_seg.nii.gz").read_bytes()
        write_bytes(folder / size / "labels/a.nii.gz", mask)
        for number in range(COPIES):
            write_bytes(folder / size / "copies" / f"{number}.nii.gz", mask)
    for part in ("images", "labels"):
        shutil.copytree(folder / "atlas" / part, folder / "atlases" / part)
    write_exam(read_volume(Case("a", scans / SCANS["large"])), folder / "exam/scans/sub-0/ses-1", 0)
    susan.segment(folder / "exam/scans", folder / "exam/masks")
    thick = folder / "exam/scans/sub-0/ses-1/sagittal.nii.gz"
    susan.synthesis_train(thick, scans / SCANS["large"], folder / "synthesis", max_steps=2)


def list_calls(folder: Path, size: str) -> dict[str, Call]:
    own = folder / size
    output = folder / "output"
    copies = own / "copies"
    calls = {
        "`inspect`": Call("inspect", [own / "images"], {}),
        "`segment`": Call("segment", [own / "images", output], {}),
        "`measure`": Call("measure", [own / "labels", output], {}),
        f"`evaluate`, {COPIES} masks": Call("evaluate", [copies, copies, output], {}),
        f"`compare`, twice {COPIES} masks": Call("compare", [copies, output, f"a={copies}", f"b={copies}"], {}),
        "`register`, one atlas": Call("register", [folder / "atlases", own / "images", output], {"method": "direct"}),
        "`shape fit`": Call("shape fit", [own / "images", output], {}),
        "`synthesis apply`": Call("synthesis apply", [own / "images", output], {"model": folder / "synthesis"}),
    }
    if size == "large":
        calls["`combine`, three planes"] = Call("combine", [folder / "exam/masks", output], {})
        calls["`segment`, those planes"] = Call("segment", [folder / "exam/scans", output], {})
        calls["`adapt`, one step and its checks"] = Call("adapt", [own / "images", output], {"max_steps": 1})
    return calls


def time_commands(scans: Path, folder: Path) -> list[list[str]]:
    """Return a table of seconds. Python's are in a process that has loaded most of its libraries."""
    prepare(scans, folder)
    calls = {size: list_calls(folder, size) for size in SCANS}

    def seconds(call: Call | None, interface: str) -> str:
        if call is None or (call.command == "adapt" and interface == "Python"):
            return ""
        shutil.rmtree(folder / "output", ignore_errors=True)
        start = time.perf_counter()
        getattr(call, f"from_{interface.lower()}")()
        return f"{time.perf_counter() - start:.1f}"

    columns = [(size, interface) for size in SCANS for interface in ("shell", "Python")]
    rows = [
        [name, *(seconds(calls[size].get(name), interface) for size, interface in columns)] for name in calls["large"]
    ]
    return [["Seconds", *(f"{size.title()}, {interface}" for size, interface in columns)], *rows]
