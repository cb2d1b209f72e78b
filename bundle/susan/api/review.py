"""susan review"""

from pathlib import Path

from susan.io.outcome import Outcome


def review(output: Path | str, studies: Path | str, *, scans: Path | str | None = None) -> Outcome:
    """Turn a finished batch into a studies folder for MONAI Label, rejected and doubtful cases first.

    Example: susan review masks studies

    Args:
        output: The folder that `segment` wrote.
        studies: A new folder. The same command again adds new cases, and never replaces a correction.
        scans: Where the scans are now, if they were moved.

    Returns:
        A summary that counts the cases. The exit code is 1 where a case could not be taken.

    Raises:
        UsageError: Where OUTPUT holds no masks from `segment`, or STUDIES holds something else.
    """
    from susan.deploy.review import Review

    return Review(Path(output).absolute(), Path(scans) if scans else None).write(Path(studies))
