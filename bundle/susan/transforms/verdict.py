"""Put the verdict where MONAI Label takes its response from."""

from collections.abc import Sequence
from typing import Any

from monai.transforms import Transform

from susan.doubts import Verdict, model_doubts


class Verdictd(Transform):
    """Adds "result", with the "status" and "notes" that the case would have in results.csv."""

    def __init__(self, model_doubts: Sequence[str] = ()) -> None:
        self.model_doubts = model_doubts

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        verdict = Verdict([*model_doubts(self.model_doubts), *data.get("doubts", [])], data["scan"].notes)
        return data | {"result": {"status": verdict.status, "notes": verdict.notes}}
