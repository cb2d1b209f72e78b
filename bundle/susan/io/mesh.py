"""Triangle meshes, and their files. Files are in LPS millimetres, which 3D Slicer assumes of a mesh."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage, sparse
from skimage.measure import marching_cubes

from susan.io.geometry import LPS_TO_RAS
from susan.io.volume import Volume

LEVEL = 0.499  # at exactly one half, voxels that meet at an edge would tie
# Taubin's smoothing: each step inward is followed by one outward, so that thin cartilage keeps its volume.
TAUBIN_STEPS = (0.6, -0.62)
STL_SMOOTHINGS = 20
HEADER = b"SUSAN surface, for research use. SPACE=LPS"  # Slicer reads the last word
TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("unused", "<u2")])


@dataclass(eq=False)
class Mesh:
    """A closed surface.

    Args:
        points: (n, 3) positions in world space.
        triangles: (m, 3) indices of points, anticlockwise as seen from outside.
        values: Numbers at the points, by name.
    """

    points: np.ndarray
    triangles: np.ndarray
    values: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def around(cls, inside: Volume, level: float) -> "Mesh":
        """Return the surface around the values above `level`, none of which may lie at the edge of the volume."""
        voxels, triangles, _, _ = marching_cubes(inside.array, level, gradient_direction="ascent")
        is_mirrored = np.linalg.det(inside.grid.affine) < 0
        return cls(apply_affine(inside.grid.affine, voxels), triangles[:, ::-1] if is_mirrored else triangles)

    @cached_property
    def averaging(self) -> sparse.csr_array:
        """The matrix that gives each point the mean of its neighbours' values."""
        starts = self.triangles.ravel()
        ends = np.roll(self.triangles, 1, 1).ravel()
        return sparse.csr_array((1 / np.bincount(starts)[starts], (starts, ends)))

    def area_vectors(self) -> np.ndarray:
        """Return each triangle's outward normal, as long as its area."""
        first, second, third = self.points[self.triangles.T]
        return np.cross(second - first, third - first) / 2

    def normals(self) -> np.ndarray:
        """Return the outward unit normal at each point."""
        sums = np.zeros_like(self.points)
        np.add.at(sums, self.triangles, self.area_vectors()[:, None])
        return _unit(sums)

    def least_angles(self) -> np.ndarray:
        """Return each triangle's smallest angle in degrees."""
        corners = self.points[self.triangles]
        sides = _unit(np.roll(corners, 1, 1) - corners)
        cosines = -(sides * np.roll(sides, 1, 1)).sum(2)
        return np.degrees(np.arccos(cosines.max(1).clip(-1, 1)))

    def area_mm2(self) -> float:
        return float(np.linalg.norm(self.area_vectors(), axis=1).sum())

    def volume_mm3(self) -> float:
        corners = self.points[self.triangles[:, 0]] - self.points.mean(0)
        return float((corners * self.area_vectors()).sum() / 3)

    def smooth(self, times: int) -> None:
        """Even out the points' positions without shrinking the surface."""
        for step in TAUBIN_STEPS * times:
            self.points = self.points + step * (self.averaging @ self.points - self.points)


def encode_vtk(mesh: Mesh) -> bytes:
    """Return a mesh with its values as a binary VTK file, in the version that every Slicer and ParaView reads."""
    import meshio

    points = apply_affine(LPS_TO_RAS, mesh.points).astype(np.float32)
    values = {name: own.astype(np.float32) for name, own in mesh.values.items()}
    with TemporaryDirectory() as folder:  # meshio writes VTK only to a named file
        path = Path(folder) / "surface.vtk"
        meshio.Mesh(points, [("triangle", mesh.triangles.astype(np.int32))], values).write(path, "vtk42")
        return path.read_bytes()


def encode_stl(mask: Volume, label: int) -> bytes:
    """Return the smoothed voxel faces of a label that is present. Where the field of view cuts it, they are capped."""
    inside = mask.array == label
    (box,) = ndimage.find_objects(inside.view(np.uint8))
    padded = np.pad(inside[box], 1).astype(np.float32)
    grid = mask.grid.box(np.array([side.start - 1 for side in box]), np.array(padded.shape))
    mesh = Mesh.around(Volume(padded, grid).moved(LPS_TO_RAS), LEVEL)
    mesh.smooth(STL_SMOOTHINGS)
    triangles = np.zeros(len(mesh.triangles), TRIANGLE)
    triangles["normal"] = _unit(mesh.area_vectors())
    triangles["corners"] = mesh.points[mesh.triangles]
    return HEADER.ljust(80) + len(triangles).to_bytes(4, "little") + triangles.tobytes()


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)
