"""What every command returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Outcome:
    """How a command ended."""

    summary: str
    report: Path | None = None
    exit_code: int = 0
    rows: list[Any] = field(default_factory=list, repr=False)
    warnings: list[str] = field(default_factory=list)
    mask: Any = field(default=None, repr=False)  # as a nibabel image, where the input was one

    def __str__(self) -> str:
        return "\n".join([self.summary, *([f"Report: {self.report}"] if self.report else []), *self.warnings])
