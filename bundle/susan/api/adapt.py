"""susan adapt"""

from pathlib import Path

from susan.io.outcome import Outcome


def adapt(
    target: Path | str,
    run: Path | str,
    *,
    labelled: Path | str | None = None,
    model: Path | str | None = None,
    max_steps: int | None = None,
    max_minutes: float | None = None,
    seed: int | None = None,
    series: str | None = None,
    echo: int | None = None,
    orientation: str | None = None,
    device: str | None = None,
) -> Outcome:
    """Adapt the knee model to your scans, with no labels or a few.

    Example: susan adapt scans run --max_minutes 15

    Args:
        target: Knee scans, one or many, of any protocols.
        run: The folder for the adapted model. The same command again resumes.
        labelled: A few corrected masks of target scans, with those scans or named as they are in TARGET.
        model: An adapted model to start from. The default is the shipped one.
        max_steps: Fit the run to this many steps. With no limit it takes 1000.
        max_minutes: Fit the run to this time, counted across resumes.
        seed: The seed of the simulated knees, the order of slices and the augmentation.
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
        "target_dir": target,
        "labelled_dir": labelled,
        "start_dir": model,
        "series": series,
        "echo": echo,
        "orientation": orientation,
    }
    limits = {"max_steps": max_steps, "max_minutes": max_minutes, "seed": seed}
    files = recipe_configs("knee,adapt,labelled" if labelled else "knee,adapt")
    return Workflow(files, output_dir=run, device=device, **data, **limits).execute()
