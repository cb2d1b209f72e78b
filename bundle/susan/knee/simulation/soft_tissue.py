"""The leg around the bones. Tables are sections for `tube` in the knee frame: plausible, and not measured."""

import numpy as np
import torch
from torch import Tensor

from susan.knee.simulation.canvas import Canvas, ball, tube
from susan.knee.simulation.skeleton import Skeleton
from susan.knee.simulation.tissues import Tissue

FASCIA = [(-199, 2, -17, 48, 46), (-70, 2, -17, 48, 47), (-25, 0, -9, 46, 45), (10, -1, 2, 48, 50), (45, -2, 6, 50, 52),
          (90, -2, 6, 55, 54), (199, -2, 8, 68, 66)]  # fmt: skip
MUSCLES = {
    "vastus medialis": [(22, -38, 28, 1, 1), (45, -37, 28, 9, 15), (70, -28, 28, 20, 24), (199, -22, 32, 36, 42)],
    "vastus lateralis": [(50, 36, 26, 1, 1), (75, 33, 24, 11, 22), (199, 26, 32, 34, 42)],
    "biceps": [(-22, 40, -18, 2, 2), (10, 39, -27, 6, 10), (50, 32, -22, 13, 20), (199, 24, -16, 24, 32)],
    "semimembranosus": [(5, -26, -27, 2, 2), (35, -20, -32, 9, 8), (70, -14, -26, 19, 18), (199, -12, -22, 28, 30)],
    "sartorius": [(-35, -36, 0, 1, 2), (0, -44, -16, 4, 9), (50, -46, -12, 7, 14), (199, -50, 8, 10, 16)],
    "popliteus": [(-4, 20, -24, 2, 2), (-25, 6, -23, 19, 9), (-55, 4, -19, 28, 14), (-199, 8, -20, 40, 22)],
    "tibialis": [(-22, 30, 14, 1, 1), (-45, 28, 8, 13, 18), (-199, 27, 4, 20, 24)],
    "lateral gastrocnemius": [(48, 22, -6, 2, 2), (30, 22, -24, 11, 9), (0, 20, -33, 15, 13), (-50, 20, -44, 20, 16),
                              (-199, 18, -46, 22, 15)],
    "medial gastrocnemius": [(54, -18, 2, 2, 2), (40, -18, -12, 11, 10), (15, -15, -28, 14, 12),
                             (-15, -15, -36, 20, 17), (-60, -18, -40, 28, 24), (-199, -18, -36, 30, 26)],
}  # fmt: skip
TENDONS = {
    "iliotibial band": [(-14, 37, 17, 1.4, 7), (20, 43, 20, 1.4, 9), (120, 50, 18, 1.4, 12)],
    "medial collateral": [(-60, -19, 6, 1.3, 6), (-10, -38, 4, 1.5, 8), (28, -44, 6, 2, 7)],
    "lateral collateral": [(-26, 41, -13, 2, 3), (24, 40, 4, 2, 3)],
    "semitendinosus": [(-45, -28, -2, 2, 2), (-5, -35, -32, 2.5, 2.5), (120, -18, -48, 3, 3)],
    "semimembranosus": [(-14, -28, -17, 4, 4), (15, -28, -27, 6, 3), (60, -27, -30, 5, 2)],
}
ARTERY = np.array([(-199, 12, -18, 2, 2), (-50, 10, -28, 3, 3), (-5, 6, -28, 3.3, 3.3), (35, 3, -18, 3.5, 3.5),
                   (199, -10, 5, 3.5, 3.5)])  # fmt: skip


