"""Register one person's scan to another's, in any two contrasts: affine, then B-spline, by mutual information."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

from susan.errors import ScanError
from susan.io.geometry import Grid
from susan.io.volume import Volume
from susan.registration.elastix import Parameters, elastix, read_numbers
from susan.registration.resample import coarsen, resample

# Sizes are shares of the field of view, so that they suit any anatomy.
WORKING_PIXELS = 144
SMOOTHING = 0.005  # before edges are taken
NEIGHBOURHOOD = 0.1  # within which their strength is evened out
MARGIN = 0.1  # around an atlas's labels; what lies further out differs too much between people to help
CONTROL_POINTS = 10  # across the field of view, at the last level
AFFINE_LEVELS = (4, 2)  # in working pixels; at coarser ones, registrations go astray
SPLINE_LEVELS = (4, 2, 1)
# Short steps keep the last level from bending anatomy to fit noise. A bending penalty gained little, and is slow.
AFFINE_STEPS = (1, 0.7)
SPLINE_STEPS = (1, 1, 0.25)
BINS = 16
AFFINE = {"MaximumNumberOfIterations": 120, "NumberOfSpatialSamples": 1500}
SPLINE = {"MaximumNumberOfIterations": (80, 100, 80), "NumberOfSpatialSamples": 2500}
FLAT = 0.2  # of the mean edge; weaker ones, as in air, are not magnified
MAX_STRETCH = 2.0  # of the affine transform, along any direction
MIRROR = np.diag([-1.0, 1, 1, 1])


@dataclass(eq=False)
class Warp:
    """Takes world points of the fixed scan to the moving one's: by `before`, a cubic B-spline, and `after`.

    `lattice` and `coefficients` are the spline's fixed and free parameters, as in ITK. Without them it is left out.
    """

    before: np.ndarray
    after: np.ndarray
    lattice: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def linear(cls, matrix: np.ndarray) -> "Warp":
        """Return the warp that applies one matrix."""
        return cls(matrix, np.eye(4), np.zeros(0), np.zeros(0))

    def transform(self) -> Any:
        """Return the warp as a transform of SimpleITK."""
        import SimpleITK as sitk

        steps: list[Any] = [sitk.AffineTransform(one[:3, :3].ravel(), one[:3, 3]) for one in (self.after, self.before)]
        if len(self.lattice):
            steps.insert(1, sitk.BSplineTransform(3))
            steps[1].SetFixedParameters(self.lattice.tolist())
            steps[1].SetParameters(self.coefficients.tolist())
        return sitk.CompositeTransform(steps)


def working_copy(scan: Volume) -> Volume:
    """Return what is registered: the strength of edges against those around them, from 0 to 1, on a coarser grid.

    On intensities, shading and the inverted contrast of fat drew registrations off by millimetres.
    """
    field_mm = _field_mm(scan.grid)
    coarse = coarsen(scan.sliced(), field_mm / WORKING_PIXELS)
    spacing = coarse.grid.spacing
    array = coarse.array.clip(*np.percentile(coarse.array, [0.5, 99.5]))
    slopes = np.gradient(ndimage.gaussian_filter(array, SMOOTHING * field_mm / spacing), *spacing)
    edges = np.linalg.norm(slopes, axis=0)
    usual = ndimage.gaussian_filter(edges, NEIGHBOURHOOD * field_mm / spacing) + FLAT * (edges.mean() or 1)
    return Volume(np.tanh(edges / usual / 3).astype(np.float32), coarse.grid)


def centred(moving: Grid, fixed: Grid, mirrored: bool = False) -> np.ndarray:
    """Return the matrix that puts the middle of one field of view on the other's."""
    there, here = (apply_affine(grid.affine, (np.array(grid.shape) - 1) / 2) for grid in (moving, fixed))
    return from_matvec(np.eye(3), there) @ (MIRROR if mirrored else np.eye(4)) @ from_matvec(np.eye(3), -here)


def surroundings(labels: Volume, working: Grid) -> np.ndarray:
    """Return the part of a working copy that its labels, with a margin, cover."""
    inside = resample(Volume(labels.array > 0, labels.grid), working, is_linear=True) > 0
    return ndimage.distance_transform_edt(~inside, working.spacing) <= MARGIN * _field_mm(working)


