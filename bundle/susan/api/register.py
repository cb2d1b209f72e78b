"""susan register"""

from collections.abc import Sequence
from pathlib import Path

from susan.io.outcome import Outcome


def register(
    atlases: Path | str,
    input: Path | str,
    output: Path | str,
    *,
    method: str = "multi-atlas",
    labels: str | Sequence[str] | None = None,
    label_map: str | None = None,
    series: str | None = None,
    echo: int | None = None,
    orientation: str | None = None,
    jobs: int | None = None,
) -> Outcome:
    """Segment scans by registering labelled ones to them.

    Example: susan register atlases scans masks --labels myo,lv,rv

    Args:
        atlases: Labelled scans, in images/ and labels/ and paired by name.
        input: A scan, a folder tree of scans, or a case list from `inspect`.
        output: The folder for the masks, results.csv and report.html. The same command again resumes.
        method: multi-atlas, a vote of all atlases, or direct, the one atlas that matches best.
        labels: Names of labels 1 to N, as in myo,lv,rv. Labels 1 to 4 or 1 to 6 are otherwise taken for a knee's.
        label_map: Renumbers stored labels, as in 25:0,8:1.
        series: Only input series with this number, plane, or text in their description.
        echo: Which volume to take where an input scan holds several, from 1.
        orientation: The true axes of files whose headers are wrong or empty, as in PIR.
        jobs: Registrations at a time. The default is one a core, up to 4.

    Returns:
        The `rows` of results.csv, and the `report`. The exit code is 1 where a case failed, or none was done.

    Raises:
        UsageError: Where an option is wrong, the input does not exist, or the atlases cannot be used.
    """
    from susan.runtime.installation import BUNDLE_ROOT
    from susan.runtime.workflows import Workflow

    folders = {"source_dir": atlases, "dataset_dir": input, "output_dir": output}
    options = {
        "method": method,
        "labels": labels,
        "label_map": label_map,
        "series": series,
        "echo": echo,
        "orientation": orientation,
        "jobs": jobs,
    }
    return Workflow([BUNDLE_ROOT / "configs" / "register.json"], **folders, **options).execute()
