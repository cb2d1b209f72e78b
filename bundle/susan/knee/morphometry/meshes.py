"""Surfaces for modelling: smooth closed bones, and plates of cartilage that stand on their bones' own points."""

from collections.abc import Sequence

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

from susan.io.geometry import Grid
from susan.io.labels import are_knee
from susan.io.mesh import TAUBIN_STEPS, Mesh, encode_vtk
from susan.io.volume import Volume
from susan.knee.morphometry.distances import STEP_MM, Distances, depth_in_view
from susan.knee.shape.template import BONES, NAMES

THICKNESS = "thickness_mm"
MOST_TRIANGLES = 60_000  # of a knee, and of each label of any other mask
TRIANGLES_PER_CELL = 3.0  # that marching cubes makes of a surface with the area of one face of a cell
BONE_CELL_MM = 1.8
RELAXATIONS = 8
SMOOTHINGS = 3
VOLUME_STEPS = 3
RAY_MM = np.arange(0, 10, 0.25)
SLIVER_MM = 0.4  # a plate ends where it is this thin
SHARP_DEGREES = 17.0
RIM_SHARES = (0.45, 0.7)  # of the edge that a rim crosses, which keep the triangles beside it well shaped
LEAST_ON_BONE = 0.75  # of a cartilage's volume, for it to be made a plate


class Solid(Distances):
    """The distances to a region that ends flat at the edge of its field of view."""

    def __init__(self, region: Volume, step_mm: float = STEP_MM) -> None:
        super().__init__(region, step_mm)
        self.view = region.grid
        self.volume_mm3 = _volume_mm3(region)

    def at(self, points: np.ndarray) -> np.ndarray:
        positions = apply_affine(np.linalg.inv(self.view.affine), points).T
        return np.maximum(super().at(points), -depth_in_view(self.view, positions))


def encode_surfaces(mask: Volume, names: Sequence[str]) -> dict[str, bytes]:
    """Return a VTK file for each label in a mask, by the end of its name, such as "_1_femur.vtk".

    Args:
        mask: Labels on any grid.
        names: Those of labels 1 to N.
    """
    meshes = build_surfaces(mask, names)
    return {f"_{label}_{names[label - 1].replace(' ', '_')}.vtk": encode_vtk(mesh) for label, mesh in meshes.items()}


def build_surfaces(mask: Volume, names: Sequence[str]) -> dict[int, Mesh]:
    """Return a watertight mesh of each label that is present, with the label's volume.

    A knee's cartilage is a plate with its thickness at each point, unless it does not lie on its bone.
    """
    mask = mask.sliced()
    labels = [label for label, box in enumerate(ndimage.find_objects(mask.array, len(names)), 1) if box]
    regions = {label: Volume(mask.array == label, mask.grid) for label in labels}
    if not are_knee(names):
        return {label: _close_region(region) for label, region in regions.items()}
    bones = {bone: Solid(regions[bone]) for bone in BONES if bone in labels and names[bone - 1] == NAMES[bone - 1]}
    covered = {
        bone: Solid(Volume(regions[bone].array | regions[bone + 1].array, mask.grid))
        for bone in bones
        if bone + 1 in labels and names[bone] == NAMES[bone]
    }
    coarsening = 1.0
    while True:
        meshes = {bone: _close(solid, BONE_CELL_MM * coarsening) for bone, solid in bones.items()}
        for bone, solid in covered.items():
            if plate := _raise_plate(meshes[bone], bones[bone], solid, _volume_mm3(regions[bone + 1])):
                meshes[bone + 1] = plate
        meshes |= {label: _close_region(regions[label], coarsening) for label in labels if label not in meshes}
        excess = sum(len(mesh.triangles) for mesh in meshes.values()) / MOST_TRIANGLES
        if excess < 1:
            return dict(sorted(meshes.items()))
        coarsening *= 1.03 * np.sqrt(excess)


