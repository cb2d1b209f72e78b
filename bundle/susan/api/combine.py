"""susan combine"""

from collections.abc import Sequence
from pathlib import Path

from susan.io.outcome import Outcome


def combine(masks: Path | str, output: Path | str, *, formats: str | Sequence[str] | None = None) -> Outcome:
    """Merge each exam's series into one knee at 0.5 mm, and measure it.

    Example: susan combine masks knees --formats surface

    Args:
        masks: The OUTPUT of `segment`.
        output: The folder for a mask an exam, results.csv, the measures and report.html.
        formats: Any of slicer, mesh, regions and surface, separated by commas.

    Returns:
        The `rows` of results.csv. The exit code is 1 where an exam failed.

    Raises:
        UsageError: Where MASKS holds no knees from `segment`, or OUTPUT holds the masks of single scans.
    """
    from susan.batch.formats import MEASURED, check_formats, parse_formats
    from susan.knee.exams.combine_folder import combine_batch

    names = parse_formats(formats)
    check_formats(names, ("nifti", "slicer", "mesh", *MEASURED))
    return combine_batch(Path(masks), Path(output), names)
