"""The names that configs give to components.

Run folders store `susan.engines.X`, `susan.networks.X` and `susan.transforms.X`, so those names are a file format. Each
of the three is a table from a name to the module that defines it today. No name is ever removed.
"""

import importlib
from collections.abc import Callable, Mapping
from typing import Any


def lazy_names(package: str, names_by_module: Mapping[str, str]) -> tuple[list[str], Callable[[str], Any]]:
    """Return a package's `__all__` and `__getattr__`. A module is imported when one of its names is first used."""
    modules = {name: module for module, names in names_by_module.items() for name in names.split()}

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"susan.{modules[name]}"), name)

    return sorted(modules), find