def _volume_mm3(region: Volume) -> float:
    return float(np.count_nonzero(region.array) * region.grid.spacing.prod())


def _close_region(region: Volume, coarsening: float = 1.0) -> Mesh:
    """Return the surface of a region of any form, with triangles as small as its thickness asks for."""
    spacing = region.grid.spacing
    (box,) = ndimage.find_objects(region.array.view(np.uint8))
    padded = np.pad(region.array[box], 1)
    faces = np.array([np.count_nonzero(np.diff(padded, axis=axis)) for axis in range(3)])
    area_mm2 = faces @ (spacing.prod() / spacing) / 1.5  # voxel faces have that much more than a smooth surface
    finest_mm = np.sqrt(TRIANGLES_PER_CELL * area_mm2 / MOST_TRIANGLES)
    cell_mm = max(min(_volume_mm3(region) / area_mm2, BONE_CELL_MM), finest_mm)
    return _close(Solid(region, cell_mm * STEP_MM / BONE_CELL_MM), cell_mm * coarsening)


def _close(solid: Solid, cell_mm: float) -> Mesh:
    """Return the solid's surface by marching cubes, with its points then spread evenly over it."""
    stored = solid.stored.grid
    margins = np.ceil(solid.view.spacing / 2 / cell_mm) + 1
    shape = (stored.spacing * stored.shape / cell_mm + 2 * margins + 1).astype(int)
    axes = stored.directions * cell_mm
    grid = Grid(tuple(shape.tolist()), from_matvec(axes, stored.affine[:3, 3] - axes @ margins))
    distances = solid.at(apply_affine(grid.affine, np.indices(grid.shape).reshape(3, -1).T))
    # Blurring takes most from what is thin, so the surface is put at the distance that encloses the right volume.
    cells = int(np.clip(round(solid.volume_mm3 / cell_mm**3), 1, distances.size - 1))
    level = float(np.partition(distances, [cells - 1, cells])[cells - 1 : cells + 1].mean()) + 1e-4 * cell_mm
    inside = np.pad(level - distances.reshape(grid.shape), 1, constant_values=-cell_mm)
    mesh = Mesh.around(Volume(inside, grid.box(np.full(3, -1), shape + 2)), 0)
    for _ in range(RELAXATIONS):
        mesh.points = solid.project((mesh.points + mesh.averaging @ mesh.points) / 2, level)
    mesh.smooth(SMOOTHINGS)
    for _ in range(VOLUME_STEPS):
        mesh.points = mesh.points + mesh.normals() * (solid.volume_mm3 - mesh.volume_mm3()) / mesh.area_mm2()
    return mesh


def _raise_plate(bone: Mesh, bare: Solid, covered: Solid, volume_mm3: float) -> Mesh | None:
    """Return the cartilage between a bone and the bone with its cartilage, or None where little of it lies there."""
    normals = bone.averaging @ bone.normals()
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(min=1e-9)
    thickness = _thickness(bone.points, normals, bare, covered)
    if not (thickness > SLIVER_MM).any():
        return None
    bed, raised = _cut_bed(bone, thickness)
    feet = bone.points[raised]
    tops = np.where(bed.triangles < len(raised), bed.triangles + len(bed.points), bed.triangles)
    points = np.vstack([bed.points, feet + normals[raised] * thickness[raised, None]])
    plate = Mesh(points, np.vstack([bed.triangles[:, ::-1], tops]))
    if plate.volume_mm3() < LEAST_ON_BONE * volume_mm3:
        return None
    top = slice(len(bed.points), None)
    for _ in range(RELAXATIONS):  # where a plate ends in a cliff, its top edge is rounded off
        is_sharp = np.isin(np.arange(len(points)), plate.triangles[plate.least_angles() < SHARP_DEGREES])
        plate.points[top] += (is_sharp[:, None] * (plate.averaging @ plate.points - plate.points) / 2)[top]
    for _ in range(VOLUME_STEPS):  # what the rim and the flat triangles cut off is given back as thickness
        plate.points[top] = feet + (plate.points[top] - feet) * volume_mm3 / plate.volume_mm3()
    heights = np.linalg.norm(plate.points[top] - feet, axis=1)
    plate.values[THICKNESS] = np.concatenate([heights, np.zeros(len(bed.points) - len(raised)), heights])
    return plate


