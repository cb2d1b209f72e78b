"""Fluid, ligaments, menisci and cartilage."""

import numpy as np
import torch
from torch import Tensor

from susan.knee.shape.template import BONES, MENISCUS
from susan.knee.simulation.canvas import Canvas, ball, tube
from susan.knee.simulation.skeleton import Skeleton
from susan.knee.simulation.tissues import Tissue

CRUCIATES = {
    Tissue.LIGAMENT: [(-1, -4, 14, 5, 7), (12, 0, 4, 4, 5.5), (28, 6, -5, 3.5, 6)],
    Tissue.TENDON: [(-12, 0, -17, 6, 3.5), (3, -2, -14, 5.5, 4), (13, -6, -5, 5, 7), (21, -11, 7, 4, 9)],
}
POUCH = np.array([(25, 5, 38, 30, 1), (55, 6, 42, 27, 1), (75, 6, 42, 20, 0.8), (92, 6, 43, 6, 0.3)])
RIM_MM = 0.7  # thinner cartilage, which is the blur of the model's modes, ends in a rounded rim
RIM_LIFT_MM = (0.3, -0.3, 0)  # by bone: gives the covered areas of the real label maps
WEAR_FROM_Y = (0, -np.inf, -np.inf)  # by bone: the backs of the condyles seldom wear
DEFECT_SITE_MM = 1.5  # defects are cut where cartilage is at least this thick


def draw_cartilage_surfaces(canvas: Canvas, skeleton: Skeleton) -> list[Tensor]:
    """Vary each bone's `thickness` in place, and return a field that is negative in the bone and its cartilage."""
    uniform = canvas.random.uniform
    surfaces = []
    overall = uniform(0.85, 1.3)
    uneven = canvas.noise(skeleton.leg, 14) * uniform(0.04, 0.16)
    # The model's modes blur where cartilage ends. Real rims are blunt, and lie further in or out.
    rim = canvas.fine((uniform(-0.35, 0.35) + 0.4 * canvas.noise(skeleton.leg, 20)).clamp(-0.7, 0.9))
    for index, bone in enumerate(skeleton.bones):
        factor = overall * uniform(0.9, 1.1) * (1 + (-1) ** index * uneven)
        # Regions differ more than the modes allow, so that a network must look for the surface and cannot guess it.
        factor = factor * (uniform(0.08, 0.28) * canvas.noise(skeleton.leg, 32).clamp(-2, 1.6)).exp()
        if uniform() < 0.2:  # worn over a wide area, at times down to the bone
            worn = ball(bone.points, _draw_site(canvas, skeleton, index, WEAR_FROM_Y[index]), uniform(6, 16))
            factor = factor * (1 - uniform(0.4, 1.1) * (-worn / 2.5).sigmoid())
        fringe = (bone.thickness / 0.4).clamp(0, 1) * (1 - bone.thickness / 2).clamp(0, 1)
        thickness = (bone.thickness + (rim + RIM_LIFT_MM[index]) * fringe) * canvas.fine(factor)
        bone.thickness = torch.minimum(thickness, 3 * (thickness - RIM_MM * 2 / 3)).clamp(min=-0.5)
        surfaces.append(bone.distance - bone.thickness)
    return surfaces


