"""Look for a knee in a scan whose header may have the wrong axes."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform
from nibabel import orientations
from nibabel.affines import from_matvec
from torch import nn

from susan.io.geometry import Grid
from susan.io.volume import Volume
from susan.knee.orientation_advice import find_knee, is_header_suspect, orientation_doubts
from susan.knee.shape.model import load_shape_model
from susan.knee.shape.template import FEMUR, TIBIA
from susan.networks.folding import fold_normalisation
from susan.runtime.model import StoredNetwork
from susan.training.slices import neighbour_step, neighbours
from susan.transforms.load_scan import current_grid

# The eight ways in which a slice can lie, as nibabel's orientations.
TURNS = [
    np.column_stack([(0, *axes), (1, *signs)])
    for axes in ((1, 2), (2, 1))
    for signs in itertools.product((1, -1), repeat=2)
]
# Each round has the places through the scan of the slices that turns are tried on, and how many turns it keeps.
TRIALS = (((0.5,), 4), ((0.35, 0.65), 2))
SURE = 0.9
LEAST_BONE_MM2 = 500.0  # the middle slice of a knee has several times as much
SLICES_APART_MM = 4.0


class SuggestOrientationd(Transform):
    """Adds a doubt that names the `--orientation` code which fits, where a file's header may be why a mask is doubted.

    It tries the network on a few slices in each of their eight turns, segments the scan coarsely in the best, and fits
    the shape model to that mask any way up. The mask in "pred" stays as it is. DICOM's axes are never questioned.

    Args:
        model: The first stage's network and its weights.
        shape_model: The file of the shape model.
        slices: How many neighbouring slices the network reads.
        context_mm: About how far apart those are.
        device: Where the network runs.
    """

    def __init__(
        self,
        model: StoredNetwork,
        shape_model: Path | str,
        slices: int,
        context_mm: float | None,
        device: torch.device | str = "cpu",
    ) -> None:
        self.model = model
        self.shape_model = Path(shape_model)
        self.slices = slices
        self.context_mm = context_mm
        self.device = device

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        case = data.get("case")
        scan = data["scan"]
        doubts = data.get("doubts", [])
        if not case or case.frames or not is_header_suspect(doubts, "fit" in data, scan.is_posed):
            return data
        network = fold_normalisation(self.model.load()).to(self.device)
        image = Volume(data["image"].as_tensor()[0].cpu().numpy(), current_grid(data["image"]))
        step = neighbour_step(data["image"], self.context_mm)
        for turn in self._likely_turns(network, image, step):
            mask = self._coarse_mask(network, _turned(image, turn), step)
            if fit := find_knee(load_shape_model(self.shape_model), mask):
                return data | {"doubts": orientation_doubts(fit, scan.grid, case.side) + doubts}
        return data

    def _likely_turns(self, network: nn.Module, image: Volume, step: int) -> list[np.ndarray]:
        """Return the turns in which the network is sure of most bone, the best first. What is no knee has none."""
        turns = TURNS
        areas = np.zeros(len(turns))
        for places, kept in TRIALS:
            areas += [sum(self._bone_mm2(network, _turned(image, turn), at, step) for at in places) for turn in turns]
            best = [index for index in np.argsort(-areas)[:kept] if areas[index] >= LEAST_BONE_MM2]
            turns = [turns[index] for index in best]
            areas = areas[best]
        return turns

    def _bone_mm2(self, network: nn.Module, image: Volume, place: float, step: int) -> float:
        """Return the area of femur and tibia that the network is sure of, in the slice at a share of the scan."""
        found = self._predict(network, image, int(place * len(image.array)), step)
        return float((found[[FEMUR, TIBIA]] > SURE).sum()) * float(np.prod(image.grid.spacing[1:]))

    def _coarse_mask(self, network: nn.Module, image: Volume, step: int) -> Volume:
        apart = max(1, round(SLICES_APART_MM / image.grid.spacing[0]))
        indices = range(0, len(image.array), apart)
        labels = torch.stack([self._predict(network, image, index, step).max(0).indices.byte() for index in indices])
        affine = image.grid.affine @ from_matvec(np.diag([apart, 1, 1]))
        return Volume(labels.numpy(), Grid(tuple(labels.shape), affine))

    @torch.no_grad()
    def _predict(self, network: nn.Module, image: Volume, index: int, step: int) -> torch.Tensor:
        """Return the class probabilities of one slice."""
        around = neighbours(torch.arange(len(image.array)), index, self.slices, step).numpy()
        stack = torch.from_numpy(np.ascontiguousarray(image.array[around]))[None].to(self.device)
        return network(stack.contiguous(memory_format=torch.channels_last))[0].contiguous().softmax(0).cpu()


def _turned(image: Volume, turn: np.ndarray) -> Volume:
    return Volume(orientations.apply_orientation(image.array, turn), image.grid.reordered(turn))
