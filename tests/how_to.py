"""The commands of a how-to or the tutorial, as they stand in it."""

import re
import shlex
from pathlib import Path

import pytest

from susan.cli import main


def commands(name, folder="how-to"):
    text = (Path(__file__).parents[1] / "docs" / folder / f"{name}.md").read_text()
    lines = [line for block in re.findall(r"```sh\n(.*?)\s*```", text, re.S) for line in block.splitlines()]
    return [shlex.split(line)[1:] for line in lines]


def follow(command, *more):
    with pytest.raises(SystemExit) as stop:
        main([*command, *more])
    assert stop.value.code == 0, command
