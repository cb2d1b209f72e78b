"""Refuse a model whose configs would run code that SUSAN did not write.

A MONAI config is a program: it names classes and holds Python expressions. released_code.json lists those that any
release has put into a run folder, and a test keeps the shipped configs within it.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from susan.errors import UsageError
from susan.io.atomic import read_json

RELEASED_CODE = Path(__file__).with_name("released_code.json")
LISTED = 5  # pieces of code in a message
# A model may not choose where it reads and writes.
FIXED = {"evaluator#output_dir": "@output_dir", "job#output_dir": "@output_dir"}


def refuse_foreign_code(files: Iterable[Path], trains: bool = False) -> None:
    """Check configs that are about to be run, and the metadata beside them, which MONAI evaluates too.

    Args:
        trains: Whether they may hold the components of training, and have their logging.conf applied.

    Raises:
        UsageError: It names what is foreign, and the option that runs it all the same.
    """
    released = read_json(RELEASED_CODE)
    allowed = {*released["applying"], *(released["training"] if trains else ())}
    files = list(files)
    for file in filter(Path.exists, [*files, files[0].with_name("metadata.json")]):
        if foreign := sorted(set(find_code(read_json(file))) - allowed):
            _refuse(file, ", ".join(map(repr, foreign[:LISTED])))
    logging_file = files[0].with_name("logging.conf")
    if trains and logging_file.exists():
        lines = set(filter(None, logging_file.read_text("utf-8", "replace").splitlines()))
        if foreign := sorted(lines - set(released["logging"])):
            _refuse(logging_file, repr(foreign[0]))


def find_code(config: object, key: str = "") -> Iterator[str]:
    """Yield the components, expressions and macros of a config or an overlay."""
    key = key.replace("::", "#")
    name = re.split("[#+]", key)[-1]
    if name == "_target_":
        yield str(config)
    elif name in ("_mode_", "extends") or FIXED.get(key, config) != config:
        yield f"{key}: {config}"
    elif isinstance(config, dict):
        for own_name, value in config.items():
            yield from find_code(value, f"{key}#{own_name}" if key else own_name)
    elif isinstance(config, list):
        for value in config:
            yield from find_code(value, f"{key}#item")
    elif isinstance(config, str) and config.startswith(("$", "%")):
        yield config


def _refuse(file: Path, code: str) -> None:
    raise UsageError(
        f"{file} holds code that SUSAN does not write: {code}. It could do anything on this computer. "
        "If you made this model yourself, or trust who did, add --trust_code"
    )
