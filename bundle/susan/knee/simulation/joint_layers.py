"""The share that marrow, plate, cartilage and fluid have of each pixel. Every stack gets cartilage of its own."""

from dataclasses import dataclass

import torch
from torch import Tensor

from susan.knee.shape.template import MENISCUS
from susan.knee.simulation.draws import Draws, Range, send
from susan.knee.simulation.stacks import LATTICE_MM, LAYERS, Stacks
from susan.knee.simulation.tissues import PER_LABEL, Field

CLASSES = 8  # the background, three bones with their cartilage, and the menisci
RAGGED_MM = 0.25  # hides the voxels of the knee's map
LABEL_PROFILE = (0.2, 0.6, 0.2)  # a label is mostly that of the slice's middle


@dataclass(frozen=True)
class JointRanges:
    """How a stack's joint differs from its knee's.

    Args:
        thickness: The factor on each bone's cartilage. The bone's surface moves, so the joint stays closed.
        unevenness: The deviation of that factor's logarithm from place to place.
        thickest_mm: Beyond this thickness, a factor over 1 has no effect. Real cartilage is seldom thicker.
        wear: How often the free surface recedes as well, in places down to the bone.
        defects: How often a hole is cut near the middle of the stack.
        full_thickness: The share of holes that reach the bone.
        plate_mm: The subchondral plate of a surface that bears no weight.
        loaded_plate_mm: What a surface that bears weight has more, on the femur and on its partners.
        film_mm: The film of fluid on the cartilage, where there is one.
        closing_mm: How far the surrounding tissue closes in on the cartilage, squeezing out the fluid between them.
        sliding_mm: The deviation with which it slides along the cartilage, which gives the menisci other shapes.
    """

    thickness: Range = (0.38, 1.35)
    unevenness: Range = (0.03, 0.2)
    thickest_mm: float = 3.8
    wear: float = 0.16
    defects: float = 0.45
    defect_width_mm: Range = (5.0, 16.0)
    full_thickness: float = 0.8
    plate_mm: Range = (0.1, 0.6)
    loaded_plate_mm: tuple[Range, Range] = ((0.0, 0.45), (0.0, 0.8))
    film_mm: Range = (0.1, 0.9)
    closing_mm: Range = (0.3, 1.5)
    sliding_mm: Range = (0.3, 2.0)


@dataclass(eq=False)
class Joint:
    """Tensors are (stack, layer, row, column), at pixels unless they are said to be on the lattice."""

    marrow: Tensor
    bone: Tensor  # with its marrow
    cartilage: Tensor
    lost: Tensor  # where wear or a defect took the cartilage
    in_hole: Tensor  # the part of that which a defect took
    film: Tensor
    outside: Tensor  # all the rest
    around: Tensor  # the codes of the tissues there
    within: Tensor  # the tissues in the bones
    height: Tensor  # in the cartilage: 0 at the bone, 1 at the free surface
    below_surface_mm: Tensor
    is_femoral: Tensor
    fields: Tensor  # of the knee as it was drawn, on the lattice
    bones_mm: Tensor  # the signed distances of the femur and its partner, on the lattice

    def labels(self, stacks: Stacks, slices: slice) -> Tensor:
        """Return the share of each class in those slices, as (stack, class, slice, row, column)."""
        layers = slice(slices.start * LAYERS, slices.stop * LAYERS)
        femoral = self.is_femoral[:, layers]
        patellar = (1 - femoral) * (stacks.at_pixels(self.fields[Field.IS_PATELLA][:, layers]) > 0.5)
        owners = (femoral, 1 - femoral - patellar, patellar)
        parts = [owner * part[:, layers] for owner in owners for part in (self.bone, self.cartilage)]
        shares = torch.stack([*parts, self.outside[:, layers] * is_meniscus(self.around[:, layers])], 1)
        shares = (shares.unflatten(2, (-1, LAYERS)) * send(LABEL_PROFILE, shares.device)[:, None, None]).sum(3)
        return torch.cat([(1 - shares.sum(1, keepdim=True)).clamp(min=0), shares], 1)


def is_meniscus(codes: Tensor) -> Tensor:
    return codes >= MENISCUS * PER_LABEL


