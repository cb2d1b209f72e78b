"""Segment a scan by registering labelled ones to it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from monai.transforms import Transform

from susan.analysis.verdict import atlas_doubts
from susan.baselines.deformable import similarity, working_copy
from susan.baselines.fusion import UNSEEN, Vote, WarpResampler, local_weights
from susan.baselines.store import Registrations
from susan.errors import ScanError, UsageError
from susan.io.volume import Volume
from susan.transforms.load_scan import as_tensor

METHODS = ("multi-atlas", "direct")


class RegisterAtlasesd(Transform):
    """Adds "pred", a mask on the grid of "scan", and "doubts".

    Args:
        registrations: The atlases, and the store of their warps.
        names: The names of labels 1 to N.
        method: "multi-atlas" is a locally weighted vote. "direct" takes the one atlas that matches the scan best.

    Raises:
        UsageError: `method` is neither of those.
        ScanError: No atlas could be registered to the scan.
    """

    def __init__(self, registrations: Registrations, names: Sequence[str], method: str) -> None:
        if str(method) not in METHODS:
            raise UsageError(f"--method is {' or '.join(METHODS)}; got {str(method)!r}")
        self.registrations = registrations
        self.names = names
        self.is_direct = str(method) == "direct"

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        scan = data["scan"]
        grid = scan.grid.sliced()
        fixed = working_copy(scan)
        found = self.registrations.onto(fixed)
        plain = Vote(len(self.names) + 1, grid.shape)
        weighted = Vote(len(self.names) + 1, grid.shape)
        matches: list[float] = []
        for atlas, warp in ((one.atlas, one.warp) for one in found if one.warp):
            resampler = WarpResampler(warp, fixed.grid)
            moved = resampler.image(atlas.image, fixed.grid)
            labels = resampler.labels(atlas.read_labels(), grid)
            plain.add(labels)
            matches.append(similarity(moved, fixed.array))
            if not self.is_direct:
                weighted.add(labels, local_weights(moved, fixed, grid))
            elif matches[-1] == max(matches):
                best = np.where(labels == UNSEEN, 0, labels)
        if not matches:
            raise ScanError("no atlas could be registered to it")
        if len(matches) < len(found):
            scan.notes.append(f"{len(found) - len(matches)} of {len(found)} registrations failed, and have no vote")
        mask = best if self.is_direct else weighted.winners()
        doubts = atlas_doubts(plain.agreement(mask), self.names, len(matches), len(found))
        return data | {"pred": as_tensor(Volume(mask, grid).on(scan.grid), scan.grid), "doubts": scan.doubts + doubts}
