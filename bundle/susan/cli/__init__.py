"""The susan command: Fire over the functions of the API."""

import functools
import inspect
import logging
import re
import sys
import typing
from collections.abc import Callable
from typing import Any

import fire

import susan
from susan.errors import SusanError, UsageError
from susan.io.outcome import Outcome

FOR_THE_PAPER = ("translate", "supervised")
FLAG = re.compile(r"--?[a-zA-Z]")
INTERRUPTED = 130


def main(arguments: list[str] | None = None) -> None:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in ("-h", "--help", "--version"):
        print(susan.__version__ if name == "--version" else _overview())
        return
    logging.basicConfig(format="%(message)s")
    logging.getLogger("susan").setLevel(logging.INFO)
    try:
        outcome = _parse(name, rest)()
    except (SusanError, OSError) as error:
        print(f"susan {name}: {error}", file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 1))
    except KeyboardInterrupt:
        print("\nInterrupted. The same command again resumes.", file=sys.stderr)
        sys.exit(INTERRUPTED)
    print(str(outcome).encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))
    sys.exit(outcome.exit_code)


def _overview() -> str:
    def listed(names: typing.Iterable[str]) -> str:
        return "\n".join(f"  {name:<12}{getattr(susan, name).__doc__.splitlines()[0]}" for name in names)

    everyday = listed(name for name in susan.COMMANDS if name not in FOR_THE_PAPER)
    usage = "Usage: susan COMMAND ...\n       susan COMMAND --help"
    return f"{usage}\n\nEveryday commands:\n{everyday}\n\nTo reproduce the paper:\n{listed(FOR_THE_PAPER)}"


def _parse(name: str, arguments: list[str]) -> Callable[[], Outcome]:
    """Fire only records the call here: left to itself, it runs a command first and objects to a mistyped flag after."""
    if name not in susan.COMMANDS:
        raise UsageError(f"no such command\n\n{_overview()}")
    command, calls = getattr(susan, name), []

    @functools.wraps(command)
    def record(*args: Any, **kwargs: Any) -> None:
        calls.append(inspect.signature(command).bind(*args, **kwargs).arguments)

    asks_help = {"-h", "--help"} & set(arguments)
    fire.Fire({name: record}, [name, *(["--", "--help"] if asks_help else map(_quoted, arguments))], "susan")
    hints = typing.get_type_hints(command)
    return functools.partial(command, **{key: _typed(key, value, hints[key]) for key, value in calls[0].items()})


def _quoted(argument: str) -> str:
    """Fire would read 2024, a,b and scan#1 as Python."""
    if not FLAG.match(argument):
        return repr(argument)
    flag, equals, value = argument.partition("=")
    return f"{flag}={value!r}" if equals else flag


def _typed(name: str, value: Any, hint: Any) -> Any:
    if not isinstance(value, str) or not value:
        raise UsageError(f"--{name} needs a value")
    for number, wording in ((int, "a whole number"), (float, "a number")):
        if number in (hint, *typing.get_args(hint)):
            try:
                return number(value)
            except ValueError:
                raise UsageError(f"--{name} takes {wording}; got {value!r}") from None
    return value
