"""The smooth, closed surface of a label, as a binary STL file."""

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage, sparse
from skimage.measure import marching_cubes

from susan.io.geometry import LPS_TO_RAS
from susan.io.volume import Volume

LEVEL = 0.499  # at exactly one half, voxels that meet at an edge would tie
# Taubin's smoothing: each step inward is followed by one outward, so that thin cartilage keeps its volume.
STEPS = (0.6, -0.62) * 20
HEADER = b"SUSAN surface, for research use. SPACE=LPS"  # Slicer reads the last word
TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("unused", "<u2")])


def encode_stl(mask: Volume, label: int) -> bytes:
    """The label must be present. Where the field of view cuts it, the surface is capped."""
    inside = mask.array == label
    (box,) = ndimage.find_objects(inside.view(np.uint8))
    points, faces, _, _ = marching_cubes(np.pad(inside[box], 1).astype(np.float32), LEVEL, gradient_direction="ascent")
    edges = sparse.csr_array((np.ones(faces.size), (faces.ravel(), np.roll(faces, 1, 1).ravel())))
    counts = edges.sum(1)[:, None]
    for step in STEPS:
        points = points + step * (edges @ points / counts - points)
    lps = LPS_TO_RAS @ mask.grid.affine
    corners = apply_affine(lps, points + [span.start - 1 for span in box])[faces]
    corners = corners if np.linalg.det(lps) > 0 else corners[:, ::-1]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    triangles = np.zeros(len(faces), TRIANGLE)
    triangles["normal"], triangles["corners"] = normals / np.linalg.norm(normals, axis=1)[:, None].clip(1e-12), corners
    return HEADER.ljust(80) + len(faces).to_bytes(4, "little") + triangles.tobytes()
