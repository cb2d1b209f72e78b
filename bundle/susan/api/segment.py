"""susan segment"""

import gzip
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from susan.api.images import SpatialImage, as_path, need_output
from susan.errors import UsageError
from susan.io.outcome import Outcome


def segment(
    input: Path | str | SpatialImage,
    output: Path | str | None = None,
    *,
    model: Path | str | None = None,
    series: str | None = None,
    echo: int | None = None,
    orientation: str | None = None,
    formats: str | Sequence[str] | None = None,
    patella: bool = False,
    menisci: bool = False,
    anonymise: bool = False,
    part: str | None = None,
    contrast: str = "target",
    trust_code: bool = False,
    device: str | None = None,
) -> Outcome:
    """Write a mask and a verdict for every scan.

    Example: susan segment scans masks --menisci --formats slicer

    Args:
        input: A scan, a folder tree of scans, or a case list from `inspect`. In Python, also a nibabel image.
        output: The folder for the masks, results.csv and report.html. Only a nibabel image needs none.
        model: The folder of a training or adapting run. The default is the shipped knee model.
        series: Only series with this number, plane, or text in their description.
        echo: Which volume to take where a scan holds several, from 1. A series of echoes needs none.
        orientation: The true axes of files whose headers are wrong or empty, as in PIR.
        formats: Beside NIfTI, any of slicer, dicom-seg, mesh, regions and surface, separated by commas.
        patella: Also write the patella (5) and its cartilage (6).
        menisci: Also write the medial (7) and the lateral meniscus (8). It implies the patella.
        anonymise: Give the cases neutral names. Their key is written beside OUTPUT, as OUTPUT-key.csv.
        part: K/N: work on the Kth of N parts of the cases, as one task of a job array.
        contrast: Which of the run's contrasts the scans have, target or source.
        trust_code: Run a model whose configs hold code that SUSAN does not write.
        device: cpu, cuda or cuda:N. The default is CUDA where present.

    Returns:
        The `rows` of results.csv, and the `report`. The exit code is 1 where a case failed, or none was done.
        A nibabel image also gives its `mask`.

    Raises:
        UsageError: Where an option is wrong, the input does not exist, or the model is missing or not trusted.
        SusanError: Where the model's weights are damaged.
    """
    need_output(output, input)
    if model is None:
        _prepare_shape_model()
    from susan.io.atomic import read_json
    from susan.runtime.installation import model_config
    from susan.runtime.workflows import model_workflow

    formats = ",".join(formats) if isinstance(formats, list | tuple) else formats
    options = {
        "series": series,
        "echo": echo,
        "orientation": orientation,
        "contrast": contrast,
        "device": device,
        "formats": formats,
    }
    switches = {"patella": patella or None, "menisci": menisci or None, "anonymise": anonymise or None, "part": part}

    def batch(scans: Path | str, folder: Path | str | None) -> Outcome:
        files = [model_config(model, "inference.json")]
        if menisci and "menisci" not in read_json(files[0]):
            raise UsageError(f"{model} is from before 0.6.0, and writes no menisci; adapt again with --model {model}")
        return model_workflow(files, trust_code, dataset_dir=scans, output_dir=folder, **options, **switches).execute()

    if not isinstance(input, SpatialImage):
        return batch(input, output)
    import nibabel as nib

    from susan.cases.records import read_record, record_path
    from susan.reports.picture_store import picture_source

    with tempfile.TemporaryDirectory() as temporary:
        scan = as_path(input, Path(temporary, "image.nii"))
        folder = Path(output or Path(temporary, "masks"))
        outcome = batch(scan, folder)
        (row,) = outcome.rows
        mask = nib.Nifti1Image.from_bytes(gzip.decompress((folder / row.mask).read_bytes())) if row.mask else None
        picture = (
            picture_source(folder, read_record(record_path(folder, row.mask))["row"]["picture"], 1) if mask else ""
        )
    return replace(outcome, mask=mask, picture=picture, report=outcome.report if output else None)


def _prepare_shape_model() -> None:
    """Let a second core do this while the first imports MONAI."""
    from susan.knee.shape.model import load_shape_model
    from susan.knee.shape.segment import prepare_refining
    from susan.runtime.installation import shipped

    threading.Thread(target=prepare_refining, args=[load_shape_model(shipped("shape.npz"))]).start()
