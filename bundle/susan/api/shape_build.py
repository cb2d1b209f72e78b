"""susan shape build"""

from pathlib import Path

from susan.errors import UsageError
from susan.io.outcome import Outcome


def shape_build(labels: Path | str, model: Path | str) -> Outcome:
    """Learn a statistical shape model from knee label maps.

    Example: susan shape build labels shape.npz

    Args:
        labels: A folder or case list of label maps, with labels 1 to 5 at least; see docs/knee-model.md.
        model: The file to write. It must not exist.

    Returns:
        The `rows` of the model's quality by its number of modes, and `warnings` on knees that were left out.

    Raises:
        UsageError: Where MODEL exists, there are too few people, or the label maps cannot be used.
    """
    from susan.knee.shape.cohort import build_shape_model

    if Path(model).exists():
        raise UsageError(f"{model} exists; give the name of a new file")
    learned, rows, people, held_out, warnings = build_shape_model(Path(labels))
    learned.save(Path(model))
    lines = [f"Wrote {model}, from {people} people. On {len(held_out)} more, who were held out:"]
    lines += ["Modes  Compactness  Generalisation: bone, cartilage  Specificity"]
    lines += [
        "{modes:5}  {compactness:11.0%}  {bone_mm:17.2f} mm, {thickness_mm:6.2f} mm  {specificity_mm:8.2f} mm".format(
            **row
        )
        for row in rows
    ]
    return Outcome("\n".join(lines), rows=rows, warnings=warnings)
