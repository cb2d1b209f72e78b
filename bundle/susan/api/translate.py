"""susan translate"""

from pathlib import Path

from susan.errors import UsageError
from susan.io.outcome import Outcome

COMES_FROM = {"target": "source", "source": "target"}


def translate(
    input: Path | str,
    output: Path | str,
    *,
    model: Path | str | None = None,
    to: str = "target",
    series: str | None = None,
    echo: int | None = None,
    orientation: str | None = None,
    trust_code: bool = False,
    device: str | None = None,
) -> Outcome:
    """Redraw scans in the other contrast of a run. Not for diagnosis.

    Example: susan translate scans translated --model run --to target

    Args:
        input: A scan, a folder tree of scans, or a case list from `inspect`.
        output: The folder for the synthetic images, results.csv and report.html.
        model: The folder of a training run.
        to: The contrast to draw, target or source.
        series: Only series with this number, plane, or text in their description.
        echo: Which volume to take where a scan holds several, from 1.
        orientation: The true axes of files whose headers are wrong or empty, as in PIR.
        trust_code: Run a model whose configs hold code that SUSAN does not write.
        device: cpu, cuda or cuda:N. The default is CUDA where present.

    Returns:
        The `rows` of results.csv, and the `report`. The exit code is 1 where a case failed, or none was done.

    Raises:
        UsageError: Where an option is wrong, the input does not exist, or the model is missing or not trusted.
        SusanError: Where the model's weights are damaged.
    """
    if to not in COMES_FROM:
        raise UsageError(f"--to is target or source; got {to!r}")
    if model is None:
        raise UsageError("--model is missing: give the folder of a `susan train` or `susan adapt` run")
    from susan.runtime.installation import model_config
    from susan.runtime.workflows import model_workflow

    files = [model_config(model, name) for name in ("inference.json", "translate.json")]
    options = {"series": series, "echo": echo, "orientation": orientation, "contrast": COMES_FROM[to], "device": device}
    return model_workflow(files, trust_code, dataset_dir=input, output_dir=output, **options).execute()
