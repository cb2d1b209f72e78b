"""Write docs/reference/commands.md from the commands' docstrings and the configs. A test keeps that page current."""

import inspect
import json
from pathlib import Path

from fire import docstrings

import susan
from susan.io.atomic import read_json, write_text

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/reference/commands.md"
CONFIGS = ("inference.json", "train.json", "register.json", "shape_fit.json", "synthesis/train.json")
COMMANDS = (*susan.COMMANDS, *(f"{group} {name}" for group, names in susan.GROUPS.items() for name in names))

INTRODUCTION = """# Commands and settings

`python scripts/reference.py` writes this page from the source, so make changes there.

`susan COMMAND --help` shows the same text. The exit code is 0 for success, 1 where a case failed, and 2 for a wrong
call. Each command is also a [Python function](bundle.md#python)."""

ABOUT_SETTINGS = """## Settings

These are entries of the files in `configs/`. Set one in a [recipe](training.md#other-recipes), or as `--NAME VALUE`
under [`python -m monai.bundle`](bundle.md). The configs also take their commands' options, under the same names."""

# JSON has no comments, so the meanings stand here. A plain entry that has none, and is no option, stops this script.
MEANINGS = {
    "dataset_dir": "The scans to work on. In training it stands for `source_dir`.",
    "source_dir": "The labelled scans or atlases. In synthesis, the thick-slice scans.",
    "target_dir": "The unlabelled scans. In synthesis, the high-resolution scans.",
    "output_dir": "The folder for the results, or for the run.",
    "warp_dir": "Where registrations are kept, if not within the output folder.",
    "shape_file": "The shape model, if not the shipped one.",
    "pixel_mm": "The pixel size at which the network sees a slice.",
    "slices": "The odd number of neighbouring slices that the network sees.",
    "context_mm": "The distance at which those neighbours are taken. Without it they are adjacent.",
    "least_certainty": "For each label, the predicted Dice below which a mask is `check`.",
    "loaders": "How many processes cut the training patches.",
    "compile": "Whether to train through `torch.compile`.",
    "epochs": "The length of the run, in passes over the data.",
    "default_steps": "The length of a run that is given no limit.",
    "precision": "`float32`, `bfloat16`, or `auto` for bfloat16 where the device has it.",
    "pretrained": "Whether synthesis starts from the shipped weights, which learned from simulated pairs.",
    "patch": "The side of a training patch, in pixels.",
    "batch_size": "The number of patches in a step.",
    "empty_share": "How often a source slice without labels is drawn, against one with labels.",
    "held_out": "The share of the subjects that is kept for validation.",
    "least_subjects": "With fewer subjects, a band of slices in every pair is kept for validation instead.",
    "learning_rate": "The highest learning rate.",
    "lambda_cyc": "The weight of the loss term `cycle`.",
    "lambda_gan": "The weight of the loss term `gan`.",
    "lambda_seg": "The weight of the loss term `seg`.",
    "lambda_direct": "The weight of the loss term `direct`.",
    "lambda_self": "The weight of the loss term `self`.",
    "validations": "How many times a run is validated.",
    "validation_batches": "The number of batches in a validation.",
    "checkpoint_steps": "The most steps between two checkpoints.",
}
# These describe a model or wire a config, and are not for users to set.
INTERNAL = {"required", "knee", "classes", "planes", "expected", "model_doubts", "forward_def", "shape_model"}


def describe_command(name: str) -> str:
    """Return the section of one command."""
    command = getattr(susan, name.replace(" ", "_"))
    parsed = docstrings.parse(inspect.getdoc(command))
    meanings = {argument.name: argument.description for argument in parsed.args}
    usage = ["susan", name]
    rows = ["| Argument | Meaning |", "|---|---|"]
    for parameter in inspect.signature(command).parameters.values():
        meaning = meanings[parameter.name]
        if parameter.kind == parameter.KEYWORD_ONLY:
            spelled = f"--{parameter.name}"
            if parameter.default:
                meaning += f" The default is `{parameter.default}`."
        else:
            spelled = parameter.name.upper() + ("..." if parameter.kind == parameter.VAR_POSITIONAL else "")
            usage.append(spelled)
        rows.append(f"| `{spelled}` | {meaning} |")
    if parsed.description:
        usage.append("\n" + parsed.description.replace("Example: ", "# For example:\n"))
    synopsis = " ".join(usage).replace(" \n", "\n")
    return "\n\n".join([f"## susan {name}", parsed.summary, f"```sh\n{synopsis}\n```", "\n".join(rows)])


def describe_config(name: str) -> str:
    """Return the section of one config.

    Raises:
        ValueError: Where it has a plain entry that nothing explains.
    """
    config = read_json(ROOT / "configs" / name)
    functions = (getattr(susan, command.replace(" ", "_")) for command in COMMANDS)
    options = {option for function in functions for option in inspect.signature(function).parameters}
    plain = {key for key, value in config.items() if not is_computed(value)}
    if unexplained := plain - MEANINGS.keys() - options - INTERNAL:
        raise ValueError(f"{name} has settings with no entry in MEANINGS: {', '.join(sorted(unexplained))}")
    rows = ["| Setting | Default | Meaning |", "|---|---|---|"]
    rows += [f"| `{key}` | {format_default(config[key])} | {MEANINGS[key]} |" for key in config if key in MEANINGS]
    return f"### {name}\n\n" + "\n".join(rows)


def is_computed(value: object) -> bool:
    """Say whether a config's entry is or holds a component, an expression or a reference."""
    if isinstance(value, list):
        return any(map(is_computed, value))
    return isinstance(value, dict) or (isinstance(value, str) and value.startswith(("$", "@", "%")))


def format_default(value: object) -> str:
    if isinstance(value, dict):
        return "From the data"
    return "" if value is None else f"`{value if isinstance(value, str) else json.dumps(value)}`"


def build_page() -> str:
    """Return the text of the whole page."""
    sections = [INTRODUCTION, *map(describe_command, COMMANDS), ABOUT_SETTINGS, *map(describe_config, CONFIGS)]
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    write_text(PAGE, build_page())
