"""Clean a mask."""

from typing import Any

import numpy as np
from monai.data import MetaTensor
from monai.transforms import Transform

from susan.analysis.anatomy import remove_specks
from susan.analysis.verdict import MAX_REMOVED
from susan.doubts import Cause, Doubt


class RemoveSpecksd(Transform):
    """Removes small, stray pieces from "pred", and adds to "doubts" where that takes much of it."""

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        mask = data["pred"].as_tensor()[0].numpy()
        cleaned = remove_specks(mask)
        removed = np.count_nonzero(mask != cleaned) / (np.count_nonzero(mask) or 1)
        text = f"stray pieces, {removed:.0%} of the mask, were removed"
        doubts = [Doubt(Cause.ANATOMY, text)] if removed > MAX_REMOVED else []
        cleaned_mask = MetaTensor(cleaned[None], data["pred"].affine)
        return data | {"pred": cleaned_mask, "doubts": data.get("doubts", []) + doubts}