def _thickness(points: np.ndarray, normals: np.ndarray, bare: Solid, covered: Solid) -> np.ndarray:
    """Return how far the cartilage reaches along the bone's normals."""
    offsets = bare.at(points)  # of the smoothed mesh, which must not count as cartilage
    near = np.flatnonzero(offsets - covered.at(points) > SLIVER_MM / 4)
    starts = points[near] - normals[near] * offsets[near, None]
    rays = starts[:, None] + RAY_MM[:, None] * normals[near, None]
    distances = covered.at(rays.reshape(-1, 3)).reshape(len(near), len(RAY_MM))
    distances[:, -1] = np.abs(distances[:, -1])
    exits = (distances > 0).argmax(1).clip(min=1)
    before, after = np.take_along_axis(distances, exits[:, None] + [-1, 0], 1).T
    thickness = np.zeros(len(points))
    thickness[near] = RAY_MM[exits - 1] + RAY_MM[1] * (before / np.minimum(before - after, -1e-6)).clip(0, 1)
    return thickness


def _cut_bed(bone: Mesh, thickness: np.ndarray) -> tuple[Mesh, np.ndarray]:
    """Return the open part of a bone that carries cartilage, and the bone's points within it.

    Those points come first in the part. The rest are its rim, which crosses the bone's edges to bare points.
    """
    is_raised = thickness > SLIVER_MM
    raised = np.flatnonzero(is_raised)
    numbers = np.cumsum(is_raised) - 1
    counts = is_raised[bone.triangles].sum(1)
    is_crossed = (counts == 1) | (counts == 2)
    crossed = bone.triangles[is_crossed]
    has_one = counts[is_crossed] == 1
    # Turn each crossed triangle so that it starts at the corner that is alone on its side of the rim.
    alone = (is_raised[crossed] == has_one[:, None]).argmax(1)
    crossed = np.take_along_axis(crossed, (alone[:, None] + np.arange(3)) % 3, 1)
    edges, at_rim = np.unique(np.sort(crossed[:, [0, 1, 0, 2]].reshape(-1, 2)), axis=0, return_inverse=True)
    segments = at_rim.reshape(-1, 2)
    rim = _place_rim(bone, thickness, edges, segments)
    to_second, to_third = len(raised) + segments.T
    first, second, third = numbers[crossed.T]
    triangles = [
        numbers[bone.triangles[counts == 3]],
        np.column_stack([first, to_second, to_third])[has_one],
        np.column_stack([second, third, to_third])[~has_one],
        np.column_stack([second, to_third, to_second])[~has_one],
    ]
    return Mesh(np.vstack([bone.points[raised], rim]), np.vstack(triangles)), raised


def _place_rim(bone: Mesh, thickness: np.ndarray, edges: np.ndarray, segments: np.ndarray) -> np.ndarray:
    """Return a point on each of the bone's `edges` that leave the cartilage. `segments` join those points to loops."""
    inner, outer = np.take_along_axis(edges, np.argsort(-thickness[edges], 1), 1).T
    shares = ((thickness[inner] - SLIVER_MM / 2) / (thickness[inner] - thickness[outer])).clip(*RIM_SHARES)[:, None]
    rim = bone.points[inner] * (1 - shares) + bone.points[outer] * shares
    for step in TAUBIN_STEPS * SMOOTHINGS:
        neighbours = np.zeros_like(rim)
        np.add.at(neighbours, segments, rim[segments[:, ::-1]])
        rim += step * (neighbours / 2 - rim)
    return rim