def paint_cavity(canvas: Canvas, skeleton: Skeleton, points: Tensor, surfaces: list[Tensor]) -> None:
    """Paint all that lies between the cartilages, which are painted over it afterwards."""
    uniform = canvas.random.uniform
    femur, tibia, patella = (surface[::2, ::2, ::2] for surface in surfaces)
    effusion = np.exp(uniform(np.log(0.4), np.log(5)))
    patchy = canvas.noise(points, 14)
    ragged = canvas.noise(points, 5)
    beyond = ((points[2] - 19).abs() - 29).clamp(min=0)
    fat_pad = ((points[1] - 18) / 4).sigmoid() * ((22 - points[2]) / 4).sigmoid()
    reach = (effusion * (patchy + uniform(-1.1, 0.7)) * (1 - 0.7 * fat_pad)).clamp(min=-0.3) + 0.25 * ragged
    cavity = torch.minimum(femur, tibia + 1) + beyond - reach
    between = torch.minimum(femur + tibia, femur + patella) - uniform(1, 4) - effusion / 2 + 0.5 * ragged
    pouch = tube(points, POUCH * (1, 1, 1, uniform(0.7, 1.1), 0.3 + 1.5 * effusion)) + 0.6 * patchy + 0.5
    cavity = torch.minimum(torch.minimum(cavity, between / 2), pouch)

    behind = ((points[1] - uniform(5, 25)) / 6).clamp(min=0) ** 2 + beyond / 3
    canvas.paint(torch.minimum(cavity, femur) + behind - uniform(0.6, 3) + 0.4 * ragged, Tissue.CAPSULE)
    notch = ball(points, (-3, 0, 12), uniform(10, 19)) / 5
    canvas.paint(torch.maximum(notch, uniform(-0.8, 1) - ragged), Tissue.SYNOVIUM)
    canvas.paint(torch.maximum(notch, ragged + patchy + uniform(0, 2.5)), Tissue.FLUID)
    cleft = ball(points, canvas.random.normal((2, 17, 3), (6, 4, 2)), uniform(2, 10)) + 1.5 * ragged + patchy
    canvas.paint(torch.minimum(cavity, cleft), Tissue.FLUID)  # the cleft is in the fat pad, before the notch
    canvas.paint(torch.maximum(cavity, uniform(0, 2) - canvas.noise(points, 7)), Tissue.SYNOVIUM)
    for tissue, sections in CRUCIATES.items():
        canvas.paint(tube(points, np.array(sections) * (1, 1, 1, *uniform(0.8, 1.2, 2))) + 0.4 * ragged, tissue)

    swelling = canvas.fine(uniform(0, 1.3) + uniform(0.1, 0.6) * canvas.noise(points, 16))
    menisci = skeleton.menisci - swelling
    canvas.paint(menisci - uniform(0.5, 2.5), Tissue.CAPSULE, over=(Tissue.DEEP_FAT, Tissue.SEPTUM))
    canvas.paint(menisci, Tissue.MENISCUS, MENISCUS)
    if uniform() < 0.4:  # degeneration and tears
        canvas.paint(menisci + uniform(1, 2.2) + 0.6 * canvas.fine(ragged), Tissue.SYNOVIUM, MENISCUS)


def paint_cartilage(canvas: Canvas, skeleton: Skeleton, surfaces: list[Tensor], defects_mm: list[float]) -> None:
    """Paint the cartilages in three layers. Where two overlap they meet half way.

    `defects_mm` are the widths of full-thickness holes.
    """
    uniform = canvas.random.uniform
    others = [torch.minimum(surfaces[1], surfaces[2]), surfaces[0], surfaces[0]]
    wavy = canvas.fine(canvas.noise(skeleton.leg, 12))
    deep = uniform(0.2, 0.55)
    line = uniform(0.05, 0.45)
    order = uniform(0.3, 1)
    for index, (bone, surface, other) in enumerate(zip(skeleton.bones, surfaces, others, strict=True)):
        label = BONES[index] + 1
        surface = torch.maximum(surface, (surface - other) / 2)
        canvas.paint(surface, Tissue.SURFACE_CARTILAGE, label)
        canvas.paint(torch.maximum(surface, other - line), Tissue.CONTACT, label)
        magic = order * (1 - canvas.fine(bone.dipolar))  # near the magic angle the dark layers fade
        canvas.paint(surface + bone.thickness.clamp(min=0) * (0.25 + 0.4 * magic), Tissue.CARTILAGE, label)
        share = ((deep + 0.13 * wavy) * (1 - magic)).clamp(0, 0.8)
        canvas.paint(torch.maximum(surface, bone.distance - bone.thickness * share), Tissue.DEEP_CARTILAGE, label)
    for width in defects_mm:
        index = int(uniform() < 0.4)
        hole = canvas.fine(ball(skeleton.bones[index].points, _draw_site(canvas, skeleton, index), width / 2))
        own = torch.maximum(surfaces[index], (surfaces[index] - others[index]) / 2)
        canvas.paint(torch.maximum(hole, own), Tissue.DEFECT)


def _draw_site(canvas: Canvas, skeleton: Skeleton, index: int, least_y: float = -np.inf) -> np.ndarray:
    thickness = skeleton.knee.thickness[index] * (skeleton.model.bones[index].nodes[:, 1] > least_y)
    thick = thickness >= min(DEFECT_SITE_MM, thickness.max())
    return canvas.random.choice(skeleton.model.bones[index].nodes[thick])
