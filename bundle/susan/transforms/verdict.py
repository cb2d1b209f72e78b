"""Put the verdict where MONAI Label takes its response from."""

from collections.abc import Sequence
from typing import Any

from monai.transforms import Transform

from susan.doubts import Cause, Doubt, Verdict


def gather_doubts(data: dict[str, Any], model_doubts: Sequence[str]) -> list[Doubt]:
    """Return the doubts on the model, then those that the transforms raised."""
    return [*(Doubt(Cause.MODEL, text) for text in model_doubts), *data.get("doubts", [])]


class Verdictd(Transform):
    """Adds "result", with the "status" and "notes" that the case would have in results.csv.

    Args:
        model_doubts: The doubts on the model, which every one of its masks carries.
    """

    def __init__(self, model_doubts: Sequence[str] = ()) -> None:
        self.model_doubts = model_doubts

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        verdict = Verdict(gather_doubts(data, self.model_doubts), data["scan"].notes)
        return data | {"result": {"status": verdict.status, "notes": verdict.notes}}
