"""susan segment"""

from collections.abc import Sequence
from pathlib import Path

from susan.io.outcome import Outcome


def segment(
    input: Path | str,
    output: Path | str,
    *,
    model: Path | str | None = None,
    series: str | None = None,
    echo: int | None = None,
    formats: str | Sequence[str] | None = None,
    patella: bool = False,
    contrast: str = "target",
    device: str | None = None,
) -> Outcome:
    """Write a mask and a verdict for every scan.

    Args:
        input: A scan, a folder tree of scans, or a case list from `inspect`.
        output: The folder for the masks, results.csv and report.html.
        model: The folder of a training or adapting run. The default is the shipped knee model.
        series: Only series with this number, plane, or text in their description.
        echo: Which volume to take where a scan holds several, from 1.
        formats: Beside NIfTI, any of slicer, dicom-seg and mesh, separated by commas.
        patella: Also write the patella (5) and its cartilage (6).
        contrast: Which of the run's contrasts the scans have, target or source.
        device: cpu, cuda or cuda:N. The default is CUDA where present.
    """
    from susan.engines.workflows import Workflow, model_config

    options = {"series": series, "echo": echo, "contrast": contrast, "device": device, "patella": patella or None}
    formats = ",".join(formats) if isinstance(formats, list | tuple) else formats
    return Workflow(
        [model_config(model, "inference.json")], dataset_dir=input, output_dir=output, formats=formats, **options
    ).execute()
