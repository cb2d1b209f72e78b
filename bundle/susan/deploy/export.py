"""A run as a zip in the layout of the MONAI model zoo."""

import io
import zipfile
from pathlib import Path, PurePosixPath, PureWindowsPath

from susan.errors import UsageError
from susan.io.atomic import read_json, write_bytes
from susan.reports.page import render
from susan.runtime.installation import BUNDLE_ROOT
from susan.runtime.model import BUNDLE_FILES, check_format, weights_digest
from susan.training.run_folder import UNFINISHED, flatten_config


def export_run(run: Path, file: Path) -> None:
    """Pack a finished run's configs and weights, with a model card and the licence.

    Args:
        run: The folder of the run.
        file: The new .zip file. It unpacks to a folder of the same name.

    Raises:
        UsageError: The file exists, the run is not finished, or a config holds a path, which might name a patient.
    """
    if file.suffix.lower() != ".zip" or file.exists():
        raise UsageError(f"FILE is a .zip that does not exist yet; got {file}")
    if not (run / "run.json").is_file():
        raise UsageError(f"{run} is not the folder of a run")
    check_format(run)
    inference = read_json(run / "configs" / "inference.json")
    if UNFINISHED in inference["model_doubts"]:
        raise UsageError(f"{run} cannot be exported: {UNFINISHED}")
    names = [name for name in BUNDLE_FILES if (run / name).is_file()]
    for name in names:
        if name.endswith(".json"):
            _refuse_paths(run / name)
    card = render("card.md", config=inference, scans=_count_scans(run), weights_digest=weights_digest(run))
    contents = {name: (run / name).read_bytes() for name in names}
    contents["docs/README.md"] = card.encode()
    contents["LICENSE"] = (BUNDLE_ROOT / "LICENSE").read_bytes()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(f"{file.stem}/{name}", content)
    write_bytes(file, buffer.getvalue())


def _refuse_paths(config: Path) -> None:
    for key, value in flatten_config(read_json(config)):
        if any(kind(str(value)).is_absolute() for kind in (PurePosixPath, PureWindowsPath)):
            raise UsageError(f"{key} in {config} is a path, which may name a patient; take it out")


def _count_scans(run: Path) -> dict[str, int]:
    """Return the number of labelled scans of either contrast as "source", and of unlabelled ones as "target"."""
    record = read_json(run / "run.json")
    labelled = max(len(record["scans"]["source"]), len(record.get("source_images", ())))
    return {"source": labelled, "target": len(record["scans"]["target"]) - record.get("labelled", 0)}
