"""The networks that a study trains."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from susan.io.outcome import Outcome
from susan.runtime.workflows import Workflow, recipe_configs
from susan.study.split import SOURCE, TRAINING

SOURCE_HELD_OUT, TARGET_HELD_OUT = 10 / 60, 5 / 40  # the paper's shares for validation
SMALL_VALIDATION = 12  # batches; a whole epoch of them, 20 times, would use up a short run
SMALL_FCN = [16, 32, 48, 64, 64, 96]


@dataclass(frozen=True)
class Arm:
    """`recipe` has {size} where a small study has the overlay `small`. `share` weighs its part of a time budget."""

    title: str
    recipe: str
    share: float
    labelled: str = SOURCE
    translates: bool = False
    settings: dict[str, Any] = field(default_factory=dict)

    def train(self, data: Path, run: Path, is_small: bool, **options: Any) -> Outcome:
        recipe = self.recipe.format(size="small" if is_small else "default")
        options |= self.settings | {"source_dir": data / self.labelled, "output_dir": run}
        if self.translates:
            options["target_dir"] = data / TRAINING / "images"
        if is_small:
            options["validation_batches"] = SMALL_VALIDATION
        if is_small and "fcn" in recipe:
            options["network_def#widths"] = SMALL_FCN
        return Workflow(recipe_configs(recipe), **options).execute()


def _paper(weight: float, title: str, recipe: str = "paper,{size}") -> Arm:
    settings = {"lambda_seg": weight, "held_out": SOURCE_HELD_OUT, "target_slices#held_out": TARGET_HELD_OUT}
    return Arm(title, recipe, 2, translates=True, settings=settings)


def _on_target(title: str, recipe: str) -> Arm:
    return Arm(title, f"paper,{{size}},{recipe}", 1, TRAINING, settings={"held_out": TARGET_HELD_OUT})


ARMS = {
    "default": Arm("SUSAN, default", "snapshots", 6, translates=True),
    "paper": _paper(5, "SUSAN, paper", "paper,{size},snapshots"),
    "supervised": Arm("Supervised, default", "supervised", 2, TRAINING),
    "supervised-paper": _on_target("Supervised, paper", "supervised"),
    "source-only": Arm("Source only", "source_only", 1),
    "paper-0.5": _paper(0.5, "SUSAN, paper, weight 0.5"),
    "paper-10": _paper(10, "SUSAN, paper, weight 10"),
    "fcn": _on_target("FCN-8s", "fcn,supervised"),
}
SWEEP = {"paper-0.5": "0.5", "paper": "5", "paper-10": "10", "default": "default recipe"}
