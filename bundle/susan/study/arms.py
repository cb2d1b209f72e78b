"""The networks that a study trains."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from susan.io.outcome import Outcome
from susan.runtime.workflows import Workflow, recipe_configs
from susan.study.split import SOURCE, TRAINING

SOURCE_HELD_OUT = 10 / 60  # the paper's shares for validation
TARGET_HELD_OUT = 5 / 40
SMALL_VALIDATION = 12  # batches; a whole epoch of them, 20 times, would use up a short run
SMALL_FCN = [16, 32, 48, 64, 64, 96]


@dataclass(frozen=True)
class Arm:
    """One network of a study, and how it is trained.

    Args:
        title: Its name in the tables.
        recipe: Its overlays, with {size} where a small study has the overlay `small`.
        share: The weight of its part of a time budget.
        labelled: The part of the data whose labels it learns from.
        translates: Whether it also sees the target's training scans, without their labels.
        settings: Overrides of the recipe.
    """

    title: str
    recipe: str
    share: float
    labelled: str = SOURCE
    translates: bool = False
    settings: dict[str, Any] = field(default_factory=dict)

    def train(self, data: Path, run: Path, is_small: bool, **options: Any) -> Outcome:
        """Train on the parts in `data` into the folder `run`, with `options` as further overrides."""
        recipe = self.recipe.format(size="small" if is_small else "default")
        options |= self.settings | {"source_dir": data / self.labelled, "output_dir": run}
        if self.translates:
            options["target_dir"] = data / TRAINING / "images"
        if is_small:
            options["validation_batches"] = SMALL_VALIDATION
        if is_small and "fcn" in recipe:
            options["network_def#widths"] = SMALL_FCN
        return Workflow(recipe_configs(recipe), **options).execute()


def _paper_arm(weight: float, title: str, recipe: str = "paper,{size}") -> Arm:
    settings = {"lambda_seg": weight, "held_out": SOURCE_HELD_OUT, "target_slices#held_out": TARGET_HELD_OUT}
    return Arm(title, recipe, 2, translates=True, settings=settings)


def _target_arm(title: str, recipe: str) -> Arm:
    return Arm(title, f"paper,{{size}},{recipe}", 1, TRAINING, settings={"held_out": TARGET_HELD_OUT})


ARMS = {
    "default": Arm("SUSAN, default", "snapshots", 6, translates=True),
    "paper": _paper_arm(5, "SUSAN, paper", "paper,{size},snapshots"),
    "supervised": Arm("Supervised, default", "supervised", 2, TRAINING),
    "supervised-paper": _target_arm("Supervised, paper", "supervised"),
    "source-only": Arm("Source only", "source_only", 1),
    "paper-0.5": _paper_arm(0.5, "SUSAN, paper, weight 0.5"),
    "paper-10": _paper_arm(10, "SUSAN, paper, weight 10"),
    "fcn": _target_arm("FCN-8s", "fcn,supervised"),
}
SWEEP = {"paper-0.5": "0.5", "paper": "5", "paper-10": "10", "default": "default recipe"}
