"""Whole scans from the fine simulator, for measuring what the knee model makes of cartilage."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from nibabel.affines import from_matvec
from torch import Tensor

from susan.io.geometry import Grid
from susan.io.volume import Volume
from susan.knee.simulation.acquisition import AcquisitionRanges
from susan.knee.simulation.draws import Draws
from susan.knee.simulation.joint import DEFECT_SITE_MM
from susan.knee.simulation.joint_layers import JointRanges
from susan.knee.simulation.joint_signal import draw_sequences
from susan.knee.simulation.scanner import FineScanner
from susan.knee.simulation.scans import Protocol
from susan.knee.simulation.stacks import LAYERS, Stacks
from susan.knee.simulation.tissues import PER_LABEL, SPACING, Field, Tissue, TissueMap

PIXEL_MM = 0.4
RESOLUTION_MM = (0.4, 0.6)  # of usual clinical protocols
AS_DRAWN = JointRanges(thickness=(1, 1), unevenness=(0, 0), wear=0, sliding_mm=(0, 0))


class FineScan(NamedTuple):
    image: Volume
    codes: np.ndarray  # as those of a tissue map, but only the labels and `Tissue.DEFECT` are told apart
    fluid_contrast: float  # the signal of fluid over that of cartilage


def scan_finely(
    knee: TissueMap,
    protocol: Protocol,
    seed: int,
    defects_mm: Sequence[float] = (),
    joint_ranges: JointRanges = AS_DRAWN,
) -> FineScan:
    """Scan a knee that was drawn with its layers, after cutting full-thickness defects of those widths."""
    scanner = FineScanner(
        joint_ranges, acquisition=AcquisitionRanges(resolution_mm=RESOLUTION_MM, noise=protocol.noise, ghosts=(0, 0))
    )
    sequence_seed = seed if protocol.sequence is None else protocol.sequence
    sequences = draw_sequences(scanner.signal, Draws(sequence_seed, 1), protocol.family)
    extent = (np.array(knee.codes.shape) - 1) * SPACING
    rows, columns = (round(min(protocol.field_mm, side) / PIXEL_MM) for side in extent[1:])
    depths = np.arange(2 * SPACING[0], extent[0] - 2 * SPACING[0], protocol.spacing_mm)
    sites = _defect_sites(knee, len(defects_mm), np.random.default_rng(seed))
    generator = torch.Generator().manual_seed(seed)
    images = []
    codes = []
    for depth in depths:
        centre = torch.tensor([[depth, *extent[1:] / 2]], dtype=torch.float32)
        thickness = torch.tensor([float(protocol.thickness_mm)])
        stacks = Stacks([knee], centre, torch.eye(3)[None], torch.zeros(1, 1), thickness, (rows, columns), PIXEL_MM)
        holes_mm = torch.full((2, *stacks.points.shape[:-1]), 100.0)
        for (side, site), width in zip(sites, defects_mm, strict=True):
            holes_mm[side] = holes_mm[side].minimum((stacks.points - site).norm(dim=-1) - width / 2)
        image, joint = scanner(stacks, sequences, Draws(seed + 1, 1), generator, holes_mm)
        labels = joint.labels(stacks, slice(0, 1))[0, :, 0].max(0).indices
        is_lost = joint.lost[0, LAYERS // 2] > 0.5
        images.append(image[0, 0])
        codes.append((labels * PER_LABEL + (labels == 0) * is_lost * Tissue.DEFECT).byte())
    steps = np.array([protocol.spacing_mm, PIXEL_MM, PIXEL_MM])
    corner = [depths[0], *(extent[1:] - PIXEL_MM * np.array([rows - 1, columns - 1])) / 2]
    to_map = np.diag([*1 / np.array(SPACING), 1]) @ from_matvec(np.diag(steps), corner)
    grid = Grid((len(depths), rows, columns), knee.grid.affine @ to_map)
    scan = Volume((1000 * torch.stack(images)).round().short().numpy(), grid)
    return FineScan(scan, torch.stack(codes).numpy(), float(sequences.water(Tissue.FLUID) / sequences.cartilage))


def _defect_sites(knee: TissueMap, count: int, random: np.random.Generator) -> list[tuple[int, Tensor]]:
    """Choose points in thick femoral (0) or tibial (1) cartilage."""
    sites = []
    for side in (random.uniform(size=count) < 0.4).astype(int).tolist():
        voxels = knee.cartilage_sites[side]
        thickness = knee.own_layers.fields[Field.FEMORAL_THICKNESS_MM + side][*(voxels // (1, 2, 2)).T]
        voxel = random.choice(voxels[thickness >= min(DEFECT_SITE_MM, thickness.max())])
        sites.append((side, torch.tensor(voxel * SPACING, dtype=torch.float32)))
    return sites
