"""susan shape fit"""

from pathlib import Path

from susan.io.outcome import Outcome


def shape_fit(
    input: Path | str,
    output: Path | str,
    *,
    model: Path | str | None = None,
    series: str | None = None,
    echo: int | None = None,
    orientation: str | None = None,
) -> Outcome:
    """Segment knees with the statistical shape model alone, and no network.

    Example: susan shape fit scans masks

    Args:
        input: A scan, a folder tree of scans, or a case list from `inspect`.
        output: The folder for the masks, results.csv and report.html.
        model: A file from `susan shape build`. The default is the shipped one.
        series: Only series with this number, plane, or text in their description.
        echo: Which volume to take where a scan holds several, from 1.
        orientation: The true axes of files whose headers are wrong or empty, as in PIR.

    Returns:
        The `rows` of results.csv, and the `report`. The exit code is 1 where a case failed, or none was done.

    Raises:
        UsageError: Where an option is wrong, the input does not exist, or the model is missing or damaged.
    """
    from susan.runtime.installation import BUNDLE_ROOT
    from susan.runtime.workflows import Workflow

    options = {"shape_file": model, "series": series, "echo": echo, "orientation": orientation}
    return Workflow(
        [BUNDLE_ROOT / "configs" / "shape_fit.json"], dataset_dir=input, output_dir=output, **options
    ).execute()
