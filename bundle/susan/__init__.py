"""SUSAN segments MRI in a contrast that has no labels. Each command is a function here, loaded on first use."""

import importlib
from typing import Any

__version__ = "0.1.0"

COMMANDS = ("segment", "inspect", "train", "evaluate", "demo", "translate", "supervised")


def __getattr__(name: str) -> Any:
    if name not in COMMANDS:
        raise AttributeError(f"module 'susan' has no attribute {name!r}")
    return getattr(importlib.import_module(f"susan.api.{name}"), name)
