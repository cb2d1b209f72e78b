"""susan synthesis train"""

from pathlib import Path

from susan.io.outcome import Outcome


def synthesis_train(
    source: Path | str,
    target: Path | str,
    run: Path | str,
    *,
    recipe: str = "default",
    max_steps: int | None = None,
    max_minutes: float | None = None,
    seed: int | None = None,
    series: str | None = None,
    to_series: str | None = None,
    echo: int | None = None,
    orientation: str | None = None,
    device: str | None = None,
) -> Outcome:
    """Learn to draw a high-resolution sequence from a thick-slice one, from pairs of scans.

    Example: susan synthesis train thick thin run --max_minutes 15

    Args:
        source: FROM, the thick-slice scans.
        target: TO, the high-resolution scans of the same knees, under the same names.
        run: The folder for the model. The same command again resumes.
        recipe: default, paper, or a .json overlay.
        max_steps: Fit the run to this many steps.
        max_minutes: Fit the training, which follows the alignment, to this time, counted across resumes.
        seed: The seed of the initial weights, the patches and the validation split.
        series: Only series of FROM with this number, plane, or text in their description.
        to_series: The same for TO.
        echo: Which volume to take where a scan holds several, from 1.
        orientation: The true axes of files whose headers are wrong or empty, as in PIR.
        device: cpu, cuda or cuda:N. The default is CUDA where present.

    Returns:
        The `report`, its `rows`, and `warnings` where the model is in doubt.

    Raises:
        UsageError: Where an option is wrong, the scans cannot be trained on, or RUN holds something else.
    """
    from susan.runtime.installation import BUNDLE_ROOT
    from susan.runtime.workflows import Workflow, recipe_configs

    folders = {"source_dir": source, "target_dir": target, "output_dir": run}
    options = {"max_steps": max_steps, "max_minutes": max_minutes, "seed": seed, "device": device}
    files = recipe_configs(recipe, folder=BUNDLE_ROOT / "configs" / "synthesis")
    return Workflow(
        files, series=series, to_series=to_series, echo=echo, orientation=orientation, **folders, **options
    ).execute()