def draw_joint(stacks: Stacks, ranges: JointRanges, draws: Draws, holes_mm: Tensor | None = None) -> Joint:
    """Draw the joint of each stack.

    Args:
        holes_mm: On the lattice, a signed distance from full-thickness holes in the femur's and the partner's
            cartilage. By default they are drawn from `ranges`.
    """
    fields = stacks.fields(stacks.points)
    distance = fields[Field.FEMUR_MM : Field.PARTNER_MM + 1]
    drawn = fields[Field.FEMORAL_THICKNESS_MM : Field.PARTNER_THICKNESS_MM + 1]
    *uneven, worn, wet, dense = draws.fields(stacks.points, (7, 22), 5)

    factor = torch.stack([draws.uniform(ranges.thickness) for _ in uneven])
    factor = factor * (draws.uniform(ranges.unevenness) * torch.stack(uneven)).exp()
    surface = distance - drawn
    thickness = drawn + drawn.clamp(min=0) * (factor.clamp(max=1.6) - 1)
    thickness = thickness.minimum(drawn.clamp(min=ranges.thickest_mm))
    bones = surface + thickness
    wear = torch.stack([draws.chance(ranges.wear) * draws.uniform((0.25, 1.2)) for _ in uneven])
    receded = (thickness + 0.3) * (wear * (draws.uniform((0.3, 2.5)) * worn).sigmoid()).clamp(max=1) * (thickness > 0)

    is_nearer = (bones[0] < bones[1]).float()
    loaded = draws.uniform(ranges.loaded_plate_mm[1]).lerp(draws.uniform(ranges.loaded_plate_mm[0]), is_nearer)
    plate = (draws.uniform(ranges.plate_mm) + loaded * fields[Field.DIPOLAR]) * (0.25 * dense).exp()
    covered = drawn[1].lerp(drawn[0], is_nearer).clamp(0, 1)
    cortex = fields[Field.CORTEX_MM].lerp(plate, covered)
    film = (draws.uniform(ranges.film_mm) * (wet + draws.uniform((-3.0, 0.4)))).clamp(0, 1.2) * covered

    depth = draws.uniform((0.3, 0.8)).maximum(draws.chance(ranges.full_thickness) * 1.3)
    if holes_mm is None:
        holes_mm = _draw_holes(stacks, ranges, draws, surface) + 0.5 * dense
    else:
        depth = torch.full_like(depth, 1.3)
    sharpness = 1 / _blur_mm(stacks, bones[1].lerp(bones[0], is_nearer))

    around, within = stacks.tissues(_surroundings_places(stacks, ranges, draws, surface.amin(0)))

    bones, surface, receded, holes_mm = map(stacks.at_pixels, (bones, surface, receded, holes_mm))
    cortex, film, sharpness = map(stacks.at_pixels, (cortex, film, sharpness))

    def inside(signed_mm: Tensor) -> Tensor:
        return (signed_mm * sharpness).neg_().add_(0.5).clamp_(0, 1)

    overlap = surface[0] - surface[1]
    is_femoral = inside(overlap)
    side = (overlap < 0).float()
    bone_mm = bones[1].lerp(bones[0], side)
    below_surface = (-surface.amin(0)).minimum(overlap.abs() / 2)
    bone = inside(bones).sum(0).clamp_(max=1)
    whole = inside(surface).sum(0).clamp_(max=1).maximum(bone)
    in_hole = holes_mm.mul_(-1.2).add_(0.5).clamp_(0, 1)
    lowered = surface + receded.maximum(in_hole * depth * (bones - surface).clamp_(min=0))
    kept = inside(lowered) * torch.stack([is_femoral, 1 - is_femoral]).mul_(2).clamp_(max=1)
    body = kept.sum(0).minimum(whole).maximum(bone)
    film = (inside(surface.amin(0) - film) - whole).clamp_(min=0)
    return Joint(
        marrow=inside(bones.amin(0) + cortex).minimum(bone),
        bone=bone,
        cartilage=body - bone,
        lost=whole - body,
        in_hole=(whole - body) * in_hole.amax(0),
        film=film,
        outside=(1 - whole - film).clamp_(min=0),
        around=around,
        within=within,
        height=(bone_mm / (bone_mm + below_surface).clamp_(min=0.2)).clamp_(0, 1),
        below_surface_mm=below_surface,
        is_femoral=is_femoral,
        fields=fields,
        bones_mm=distance + thickness - drawn,
    )


def _surroundings_places(stacks: Stacks, ranges: JointRanges, draws: Draws, surface: Tensor) -> Tensor:
    """Return where in the knee's map each point of the lattice takes its soft tissue from."""
    down, across = (slope / LATTICE_MM for slope in torch.gradient(surface, dim=(-2, -1)))
    along, through, tight = draws.fields(stacks.points, (9, 20), 3)
    nearness = (-surface.abs() / 6).exp()
    closing = draws.uniform(ranges.closing_mm) * (1 + 0.3 * tight) * nearness
    sliding = draws.uniform(ranges.sliding_mm) * nearness
    local = [sliding * through, closing * down + sliding * along * across, closing * across - sliding * along * down]
    ragged = torch.stack(draws.fields(stacks.points, (2.2, 5), 3), -1)
    return stacks.points + torch.einsum("slrci,sij->slrcj", torch.stack(local, -1), stacks.axes) + RAGGED_MM * ragged


def _draw_holes(stacks: Stacks, ranges: JointRanges, draws: Draws, surface: Tensor) -> Tensor:
    """Draw a ball about a random point of a cartilage's surface, or one far away."""
    flat = stacks.points.flatten(1, 3)
    wanted = stacks.centres[:, None] + torch.cat([draws.normal(mm).view(-1, 1, 1) for mm in (2.0, 4.0, 4.0)], 2)
    holes = []
    for own in surface:
        cost = (flat - wanted).norm(dim=-1) + 10 * own.flatten(1).abs()
        site = flat[torch.arange(len(flat), device=flat.device), cost.argmin(1)]
        radius = draws.uniform(ranges.defect_width_mm) / 2 - 100 * (1 - draws.chance(ranges.defects / 2))
        holes.append((stacks.points - site[:, None, None, None]).norm(dim=-1) - radius)
    return torch.stack(holes)


def _blur_mm(stacks: Stacks, distance: Tensor) -> Tensor:
    """Return how much a surface's distance changes within one pixel of one layer."""
    by_slice = distance.unflatten(1, (-1, LAYERS))
    across = (by_slice[:, :, -1] - by_slice[:, :, 0]) / (LAYERS - 1)
    return (across.square() + stacks.pixel_mm**2).sqrt().repeat_interleave(LAYERS, 1)
