"""The susan command: Fire over the functions of the API."""

import difflib
import functools
import inspect
import logging
import re
import sys
import typing
from collections.abc import Callable, Collection
from typing import Any

import susan
from susan.errors import INTERRUPTED, RESUMES, SusanError, UsageError
from susan.io.outcome import Outcome
from susan.runtime.allocator import keep_freed_memory, spare_old_objects

FOR_THE_PAPERS = (
    "translate",
    "supervised",
    "register",
    "synthesis train",
    "synthesis apply",
    "shape build",
    "shape fit",
)
FLAG = re.compile(r"--?[a-zA-Z]")


def main(arguments: list[str] | None = None) -> None:
    """Run the command in `arguments`, or else on the command line, print its outcome, and exit with its code."""
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if rest and rest[0] in susan.GROUPS.get(name, ()):
        name = f"{name} {rest.pop(0)}"
    if name in ("-h", "--help", "--version") or (name in susan.GROUPS and {"-h", "--help"} & set(rest)):
        print(susan.__version__ if name == "--version" else _format_overview())
        return
    logging.basicConfig(format="%(message)s")
    logging.getLogger("susan").setLevel(logging.INFO)
    keep_freed_memory()
    spare_old_objects()
    try:
        outcome = _parse(name, rest)()
    except (SusanError, OSError) as error:
        print(f"susan {name}: {error}", file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 1))
    except KeyboardInterrupt:
        print(RESUMES, file=sys.stderr)
        sys.exit(INTERRUPTED)
    print(str(outcome).encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))
    sys.exit(outcome.exit_code)


def _format_overview() -> str:
    def list_commands(names: typing.Iterable[str]) -> str:
        return "\n".join(f"  {name:<17}{_find_command(name).__doc__.splitlines()[0]}" for name in names)

    everyday = list_commands(name for name in susan.COMMANDS if name not in FOR_THE_PAPERS)
    usage = "Usage: susan COMMAND ...\n       susan COMMAND --help"
    return f"{usage}\n\nEveryday commands:\n{everyday}\n\nTo reproduce the papers:\n{list_commands(FOR_THE_PAPERS)}"


def _find_command(name: str) -> Any:
    return getattr(susan, name.replace(" ", "_"))


def _parse(name: str, arguments: list[str]) -> Callable[[], Outcome]:
    """Return the call that the arguments stand for, without making it.

    Fire only records the call here: left to itself, it runs a command first and objects to a mistyped flag after.
    """
    import fire

    if name not in susan.COMMANDS + FOR_THE_PAPERS:
        raise UsageError(f"no such command\n\n{_format_overview()}")
    command = _find_command(name)
    calls = []
    signature = inspect.signature(command)

    @functools.wraps(command)
    def record(*args: Any, **kwargs: Any) -> None:
        calls.append(signature.bind(*args, **kwargs))

    # What Python may leave out of the positional arguments, a command line may not.
    parameters = [
        one if one.kind == one.KEYWORD_ONLY else one.replace(default=one.empty) for one in signature.parameters.values()
    ]
    record.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    asks_help = {"-h", "--help"} & set(arguments)
    hints = typing.get_type_hints(command)
    words = name.split()
    if not asks_help:
        _check_flags(arguments, hints.keys())
    # Fire would take what follows a switch for its value.
    arguments = [f"{one}=True" if one[:2] == "--" and hints.get(one[2:]) is bool else one for one in arguments]
    tree = {words[0]: {words[1]: record} if words[1:] else record}
    for_fire = ["--", "--help"] if asks_help else [_quote(one) for one in arguments]
    fire.Fire(tree, [*words, *for_fire], "susan")
    (call,) = calls
    for key, value in call.arguments.items():
        call.arguments[key] = value if isinstance(value, tuple) else _convert(key, value, hints[key])
    return functools.partial(command, *call.args, **call.kwargs)


def _check_flags(arguments: list[str], options: Collection[str]) -> None:
    """Raise a `UsageError` for a flag that is repeated, or is none of the `options`."""
    flags = [one[2:].partition("=")[0] for one in arguments if one[:2] == "--"]
    for flag in flags:
        if flags.count(flag) > 1:
            raise UsageError(f"--{flag} is given more than once")
        if flag.replace("-", "_") not in options:
            near = difflib.get_close_matches(flag, options, 1)
            raise UsageError(f"--{flag} is not an option" + (f"; did you mean --{near[0]}?" if near else ""))


def _quote(argument: str) -> str:
    """Quote a value, as Fire would read 2024, a,b and scan#1 as Python."""
    if not FLAG.match(argument):
        return repr(argument)
    flag, equals, value = argument.partition("=")
    return f"{flag}={value!r}" if equals else flag


def _convert(name: str, value: object, hint: object) -> str | float:
    """Return an option's text as the type in its `hint`, or raise a `UsageError`."""
    if not isinstance(value, str) or not value:
        raise UsageError(f"--{name} needs a value")
    if hint is bool:
        if value.lower() not in ("true", "false"):
            raise UsageError(f"--{name} takes no value; got {value!r}")
        return value.lower() == "true"
    for number, wording in ((int, "a whole number"), (float, "a number")):
        if number in (hint, *typing.get_args(hint)):
            try:
                return number(value)
            except ValueError:
                raise UsageError(f"--{name} takes {wording}; got {value!r}") from None
    return value
