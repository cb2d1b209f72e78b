"""susan change"""

from pathlib import Path

from susan.io.outcome import Outcome


def change(
    masks: Path | str, output: Path | str, *, label_map: str | None = None, orientation: str | None = None
) -> Outcome:
    """Measure how each knee's cartilage changed between its visits.

    Example: susan change masks changes

    Args:
        masks: The OUTPUT of `segment` or `combine`, or any masks whose paths or case list name subjects and exams.
        output: The folder for change.csv and change.html.
        label_map: Renumbers the masks' labels, as in 8:1,9:3.
        orientation: The true axes of files whose headers are wrong or empty, as in PIR.

    Returns:
        The `rows` of change.csv. The exit code is 1 where two visits are not of one knee.

    Raises:
        UsageError: Where no knee has two exams.
    """
    from susan.io.labels import parse_label_map
    from susan.knee.exams.change_folder import write_changes
    from susan.knee.morphometry.folder import find_masks

    return write_changes(find_masks(Path(masks), orientation=orientation), Path(output), parse_label_map(label_map))
