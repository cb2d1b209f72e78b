"""Whole simulated scans with their labels, for the demo, the tests and the benchmarks."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from monai.transforms import Compose

from susan.io.atomic import write_bytes
from susan.io.nifti import encode_nifti
from susan.io.volume import Volume
from susan.knee.shape.model import Knee
from susan.knee.shape.template import TIBIAL_CARTILAGE
from susan.knee.simulation.rand_artefacts import RandArtefactsd
from susan.knee.simulation.rand_knee import RandKneed
from susan.knee.simulation.rand_signal import RandSignald
from susan.knee.simulation.rand_slices import cut_slices
from susan.knee.simulation.tissues import PER_LABEL, SPACING, TissueMap


@dataclass(frozen=True)
class Protocol:
    """`family` is one of `contrasts.FAMILIES`. Scans with one `sequence` number have the same tissue signals."""

    family: str | None = None
    plane: str = "sagittal"
    spacing_mm: float = 3.6  # between slices, in steps of 1.2
    thickness_mm: float = 3.0
    field_mm: float = 150.0
    noise: tuple[float, float] = (0.03, 0.12)
    sequence: int | None = None


def draw_knee(
    shape_model: Path,
    seed: int,
    plane: str,
    defects_mm: list[float] | None = None,
    knee: Knee | None = None,
    layers: bool = False,
) -> TissueMap:
    """Return the tissues of the knee with that `seed`. The other arguments are those of `RandKneed`."""
    drawer = RandKneed(shape_model, defects_mm, layers)
    drawer.set_random_state(seed)
    return drawer({"plane": plane, "knee": knee})["tissue"]


def scan_knee(tissue: TissueMap, protocol: Protocol, seed: int) -> tuple[Volume, np.ndarray]:
    """Return the image, and the tissue codes in the middle of its slices."""
    step = round(protocol.spacing_mm / SPACING[0])
    (depth, *sides) = tissue.codes.shape
    margins = [max(0, round((side - protocol.field_mm / SPACING[1]) / 2)) for side in sides]
    rows, columns = (slice(margin, side - margin) for margin, side in zip(margins, sides, strict=True))
    centres = np.arange(2, depth - 2, step)
    scanner = Compose([RandSignald(protocol.family, protocol.sequence), RandArtefactsd(protocol.noise, metal=0)])
    scanner.set_random_state(seed)
    data = scanner({"tissue": tissue} | cut_slices(tissue, centres, protocol.thickness_mm, rows, columns))
    image = Volume((1000 * data["image"].numpy()).round().astype(np.int16), data["grid"])
    codes = tissue.codes[centres, rows, columns]
    return image, np.where(codes // PER_LABEL == data["label"], codes, 0)  # blank margins hold nothing


def labels_of(codes: np.ndarray, highest: int = TIBIAL_CARTILAGE) -> np.ndarray:
    """Return the labels of tissue codes. Those above `highest` become background."""
    labels = codes // PER_LABEL
    return labels * (labels <= highest)


def write_scan(folder: Path, name: str, image: Volume, codes: np.ndarray | None) -> None:
    """Write the image into folder/images and, where there are `codes`, their labels into folder/labels."""
    write_bytes(folder / "images" / f"{name}.nii.gz", encode_nifti(image, "simulated"))
    if codes is not None:
        labels = Volume(labels_of(codes), image.grid)
        write_bytes(folder / "labels" / f"{name}.nii.gz", encode_nifti(labels, "simulated"))


def write_cohort(
    folder: Path, shape_model: Path, protocol: Protocol, seeds: Iterable[int], labelled: bool = True
) -> None:
    """Simulate and write a scan for each of the `seeds`."""
    for seed in seeds:
        image, codes = scan_knee(draw_knee(shape_model, seed, protocol.plane), protocol, seed)
        write_scan(folder, f"knee{seed:03}", image, codes if labelled else None)