def deform(moving: Volume, region: np.ndarray, fixed: Volume, mirror: bool = False) -> Warp:
    """Register one working copy to another.

    Args:
        moving: The atlas.
        region: Only what lies under this part of `moving` is compared.
        fixed: The scan.
        mirror: Whether the mirror image of `moving` is taken where it fits better.

    Returns:
        The warp from the scan to the atlas.

    Raises:
        ScanError: The registration drifted off.
    """
    frame = from_matvec(fixed.grid.directions)  # in which the spline's lattice lies along the axes
    (spans,) = ndimage.find_objects(region.view(np.uint8))
    box = moving.grid.box(np.array([span.start for span in spans]), np.array(region[spans].shape))
    framed = fixed.moved(np.linalg.inv(frame))
    fits = []
    for mirrored in (False, True)[: 1 + mirror]:
        after = centred(box, fixed.grid, mirrored) @ frame
        placed = moving.moved(np.linalg.inv(after))
        if affine := _register_affine(placed, framed, _move_region(region, placed, framed, np.eye(4))):
            moved = resample(placed, framed.grid, _to_matrix(affine), is_linear=True)
            fits.append((similarity(moved, fixed.array), after, placed, affine))
    if not fits:
        raise ScanError("the affine registration drifted off")
    _, after, placed, affine = max(fits, key=lambda fit: fit[0])
    lattice_mm = np.maximum(_field_mm(fixed.grid) / CONTROL_POINTS, 2 * fixed.grid.spacing)
    settings = SPLINE | _plan_levels(placed, framed, SPLINE_LEVELS, SPLINE_STEPS)
    settings |= {"FinalGridSpacingInPhysicalUnits": lattice_mm, "GridSpacingSchedule": SPLINE_LEVELS}
    try:
        spline = elastix(
            placed, framed, "bspline", settings, affine, _move_region(region, placed, framed, _to_matrix(affine))
        )
    except RuntimeError:
        raise ScanError("the B-spline registration drifted off") from None
    lattice = np.concatenate(read_numbers(spline, "GridSize", "GridOrigin", "GridSpacing", "GridDirection"))
    return Warp(_to_matrix(affine) @ np.linalg.inv(frame), after, lattice, *read_numbers(spline, "TransformParameters"))


def _move_region(region: np.ndarray, moving: Volume, fixed: Volume, to_moving: np.ndarray) -> np.ndarray:
    return resample(Volume(region, moving.grid), fixed.grid, to_moving, is_linear=True) > 0.5


def similarity(moved: np.ndarray, fixed: np.ndarray) -> float:
    """Return the share of the entropy of `fixed` that `moved` explains. NaN voxels, out of view, explain none."""
    seen = np.isfinite(moved)
    joint = np.histogram2d(moved[seen], fixed[seen], BINS, [(0, 1)] * 2)[0]

    def entropy(counts: np.ndarray) -> float:
        shares = counts[counts > 0] / seen.sum()
        return float(-shares @ np.log(shares))

    whole = entropy(joint.sum(0))
    return (entropy(joint.sum(1)) + whole - entropy(joint)) / whole * float(seen.mean()) if whole > 0 else 0.0


def _register_affine(moving: Volume, fixed: Volume, region: np.ndarray) -> Parameters | None:
    try:
        found = elastix(
            moving, fixed, "affine", AFFINE | _plan_levels(moving, fixed, AFFINE_LEVELS, AFFINE_STEPS), region=region
        )
    except RuntimeError:
        return None
    linear = _to_matrix(found)[:3, :3]
    stretch = np.exp(np.abs(np.log(np.linalg.svd(linear, compute_uv=False))).max())
    return found if stretch < MAX_STRETCH and np.linalg.det(linear) > 0 else None


def _to_matrix(affine: Parameters) -> np.ndarray:
    values, centre = read_numbers(affine, "TransformParameters", "CenterOfRotationPoint")
    linear = values[:9].reshape(3, 3)
    return from_matvec(linear, centre + values[9:] - linear @ centre)


def _field_mm(grid: Grid) -> float:
    return float((grid.spacing * grid.shape).max())


def _plan_levels(moving: Volume, fixed: Volume, levels: tuple[int, ...], steps: tuple[float, ...]) -> dict[str, Any]:
    """Return the pyramid's settings. Thick slices are blurred no more, in millimetres, than the pixels in them."""
    settings: dict[str, Any] = {"NumberOfResolutions": len(levels), "NumberOfHistogramBins": BINS}
    settings["MaximumStepLength"] = np.array(steps) * _field_mm(fixed.grid) / WORKING_PIXELS
    for name, volume in (("Moving", moving), ("Fixed", fixed)):
        factors = np.outer(levels, _field_mm(fixed.grid) / WORKING_PIXELS / volume.grid.spacing)
        settings[f"{name}ImagePyramidSchedule"] = np.rint(factors).clip(min=1).astype(int)
    return settings