def paint_leg(canvas: Canvas, skeleton: Skeleton, from_bones: Tensor) -> Tensor:
    """Paint skin, fat, muscles, vessels and tendons, and return the coordinates that they were drawn in."""
    random = canvas.random
    uniform = canvas.random.uniform
    sway = canvas.coarse(torch.stack([canvas.noise(skeleton.leg[:, ::2, ::2, ::2], 35, 35, 60) for _ in range(3)]))
    points = skeleton.leg + sway * uniform(1, 3) * (from_bones / 15).clamp(0.2, 1)
    ragged = canvas.noise(points, 8, 8, 20)

    girth = uniform(0.92, 1.15)
    swell = 1 + uniform(0, 0.3) * (((points[2] - 8).abs() - uniform(40, 60)) / 12).sigmoid()  # of thigh and calf
    fleshy = torch.cat([points[:2] / swell, points[2:]])
    deep = torch.minimum(tube(fleshy, np.array(FASCIA) * (1, 1, 1, girth, girth)), from_bones - 3)
    fat_mm = np.exp(uniform(np.log(3), np.log(26))) * (1 - uniform(0.3, 0.75) * ((points[1] - 15) / 12).sigmoid())
    skin = deep - fat_mm * (1 + 0.15 * sway[0])
    canvas.paint(skin - uniform(0.8, 2), Tissue.SKIN)
    canvas.paint(skin, Tissue.FAT)
    canvas.paint(deep + (ragged - uniform(-1, 1.5)).clamp(min=0) - uniform(0.3, 1), Tissue.SEPTUM)
    canvas.paint(deep, Tissue.DEEP_FAT)
    fine = canvas.fine(points)
    first = canvas.noise(fine, *uniform((5, 5, 8), (11, 11, 22)))
    second = canvas.fine(canvas.noise(points, 9, 9, 18))
    fat = (Tissue.FAT, Tissue.DEEP_FAT)
    canvas.paint(first.abs() - uniform(0.1, 0.3) * (second + uniform(-0.5, 1)), Tissue.SEPTUM, over=fat)
    canvas.paint(torch.hypot(first - 1, second + 0.7) - uniform(0.15, 0.5), Tissue.VEIN, over=fat)

    bulk = uniform(0.85, 1.45)
    margin = uniform(0.3, 3)
    for sections in MUSCLES.values():
        drawn = np.array(sections, float) * (1, girth, girth, *(bulk * uniform(0.85, 1.15, 2)))
        muscle = tube(fleshy, np.add(drawn, (*random.normal(0, (4, 2, 2)), 0, 0))) + 0.6 * ragged
        muscle = torch.maximum(torch.maximum(muscle, deep + 0.5), margin + ragged - from_bones)
        canvas.paint(muscle - uniform(0, 1.2), Tissue.TENDON if uniform() < 0.25 else Tissue.DEEP_FAT)
        canvas.paint(muscle, Tissue.MUSCLE if uniform() < 0.6 else Tissue.OTHER_MUSCLE)
    streaks = canvas.noise(fine, *uniform((2.5, 2.5, 12), (5, 5, 35))) + 0.4 * second
    canvas.paint(uniform(1.1, 2.6) - streaks, Tissue.STREAK, over=(Tissue.MUSCLE, Tissue.OTHER_MUSCLE))
    for tissue in (Tissue.UNKNOWN, Tissue.OTHER_UNKNOWN):
        if uniform() < 0.5:
            patches = uniform(1.2, 2.2) - canvas.noise(points, *uniform((5, 5, 5), (16, 16, 40)))
            canvas.paint(torch.maximum(patches, skin / 2), tissue)

    canvas.paint(tube(points, np.add(ARTERY, (0, 3, -6, 0.7, 0.3))), Tissue.VEIN)
    canvas.paint(tube(points, ARTERY), Tissue.ARTERY)
    periosteum = (from_bones - uniform(0.8, 1.8)).square() - uniform(0, 1.2) * (canvas.noise(points, 12) - 0.2)
    canvas.paint(periosteum, Tissue.VEIN if uniform() < 0.5 else Tissue.SEPTUM)
    for tendon in [*TENDONS.values(), *_extensors(skeleton, uniform(0.5, 4))]:
        canvas.paint(tube(points, np.array(tendon) * (1, 1, 1, *uniform(0.8, 1.3, 2))), Tissue.TENDON)
    if uniform() < 0.15:  # a Baker's cyst
        canvas.paint(ball(points, random.normal((-24, -36, 10), 5), uniform(5, 14)) + 2 * ragged, Tissue.FLUID)
    return points


def _extensors(skeleton: Skeleton, clearance_mm: float) -> list[np.ndarray]:
    """Return the sections of the patellar and quadriceps tendons, which follow the patella."""
    nodes = skeleton.model.bones[2].nodes
    order = nodes[:, 2].argsort()
    apex, base = (skeleton.landmark(2, nodes[part].mean(0)) for part in (order[:60], order[-150:]))
    tuberosity = skeleton.landmark(1, (8, 29, -36))
    patellar = [(apex[2] + 8, apex[0], apex[1] + 4, 14, 3), (apex[2] - 4, apex[0], apex[1] + 1, 14, 2.6)]
    patellar += [
        (tuberosity[2] + 6, tuberosity[0], tuberosity[1] + clearance_mm, 12, 2.8),
        (tuberosity[2] - 22, 7, 25, 9, 2),
    ]
    quadriceps = [
        (base[2] - 8, base[0], base[1] + 4, 17, 4),
        (base[2] + 25, base[0], base[1], 15, 4),
        (199, 4, 62, 8, 2),
    ]
    return [np.array(patellar), np.array(quadriceps)]
