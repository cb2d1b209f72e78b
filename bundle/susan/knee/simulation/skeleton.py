"""One knee of the shape model, bent a little and laid on a canvas."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from nibabel.affines import apply_affine, from_matvec
from nibabel.eulerangles import euler2mat
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from susan.knee.shape.model import Knee, ShapeModel
from susan.knee.shape.template import CORNER, SHAPE, Bone
from susan.knee.simulation.canvas import SPARSE, Canvas

HINGES = ((0, 0, 0), (0, 5, 24), (0, 17, 27))  # the points about which each bone turns as the knee bends
FLEXION_SHARES = (0, 1, 0.6)
WAVES = 8
STRAYING_REACH_MM = 11.0


@dataclass(eq=False)
class BoneFields:
    """The template's coordinates and `dipolar` are on the coarse lattice, and the rest on the fine one."""

    points: Tensor
    dipolar: Tensor  # how much upright collagen shortens T2: 1 where the surface faces along the field, 0 at 55 degrees
    distance: Tensor
    thickness: Tensor


class Skeleton:
    """Lays the bones of one knee on a canvas, as fields.

    `to_frame` takes the canvas's voxel indices to the knee frame. `flexion` is in radians. The menisci stray from
    their place by about `straying_mm`.
    """

    def __init__(
        self,
        canvas: Canvas,
        model: ShapeModel,
        knee: Knee,
        to_frame: np.ndarray,
        flexion: float,
        straying_mm: float = 0.0,
    ) -> None:
        self.model = model
        self.knee = knee
        self._straighten = [_turn(flexion * share, at) for share, at in zip(FLEXION_SHARES, HINGES, strict=True)]
        lattice = canvas.lattice(SPARSE)
        frame = apply_affine(to_frame, np.indices(lattice).reshape(3, -1).T * SPARSE)

        def on_lattice(points: np.ndarray) -> Tensor:
            return torch.from_numpy(points.T.reshape(3, *lattice)).float()

        self.bones = []
        own_menisci = _tall_menisci(model) if knee.menisci is None else knee.menisci
        for index, bone in enumerate(model.bones):
            points = on_lattice(bone.warped(apply_affine(self._straighten[index], frame), knee.warps[index]))
            layers = [bone.field, bone.spread(knee.thickness[index]), *([own_menisci] if index == 1 else [])]
            distance, thickness, *menisci = _sample_template(np.stack(layers), canvas.fine(points))
            # Beside the template's grid, its distances stop growing.
            beside = sum(
                (points[axis] - points[axis].clamp(CORNER[axis], CORNER[axis] + SHAPE[axis])).abs() for axis in (0, 1)
            )
            coarse = canvas.coarse(points)
            distance = distance + canvas.fine(torch.as_tensor(beside))
            self.bones.append(BoneFields(coarse, _sample_template(_dipolar(bone), coarse)[0], distance, thickness))
            if menisci and straying_mm:
                strayed = _stray(points, straying_mm, canvas.random)
                menisci = [*_sample_template(own_menisci[None], canvas.fine(strayed))]
            if menisci:
                self.menisci = menisci[0]
        self.leg = canvas.coarse(on_lattice(self._along_leg(frame)))

    def landmark(self, bone: int, point: np.ndarray | tuple[float, ...]) -> np.ndarray:
        """Return where a point of the template lies in the coordinates of `leg`."""
        straight = self.model.bones[bone].unwarped(np.array([point], float), self.knee.warps[bone])
        return self._along_leg(apply_affine(np.linalg.inv(self._straighten[bone]), straight))[0]

    def _along_leg(self, points: np.ndarray) -> np.ndarray:
        """Return the points in coordinates in which the leg is straight again."""
        below = 0.5 - 0.5 * np.tanh((points[:, 2:] - 10) / 25)
        return points + below * (apply_affine(self._straighten[1], points) - points)


def _turn(angle: float, centre: tuple[int, ...]) -> np.ndarray:
    matrix = euler2mat(x=angle)
    return from_matvec(matrix, centre - matrix @ centre)


def _stray(points: Tensor, deviation_mm: float, random: np.random.Generator) -> Tensor:
    """Move (3, ...) points of the template by a few random waves, mostly along the tibial plateau."""
    frequencies = torch.from_numpy(random.normal(0, 1 / STRAYING_REACH_MM, (WAVES, 3))).float()
    phases = torch.from_numpy(random.uniform(0, 2 * np.pi, (WAVES, 1, 1, 1))).float()
    heights = random.normal(0, deviation_mm * (2 / WAVES) ** 0.5, (WAVES, 3)) * (1, 1, 0.3)
    waves = (torch.tensordot(frequencies, points, 1) + phases).sin()
    return points + torch.tensordot(torch.from_numpy(heights.T).float(), waves, 1)


def _sample_template(volumes: np.ndarray, points: Tensor) -> Tensor:
    where = (points.movedim(0, -1) - torch.tensor(CORNER).float()) * torch.tensor(2 / (np.array(SHAPE) - 1)).float() - 1
    turned = torch.from_numpy(volumes).permute(0, 3, 2, 1)
    return functional.grid_sample(turned[None], where[None], padding_mode="border", align_corners=True)[0]


@cache
def _dipolar(bone: Bone) -> np.ndarray:
    cosine = np.gradient(bone.field, axis=2).clip(-1, 1)
    return np.abs(1.5 * cosine[None] ** 2 - 0.5)


@cache
def _tall_menisci(model: ShapeModel) -> np.ndarray:
    """Return menisci that are taller than the mean, so that they fill the space between any two cartilages."""
    return ndimage.minimum_filter1d(model.menisci, 3, axis=2, origin=0)
