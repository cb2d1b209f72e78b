"""Describe a network's channels as a bundle's metadata.json does."""

from collections.abc import Sequence


def describe_channels(names: Sequence[str]) -> dict[str, object]:
    """Return the entries of a tensor's description that count and name its channels."""
    return {"num_channels": len(names), "channel_def": {str(index): name for index, name in enumerate(names)}}


def describe_slices(count: int) -> dict[str, object]:
    """Describe channels that are `count` neighbouring slices, by their offsets from the middle one."""
    offsets = range(-(count // 2), count // 2 + 1)
    return describe_channels([f"slice {offset:+}" if offset else "middle slice" for offset in offsets])


def describe_mask(labels: Sequence[str]) -> dict[str, object]:
    """Return the entries that describe the values of a mask with those labels."""
    values = {str(value): name for value, name in enumerate(["background", *labels])}
    return {"value_range": [0, len(labels)], "label_def": values}
