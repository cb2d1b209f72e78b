"""susan label"""

from pathlib import Path

from susan.io.outcome import Outcome


def label(
    studies: Path | str,
    *,
    model: Path | str | None = None,
    port: int = 8000,
    app: Path | str | None = None,
    trust_code: bool = False,
) -> Outcome:
    """Serve scans and a model to 3D Slicer through MONAI Label, on this machine alone.

    Example: susan label studies --model run

    Args:
        studies: A folder from `review`, or any folder of NIfTI or NRRD scans. Corrections are stored in it.
        model: The folder of a training or adapting run. The default is the shipped knee model.
        port: The port on 127.0.0.1.
        app: The folder for the copy of the model that is served and trained. The default is STUDIES-app.
        trust_code: Serve a model whose configs hold code that SUSAN does not write.

    Returns:
        Once the server has stopped, a summary that says where its model is.

    Raises:
        UsageError: Where MONAI Label is not installed, the port is taken, or a folder or the model cannot be used.
    """
    from susan.deploy.serving import NAME, serve

    studies = Path(studies).resolve()
    app = Path(app or f"{studies}-app").resolve()
    serve(studies, Path(model) if model else None, app, port, trust_code)
    return Outcome(f"The server has stopped. Its model is {app / 'model' / NAME}")
