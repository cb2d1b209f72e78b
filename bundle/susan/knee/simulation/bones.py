"""Cortex and marrow, with what age, disease and surgery leave in them."""

import numpy as np
import torch
from torch import Tensor

from susan.knee.shape.template import BONES
from susan.knee.simulation.canvas import Canvas, ball, tube
from susan.knee.simulation.skeleton import Skeleton
from susan.knee.simulation.tissues import Tissue

FIBULA = [(-199, 32, -20, 6, 6), (-62, 33, -20, 6, 6.5), (-46, 33, -19, 9, 9), (-33, 33, -18, 13, 12),
          (-24, 35, -21, 9, 8), (-17, 37, -24, 2, 2)]  # fmt: skip
TUNNEL = [(-48, -14, 26, 4.5, 6), (0, -3, 10, 4.5, 5.5), (26, 6, -2, 4.5, 5.5), (62, 26, 12, 4.5, 5.5)]
MARROWS = (Tissue.MARROW, Tissue.RED_MARROW)


def roughen(canvas: Canvas, skeleton: Skeleton) -> None:
    """Add the bumps and osteophytes that the model's modes are too smooth for. Cartilage keeps its bed."""
    bumps = canvas.noise(skeleton.leg, 7)
    spurs = (canvas.noise(skeleton.leg, 10) - 0.7).clamp(min=0) * max(0, canvas.random.uniform(-2, 2.5))
    near_joint = (-(((skeleton.leg[2] - 12) / 28) ** 2)).exp()
    outward = canvas.fine((bumps * canvas.random.uniform(0.1, 0.5) + spurs) * near_joint)
    for bone in skeleton.bones:
        bone.distance = bone.distance - outward * (1 - bone.thickness / 1.5).clamp(0.1, 1)


def paint_bones(canvas: Canvas, skeleton: Skeleton) -> list[Tensor]:
    """Paint cortex, marrow and the lesions in them.

    Returns:
        The thickness of each bone's cortex on the coarse lattice, without its subchondral plate.
    """
    random = canvas.random
    uniform = canvas.random.uniform
    femur, tibia, _ = skeleton.bones
    uneven = canvas.noise(skeleton.leg, 12)
    thin = uniform(0.2, 1.1) * (1 + uniform(0.2, 0.6) * canvas.noise(skeleton.leg, 25)).clamp(min=0)
    shaft = uniform(1.5, 4.5)
    along = [(femur.points[2] - 42) / 45, (-22 - tibia.points[2]) / 45, 0.15 + 0 * uneven]
    plate = uniform(0, 1.1)  # more under cartilage that bears weight, with its calcified layer
    outside = uniform(0, 0.6)  # periosteum is as dark as cortex, and no label includes it

    drawn = np.array(FIBULA) * (1, 1, 1, *uniform(0.85, 1.15, 2)) + (*random.normal(0, (3, 2, 3)), 0, 0)
    fibula = torch.maximum(tube(tibia.points, drawn) + 0.4 * uneven, uniform(1.5, 3) - tibia.distance[::2, ::2, ::2])
    canvas.paint(torch.maximum(fibula, tibia.distance[::2, ::2, ::2] - 1) - 2.5, Tissue.CARTILAGE)
    canvas.paint(fibula, Tissue.CORTEX)
    canvas.paint(fibula + thin + 0.6 * shaft * (along[1] - 0.4).clamp(0, 1), Tissue.MARROW)
    for label, bone, share in zip(BONES, skeleton.bones, along, strict=True):
        canvas.paint(bone.distance - outside + bone.thickness.clamp(min=0), Tissue.CORTEX)
        canvas.paint(bone.distance, Tissue.CORTEX, label)
        loaded = (bone.thickness[::2, ::2, ::2] / 1.5).clamp(0, 1) * (0.3 + bone.dipolar)
        cortex = canvas.fine(thin + shaft * share.clamp(0, 1) + plate * loaded)
        canvas.paint(bone.distance + cortex, Tissue.MARROW, label)

    metaphysis = torch.maximum(along[0], along[1]).clamp(-0.4, 0.3)
    red_marrow = uniform(0.3, 3) - 3 * metaphysis - canvas.noise(skeleton.leg, 5, 5, 12)
    canvas.paint(red_marrow, Tissue.RED_MARROW, None, MARROWS)
    if uniform() < 0.7:
        _paint_growth_plates(canvas, skeleton, uneven)
    for tissue in (Tissue.SCLEROSIS, Tissue.FLUID, Tissue.UNKNOWN):  # the fluid is a cyst
        for index in random.integers(2, size=random.poisson(0.5)):
            site = random.choice(skeleton.model.bones[index].nodes[skeleton.knee.thickness[index].argsort()[-1200:]])
            size = uniform(3, 11 if tissue == Tissue.SCLEROSIS else 7)
            canvas.paint(ball(skeleton.bones[index].points, site, size) + 1.5 * uneven, tissue, None, MARROWS)
    if uniform() < 0.1:
        tunnel = tube(skeleton.leg, np.add(TUNNEL, (0, *random.normal(0, 2, 2), 0, 0)))
        canvas.paint(tunnel - 0.8, Tissue.CORTEX, None, MARROWS)
        canvas.paint(tunnel, Tissue.GRAFT, None)
    return [thin + shaft * share.clamp(0, 1) for share in along]


def _paint_growth_plates(canvas: Canvas, skeleton: Skeleton, uneven: Tensor) -> None:
    """Paint a scar as in adults, or a band of cartilage as in the young."""
    uniform = canvas.random.uniform
    is_open = uniform() < 0.2
    half = uniform(0.7, 1.5) if is_open else uniform(0.2, 0.6)
    (x, y, z) = skeleton.bones[0].points
    below = skeleton.bones[1].points[2]
    femoral = z - uniform(29, 36) - 0.003 * x**2 - 0.004 * (y - 15) ** 2
    for height in (femoral, below + uniform(13, 19)):
        plate = canvas.fine(height + uniform(0.5, 1.5) * uneven)
        tissue = Tissue.GROWTH_PLATE if is_open else Tissue.SCLEROSIS
        canvas.paint(plate.square() - half**2 - 0.25, tissue, None, MARROWS)
