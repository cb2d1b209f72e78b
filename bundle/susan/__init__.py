"""SUSAN segments MRI in a contrast that has no labels. Each command is a function here, loaded on first use."""

import importlib
from typing import Any

__version__ = "0.8.0"

COMMANDS = (
    *(
        "segment",
        "inspect",
        "measure",
        "combine",
        "change",
        "review",
        "label",
        "adapt",
        "train",
        "evaluate",
        "compare",
        "export",
        "demo",
    ),
    *("translate", "supervised", "register"),
)
# Commands of two words: `susan.shape_build` is `susan shape build`.
GROUPS = {"synthesis": ("train", "apply"), "shape": ("build", "fit")}


def __dir__() -> list[str]:
    return sorted([*COMMANDS, *(f"{group}_{name}" for group, names in GROUPS.items() for name in names), "__version__"])


def __getattr__(name: str) -> Any:
    group, _, second = name.partition("_")
    if name not in COMMANDS and second not in GROUPS.get(group, ()):
        raise AttributeError(f"module 'susan' has no attribute {name!r}")
    return getattr(importlib.import_module(f"susan.api.{name}"), name)
