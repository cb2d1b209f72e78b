"""A run as a zip in the layout of the MONAI model zoo."""

import io
import zipfile
from pathlib import Path, PurePosixPath, PureWindowsPath

from susan.errors import UsageError
from susan.io.atomic import read_json, write_bytes
from susan.reports.page import render
from susan.runtime.model import BUNDLE_FILES, check_format, weights_digest
from susan.training.run_folder import UNFINISHED, flattened


def export_run(run: Path, file: Path) -> None:
    if file.suffix.lower() != ".zip" or file.exists():
        raise UsageError(f"FILE is a .zip that does not exist yet; got {file}")
    if not (run / "run.json").is_file():
        raise UsageError(f"{run} is not the folder of a run")
    check_format(run)
    inference = read_json(run / "configs" / "inference.json")
    contents = {}
    if UNFINISHED in inference["model_doubts"]:
        raise UsageError(f"{run} cannot be exported: {UNFINISHED}")
    for name in (name for name in BUNDLE_FILES if (run / name).is_file()):
        contents[name] = (run / name).read_bytes()
        for key, value in flattened(read_json(run / name)) if name.endswith(".json") else ():
            if any(kind(str(value)).is_absolute() for kind in (PurePosixPath, PureWindowsPath)):
                raise UsageError(f"{key} in {run / name} is a path, which may name a patient; take it out")
    record = read_json(run / "run.json")
    scans = {side: len(digests) for side, digests in record["scans"].items()}
    scans["source"] = max(scans["source"], len(record.get("source_images", ())))  # with the labelled target scans
    scans["target"] -= record.get("labelled", 0)
    card = {"config": inference, "scans": scans, "weights_digest": weights_digest(run)}
    contents["docs/README.md"] = render("card.md", **card).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(f"{file.stem}/{name}", content)
    write_bytes(file, buffer.getvalue())
