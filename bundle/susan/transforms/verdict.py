"""Put the verdict where MONAI Label takes its response from."""

from collections.abc import Sequence
from typing import Any

from monai.transforms import Transform


class Verdictd(Transform):
    """Adds "result", with the "status" and "notes" that the case would have in results.csv."""

    def __init__(self, model_doubts: Sequence[str] = ()) -> None:
        self.model_doubts = model_doubts

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        doubts = [*self.model_doubts, *data.get("doubts", [])]
        notes = "; ".join(doubts + data["scan"].notes)
        return data | {"result": {"status": "check" if doubts else "ok", "notes": notes}}
