"""susan compare"""

from collections.abc import Sequence
from pathlib import Path

from susan.io.outcome import Outcome


def compare(
    reference: Path | str,
    output: Path | str,
    *methods: str,
    images: Path | str | None = None,
    labels: str | Sequence[str] | None = None,
    label_map: str | None = None,
    renumber: str | None = None,
    orientation: str | None = None,
) -> Outcome:
    """Compare folders of masks against references, with intervals and paired tests.

    Example: susan compare references comparison ours=masks theirs=other_masks

    Args:
        reference: A folder of references. Masks pair with them by name, ignoring _seg.
        output: The folder for comparison.html and its CSV files.
        methods: NAME=FOLDER for each method.
        images: The scans, for the pictures, where they are not among the references in images/.
        labels: Names of labels 1 to N, as in myo,lv,rv. Labels 1 to 4 or 1 to 6 are otherwise taken for a knee's.
        label_map: Renumbers the references' labels, as in 25:0,8:1.
        renumber: Renumbers methods' labels, as in "NAME=2:3,3:2" or "NAME=2:3,3:2;OTHER=5:0".
        orientation: The true axes of files whose headers are wrong or empty, as in PIR.

    Returns:
        The `report`, and a row for each method, case and label. The exit code is 1 where a mask is missing.

    Raises:
        UsageError: Where an option is wrong, no method is given, or the references cannot be used.
    """
    from susan.evaluation.comparison import Comparison, parse_methods
    from susan.io.geometry import parse_orientation
    from susan.io.labels import parse_label_map

    named = parse_methods(methods, renumber)
    scans = Path(images or reference)
    return Comparison(
        Path(reference), named, scans, labels, parse_label_map(label_map), parse_orientation(orientation)
    ).write(Path(output))
