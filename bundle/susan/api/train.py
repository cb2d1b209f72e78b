"""susan train"""

from collections.abc import Sequence
from pathlib import Path

from susan.io.outcome import Outcome


def train(
    source: Path | str,
    target: Path | str,
    run: Path | str,
    *,
    labelled: Path | str | None = None,
    recipe: str = "default",
    labels: str | Sequence[str] | None = None,
    label_map: str | None = None,
    max_steps: int | None = None,
    max_minutes: float | None = None,
    seed: int | None = None,
    series: str | None = None,
    echo: int | None = None,
    orientation: str | None = None,
    device: str | None = None,
) -> Outcome:
    """Learn to segment a contrast that has no labels, from one that has.

    Example: susan train labelled scans run --labels myo,lv,rv --max_minutes 30

    Args:
        source: Labelled scans, in images/ and labels/ and paired by name.
        target: Unlabelled scans of the contrast to segment.
        run: The folder for the model. The same command again resumes.
        labelled: A few corrected masks of target scans, with those scans or named as they are in TARGET.
        recipe: default, paper, or other overlays from docs/reference/training.md, separated by commas.
        labels: Names of labels 1 to N, as in myo,lv,rv. The default is the knee's four.
        label_map: Renumbers stored labels, as in 25:0,8:1.
        max_steps: Fit the run to this many steps.
        max_minutes: Fit the run to this time, counted across resumes.
        seed: The seed of the initial weights, the order of slices and the augmentation.
        series: Only target series with this number, plane, or text in their description.
        echo: Which volume to take where a scan holds several, from 1.
        orientation: The true axes of files whose headers are wrong or empty, as in PIR.
        device: cpu, cuda or cuda:N. The default is CUDA where present.

    Returns:
        The `report`, a row for each validation, and `warnings` where the model is in doubt.

    Raises:
        UsageError: Where an option is wrong, the scans cannot be trained on, or RUN holds something else.
    """
    from susan.runtime.workflows import Workflow, recipe_configs

    return Workflow(
        recipe_configs(recipe, *(["labelled"] if labelled else [])),
        source_dir=source,
        target_dir=target,
        labelled_dir=labelled,
        output_dir=run,
        labels=labels,
        label_map=label_map,
        max_steps=max_steps,
        max_minutes=max_minutes,
        seed=seed,
        series=series,
        echo=echo,
        orientation=orientation,
        device=device,
    ).execute()
