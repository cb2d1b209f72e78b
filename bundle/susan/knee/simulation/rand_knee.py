"""Draw a new knee as a map of tissues."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.transforms import Randomizable, Transform
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat

from susan.io.geometry import PLANES, VIEWS, Grid
from susan.knee.shape.model import load_shape_model
from susan.knee.simulation.bones import paint_bones, roughen
from susan.knee.simulation.canvas import Canvas, resize
from susan.knee.simulation.joint import draw_cartilage_surfaces, paint_cartilage, paint_cavity
from susan.knee.simulation.skeleton import Skeleton
from susan.knee.simulation.soft_tissue import paint_leg
from susan.knee.simulation.tissues import SPACING, Layers, TissueMap

SHAPES = {"sagittal": (97, 289, 273), "coronal": (109, 289, 241), "axial": (113, 257, 241)}
CENTRE = (0, 3, 8)  # of the map, in the knee frame
MOST_DEFECTS = 14  # far more than real knees have, or a network learns that cartilage is always whole
FIBULA_FROM_MM = 1.5  # further than this from the other bones, all that `paint_bones` adds is the fibula
TILT_DEGREES = (7, 4, 9)  # standard deviations, about x, y and z
FLEXION_DEGREES = (-12, 22)  # beyond the slight bend of the mean knee


class RandKneed(Randomizable, Transform):
    """Adds "tissue": a left or right knee from the shape model in a leg, to be sliced in "plane".

    Where "knee" holds a person's registered bones and cartilage, those are drawn instead.

    Args:
        shape_model: The file of the shape model.
        defects_mm: Widths of the full-thickness cartilage defects to cut. By default, a random few.
        layers: Whether to keep the knee's `Layers` too, which take 60 MB.
        straying_mm: The menisci leave their mean shape by a deviation of up to this.

    Raises:
        UsageError: Where the shape model is missing or damaged.
    """

    def __init__(
        self,
        shape_model: Path | str,
        defects_mm: Sequence[float] | None = None,
        layers: bool = False,
        straying_mm: float = 0.0,
    ) -> None:
        self.model = load_shape_model(Path(shape_model))
        self.defects_mm = defects_mm
        self.layers = layers
        self.straying_mm = straying_mm

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        random = np.random.default_rng(self.R.randint(2**31 - 1))
        knee = data.get("knee") or self.model.sample(random)
        shape = SHAPES[data["plane"]]
        axes = VIEWS[PLANES.index(data["plane"])].T * SPACING
        grid = Grid(shape, from_matvec(axes, CENTRE - axes @ (np.array(shape) - 1) / 2))
        tilt = np.radians(random.normal(0, TILT_DEGREES))
        mirror = (random.choice([-1, 1]), 1, 1)
        turn = euler2mat(*tilt[::-1]) * mirror
        scale = np.exp(random.normal(-0.03, 0.055) + random.normal(0, 0.025, 3)) * knee.size
        flexion = np.radians(random.triangular(FLEXION_DEGREES[0], -2, FLEXION_DEGREES[1]))
        widths = (
            random.uniform(6, 15, random.integers(MOST_DEFECTS + 1))
            if self.defects_mm is None
            else np.array(self.defects_mm)
        )

        straying = self.straying_mm and random.uniform(0, self.straying_mm)

        canvas = Canvas(shape, random)
        skeleton = Skeleton(canvas, self.model, knee, from_matvec(turn / scale) @ grid.affine, flexion, straying)
        roughen(canvas, skeleton)
        surfaces = draw_cartilage_surfaces(canvas, skeleton)
        from_bones = torch.stack([surface[::2, ::2, ::2] for surface in surfaces]).amin(0)
        points = paint_leg(canvas, skeleton, from_bones)
        paint_cavity(canvas, skeleton, points, surfaces)
        surroundings = canvas.codes.clone()
        paint_cartilage(canvas, skeleton, surfaces, (widths / scale.mean()).tolist())
        cortices = paint_bones(canvas, skeleton)
        nearest = torch.stack([bone.distance[::2, ::2, ::2] for bone in skeleton.bones]).min(0, keepdim=True).indices
        dipolar = torch.stack([bone.dipolar for bone in skeleton.bones]).gather(0, nearest)[0]
        tissue = TissueMap(canvas.codes.numpy(), grid, (1 - dipolar).square().numpy())
        if self.layers:
            cortex = torch.stack(cortices).gather(0, nearest)[0]
            fields = _fields(skeleton, float(scale.mean()), canvas.fine(cortex), canvas.fine(dipolar))
            far_from_bones = resize(fields[:2].amin(0) - fields[2:4].amax(0).clamp(min=0), shape) > FIBULA_FROM_MM
            tissue.layers = Layers(fields.numpy(), canvas.codes.where(far_from_bones, surroundings).numpy())
        return data | {"tissue": tissue}


def _fields(skeleton: Skeleton, scale: float, cortex: torch.Tensor, dipolar: torch.Tensor) -> torch.Tensor:
    """Stack the channels of `Field`. `scale` takes the template's millimetres to the scan's."""
    femur, tibia, patella = skeleton.bones
    is_patella = patella.distance < tibia.distance
    partner_distance = torch.minimum(patella.distance, tibia.distance)
    partner_thickness = patella.thickness.where(is_patella, tibia.thickness)
    lengths = scale * torch.stack([femur.distance, partner_distance, femur.thickness, partner_thickness, cortex])
    return torch.cat([lengths, dipolar[None], is_patella[None]])
