"""susan export"""

from pathlib import Path

from susan.io.outcome import Outcome


def export(run: Path | str, file: Path | str) -> Outcome:
    """Pack a model for sharing, without its report or anything about its scans.

    Example: susan export run heart.zip

    Args:
        run: The folder of a finished run.
        file: The new .zip file. It unpacks to a bundle of the same name.

    Returns:
        A summary that says how to use the file.

    Raises:
        UsageError: Where RUN is no finished run, one of its settings is a path, or FILE is no new .zip file.
    """
    from susan.deploy.export import export_run

    export_run(Path(run), Path(file))
    return Outcome(f"Wrote {file}. Unpack it, and give its folder as --model.")
