"""A shape model as the model of a batch."""

from functools import cached_property
from pathlib import Path

from susan.io.case import file_digest
from susan.knee.shape.model import ShapeModel, load_shape_model
from susan.runtime.installation import shipped


class StoredShapeModel:
    """Stands for the model of a batch that needs no network.

    Args:
        path: A file from `susan shape build`, or None for the shipped one.
    """

    def __init__(self, path: Path | str | None) -> None:
        self.path = Path(path or shipped("shape.npz"))
        self.trained_on: dict[str, str] = {}

    def load(self) -> ShapeModel:
        """Return the model, or raise a `UsageError` where its file is missing or damaged."""
        return load_shape_model(self.path)

    @cached_property
    def digest(self) -> str:
        return file_digest(self.path)
