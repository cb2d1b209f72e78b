"""Start MONAI Label's stock app for bundles on this machine alone, with a copy of a model."""

import logging
import os
import shutil
import socket
from collections.abc import Collection
from importlib.metadata import PackageNotFoundError, files
from pathlib import Path

from susan.cases.studies import studies_labels
from susan.errors import UsageError
from susan.io.atomic import locked, read_json, write_bytes, write_json
from susan.io.labels import KNEE_NAMES, written_labels
from susan.runtime.installation import BUNDLE_ROOT, model_config
from susan.runtime.model import BUNDLE_FILES, weights_digest
from susan.runtime.trust import refuse_foreign_code

HOST = "127.0.0.1"
NAME = "susan"
logger = logging.getLogger(__name__)


def serve(studies: Path, model: Path | None, app: Path, port: int, trust_code: bool = False) -> None:
    """Serve the studies and a copy of the model, which is kept in `app`, until the user interrupts it.

    Raises:
        UsageError: Where MONAI Label is not installed, the port is taken, or a folder or the model cannot be used.
    """
    stock = _stock_app()
    if not studies.is_dir():
        raise UsageError(f"STUDIES is a folder of NIfTI or NRRD scans, as `susan review` writes it; got {studies}")
    for path in (studies, app):
        if "#" in str(path):
            raise UsageError(f"MONAI Label would change the # in {path}; rename it")
    if app.is_file() or (any(app.glob("[!.]*")) and not (app / "model" / NAME).is_dir()):
        raise UsageError(f"{app} is not from `susan label`; choose another folder with --app")
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError):
        raise UsageError(f"port {port} cannot be used; choose another with --port") from None
    configs = model_config(model, "inference.json").parent
    if not trust_code:
        refuse_foreign_code([configs / "inference.json", configs / "train.json"], trains=True)
    with locked(app):
        copy_bundle(model, app / "model" / NAME)
        _show_labels(app / "model" / NAME / "configs", studies_labels(studies))
        write_bytes(app / "main.py", stock.read_bytes())
        os.environ |= {"MONAI_LABEL_SESSION_PATH": str(app / "sessions"), "MONAI_LABEL_TRACKING_ENABLED": "false"}
        _shut_out_web_pages(port)
        from monailabel.main import Main

        options = ["--app", str(app), "--studies", str(studies), "--host", HOST, "--port", str(port)]
        for key, value in {"models": NAME, "zoo_source": "local", "sam2": "false"}.items():
            options += ["--conf", key, value]
        logger.info("In Slicer's MONAI Label module, connect to http://%s:%d. Ctrl+C stops the server.", HOST, port)
        main = Main()
        main.action_start_server(main.args_parser().parse_args(["start_server", *options]))


def copy_bundle(model: Path | None, copy: Path) -> None:
    """Copy a model's bundle. A copy of it that is there stays as it is, since it may have been trained."""
    source = model or BUNDLE_ROOT
    origin = copy / "origin.json"
    digest = weights_digest(source)
    if copy.exists():
        if model and not model.samefile(copy) and not (origin.exists() and read_json(origin)["weights"] == digest):
            raise UsageError(f"{copy} is a copy of another model; choose a new folder with --app")
        return
    partial = copy.parents[1] / ".partial"
    shutil.rmtree(partial, ignore_errors=True)
    for path in (path for pattern in (*BUNDLE_FILES, "run.json") for path in source.glob(pattern)):
        write_bytes(partial / path.relative_to(source), path.read_bytes())
    write_json(partial / origin.name, {"weights": digest})
    _migrate(partial / "configs")
    copy.parent.mkdir(exist_ok=True)
    partial.rename(copy)


def _migrate(configs: Path) -> None:
    """Give a run from before 0.5.0 what MONAI Label needs."""
    train, inference = (read_json(configs / f"{name}.json") for name in ("train", "inference"))
    if "fine_tuning" in train:
        return
    current = read_json(BUNDLE_ROOT / "configs/train.json")
    write_json(configs / "train.json", {key: current[key] for key in ("fine_tuning", "validate")} | train)
    verdict = {"_target_": "susan.transforms.Verdictd", "model_doubts": "@model_doubts"}
    inference["postprocessing"]["transforms"].append(verdict)
    write_json(configs / "inference.json", inference)


def _show_labels(configs: Path, wanted: Collection[str]) -> None:
    """A knee model serves the patella and the menisci to a batch that had them, or a submitted mask would lose them."""
    inference = read_json(configs / "inference.json")
    metadata = read_json(configs / "metadata.json")
    if inference.get("knee"):
        switches = {"patella": "patella" in wanted}
        if "menisci" in inference:
            switches["menisci"] = KNEE_NAMES[-1] in wanted
        elif KNEE_NAMES[-1] in wanted:
            raise UsageError("the studies have menisci, which a model from before 0.6.0 would leave out; serve another")
        names = ["background", *written_labels(inference["labels"], True, **switches)]
        metadata["network_data_format"]["outputs"]["pred"]["channel_def"] = dict(enumerate(names))
        write_json(configs / "inference.json", inference | switches)
        write_json(configs / "metadata.json", metadata)


def _shut_out_web_pages(port: int) -> None:
    """Answer this machine's own address alone. By default, any page in a browser could read the scans."""
    from monailabel.config import settings
    from starlette.middleware.trustedhost import TrustedHostMiddleware

    settings.MONAI_LABEL_CORS_ORIGINS = [f"http://{HOST}:{port}"]
    from monailabel.app import app

    settings.MONAI_LABEL_CORS_ORIGINS = []  # it has been read now, and MONAI Label cannot pass it on to its training
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])


def _stock_app() -> Path:
    try:
        found = [path for path in files("monailabel") or () if path.match("sample-apps/monaibundle/main.py")]
    except PackageNotFoundError:
        found = []
    if not found:
        raise UsageError("MONAI Label is not installed here. It needs its own environment: run `make install-label`")
    return Path(str(found[0].locate()))
