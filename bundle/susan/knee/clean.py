"""Clean the class probabilities of a knee by its anatomy, and judge them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform

from susan.analysis.anatomy import likeliest
from susan.doubts import Cause, Doubt
from susan.io.geometry import Grid
from susan.io.volume import Volume
from susan.knee.header_verdict import judge_header, stated_side
from susan.knee.prior import excess_mm, fit_mask
from susan.knee.shape.fit import Fit
from susan.knee.shape.model import load_shape_model
from susan.knee.shape.template import BONES, MENISCUS, TIBIAL_CARTILAGE
from susan.knee.verdict import MAX_BESIDE, MAX_MISFIT_MM, NO_KNEE, knee_doubts, knee_signs
from susan.registration.resample import interpolation_matrix
from susan.transforms.load_scan import current_grid

LATTICE_MM, LATTICE_POINTS = 4.0, 48  # what the model allows is worked out this far apart, at so many points a side
EDGE_MM = 1.0  # beyond what is allowed, a label's probability falls by e in this distance
BLANK = 1e-3  # standard deviations of the scan
MAX_CHANGED = 0.08  # of labels 1 to 4
MAX_MENDED = 0.3  # mending more would make a wrong mask look right, or drop a second knee


class CleanKneed(Transform):
    """Fits the shape model to "pred", and lowers each label's probability where the fitted knee cannot have it.

    That removes strays, clears blank margins and fills holes deep in bone. It never adds cartilage, and judges
    a padded scan as the cropped one. Reasons to doubt the result or the scan's header go into "doubts", and the figures
    behind the former into "signs". Where there are bones, "slicing" says how the scan was acquired. A sound fit is left
    in "fit". "pred" is changed in place, as it is the largest thing in memory.

    Args:
        shape_model: The file of the shape model.
        patella: Whether the patella is judged too.
    """

    def __init__(self, shape_model: Path | str, patella: bool = False) -> None:
        self.shape_model = Path(shape_model)
        self.patella = patella

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        whole = torch.as_tensor(data["pred"]).as_subclass(torch.Tensor).cpu()
        padded = Volume(data["image"].as_tensor()[0].cpu().numpy(), current_grid(data["image"]))
        box = padded.in_view(BLANK)
        _clear_margins(whole, box)
        scan = padded.part(box)
        prediction = whole[:, *box]
        image = torch.from_numpy(scan.array)
        blank = image.amax(0) <= image.min() + BLANK  # in every slice, so no dark tissue
        before = _likeliest_labels(_clear_pixels(prediction, blank))
        fit = fit_mask(load_shape_model(self.shape_model), Volume(before, scan.grid))
        if fit is None:
            return data | {"doubts": [NO_KNEE, *data.get("doubts", [])]}

        uncleaned = prediction.half()
        after = _likeliest_labels(_clear_pixels(_weigh_by_shape(prediction, fit, scan.grid), blank))
        changed = _share_changed(before, after)
        signs = knee_signs(fit, Volume(after, scan.grid), scan.array, self.patella)
        doubts = knee_doubts(signs)
        if changed > MAX_CHANGED:
            text = f"{min(changed, 1):.0%} of the mask did not fit one knee's shape: check for a second knee"
            doubts.append(Doubt(Cause.SECOND_KNEE, text))
        is_sound = changed <= MAX_MENDED and max(signs.misfit_mm) <= MAX_MISFIT_MM and signs.beside <= MAX_BESIDE
        if not is_sound:
            prediction.copy_(uncleaned)

        header = judge_header(scan, fit, is_sound, stated_side(data))
        result = {
            "pred": whole,
            "signs": vars(signs) | {"changed": changed},
            "slicing": header.slicing,
            "doubts": [*doubts, *header.doubts, *data.get("doubts", [])],
        }
        return data | result | ({"fit": fit} if is_sound else {})


def _clear_margins(probabilities: torch.Tensor, box: Sequence[slice]) -> None:
    """Make all that lies outside `box` background."""
    for axis, inside in enumerate(box, 1):
        layers = probabilities.movedim(axis, 1)
        for margin in (layers[:, : inside.start], layers[:, inside.stop :]):
            margin[0] = 1
            margin[1:] = 0


def _clear_pixels(probabilities: torch.Tensor, blank: torch.Tensor) -> torch.Tensor:
    """Make the `blank` pixels of every slice background."""
    if blank.any():
        probabilities *= ~blank
        probabilities[0] += blank
    return probabilities


def _likeliest_labels(probabilities: torch.Tensor) -> np.ndarray:
    return np.stack([likeliest(one) for one in probabilities.numpy().swapaxes(0, 1)])


def _share_changed(before: np.ndarray, after: np.ndarray) -> float:
    """Return how many voxels entered, left or moved among labels 1 to 4, over how many those had."""
    was_main, is_main = ((mask > 0) & (mask <= TIBIAL_CARTILAGE) for mask in (before, after))
    return np.count_nonzero((before != after) & (was_main | is_main)) / np.count_nonzero(was_main)


def _weigh_by_shape(probabilities: torch.Tensor, fit: Fit, grid: Grid) -> torch.Tensor:
    """Lower each probability by how far its voxel lies from where the fitted knee allows its label."""
    shape = np.array(grid.shape)
    points = np.minimum(np.ceil(shape * grid.spacing / LATTICE_MM), np.minimum(shape, LATTICE_POINTS)).clip(min=2)
    lattice = grid.affine @ np.diag([*((shape - 1) / (points - 1)), 1])
    excess = torch.from_numpy(excess_mm(fit, lattice, tuple(points.astype(int))))
    across, rows, columns = map(torch.from_numpy, map(interpolation_matrix, shape, points.astype(int)))
    for part, coarse in zip(probabilities.unbind(1), torch.tensordot(across, excess, ([1], [1])), strict=True):
        weights = (rows @ coarse @ columns.T).clamp_(0, 30).div_(-EDGE_MM).exp_()
        for label in (0, *BONES):  # so that a bone or the background can win where nothing else is allowed
            part[label] += 1e-4
        part[:MENISCUS] *= weights
        part[MENISCUS:] *= weights[0]
        part /= part.sum(0)
    return probabilities
