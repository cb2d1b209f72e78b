"""susan supervised"""

from collections.abc import Sequence
from pathlib import Path

from susan.io.outcome import Outcome


def supervised(
    labelled: Path | str,
    run: Path | str,
    *,
    recipe: str = "paper",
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
    """Train the paper's U-Net, without translation, on labelled scans.

    Example: susan supervised labelled run --labels myo,lv,rv --max_minutes 30

    Args:
        labelled: Labelled scans, in images/ and labels/ and paired by name.
        run: The folder for the model. The same command again resumes.
        recipe: paper, or default for the smaller network and augmentation of `susan train`.
        labels: Names of labels 1 to N, as in myo,lv,rv. The default is the knee's four.
        label_map: Renumbers stored labels, as in 25:0,8:1.
        max_steps: Fit the run to this many steps.
        max_minutes: Fit the run to this time, counted across resumes.
        seed: The seed of the initial weights, the order of slices and the augmentation.
        series: Only series with this number, plane, or text in their description.
        echo: Which volume to take where a scan holds several, from 1.
        orientation: The true axes of files whose headers are wrong or empty, as in PIR.
        device: cpu, cuda or cuda:N. The default is CUDA where present.

    Returns:
        The `report`, a row for each validation, and `warnings` where the model is in doubt.

    Raises:
        UsageError: Where an option is wrong, the scans cannot be trained on, or RUN holds something else.
    """
    from susan.runtime.workflows import Workflow, recipe_configs

    data = {
        "source_dir": labelled,
        "labels": labels,
        "label_map": label_map,
        "series": series,
        "echo": echo,
        "orientation": orientation,
    }
    limits = {"max_steps": max_steps, "max_minutes": max_minutes, "seed": seed}
    return Workflow(recipe_configs(recipe, "supervised"), output_dir=run, device=device, **data, **limits).execute()
