"""Name the `--orientation` code under which a scan shows an upright knee."""

from collections.abc import Sequence

import numpy as np
from nibabel.orientations import aff2axcodes

from susan.doubts import Cause, Doubt
from susan.io.geometry import Grid
from susan.io.volume import Volume
from susan.knee.prior import LEAST_POINTS, bone_surfaces
from susan.knee.shape.fit import Fit
from susan.knee.shape.model import ShapeModel
from susan.knee.shape.turns import fit_any_way_up
from susan.knee.verdict import SIZES

MAX_MISFIT_MM = 1.5  # stricter than the verdict's limit, since the best of many turns is taken
MIRROR = np.diag([-1, 1, 1, 1])


def is_header_suspect(doubts: Sequence[Doubt], has_fit: bool, is_posed: bool) -> bool:
    """Say whether wrong axes in a scan's header could be the cause of its doubts."""
    causes = {doubt.cause for doubt in doubts}
    return not has_fit or Cause.ORIENTATION in causes or (not is_posed and bool(causes))


def find_knee(model: ShapeModel, mask: Volume) -> Fit | None:
    """Return the fit to a mask that may lie any way up, or None where it is no knee's."""
    surfaces = bone_surfaces(mask)
    if min(map(len, surfaces[:2])) < LEAST_POINTS:
        return None
    fit = fit_any_way_up(model, surfaces)
    misfit = max(fit.misfit_mm(bone, surfaces[bone]) for bone in (0, 1))
    return fit if misfit <= MAX_MISFIT_MM and SIZES[0] <= fit.knee.size <= SIZES[1] else None


def orientation_doubts(fit: Fit, stored: Grid, stated_side: str = "") -> list[Doubt]:
    """Return a doubt that names the codes which fit, or none where the header's own axes do.

    A left knee is a right one in a mirror, so there are two codes unless the side is stated. The one that only turns
    the header's axes comes first.

    Args:
        fit: The fit to the knee, in the world space of `stored`.
        stored: The scan's grid, in the file's axis order.
        stated_side: The side from a case list, or "".
    """
    as_right = fit.pose @ stored.affine
    codes = {"right": _code(as_right), "left": _code(MIRROR @ as_right)}
    if _code(stored.affine) in codes.values():
        return []
    first, second = sorted(codes, key=lambda side: side != fit.side)
    if not fit.is_side_clear:
        advice = f"--orientation {codes[first]} fits it, and so does its mirror image, --orientation {codes[second]}"
    elif stated_side:
        advice = f"--orientation {codes[stated_side]} fits it as a {stated_side} knee"
    else:
        other = f"--orientation {codes[second]} as a {second} one"
        advice = f"--orientation {codes[first]} fits it as a {first} knee, and {other}"
    return [Doubt(Cause.ORIENTATION, f"the knee does not lie as the header says: {advice}")]


def _code(affine: np.ndarray) -> str:
    return "".join(aff2axcodes(affine))
