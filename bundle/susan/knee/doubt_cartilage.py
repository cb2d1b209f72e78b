"""Judge a knee's cartilage by the image under it."""

from typing import Any

from monai.transforms import Transform

from susan.io.volume import Volume
from susan.knee.cartilage_verdict import cartilage_doubts, cartilage_signs


class DoubtCartilaged(Transform):
    """For "pred" as a mask on the grid of "scan".

    Without a sound "fit" there are no regions, and the mask is doubted already.
    """

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        if "fit" not in data:
            return data
        mask = Volume(data["pred"].as_tensor()[0].numpy(), data["scan"].grid)
        signs = cartilage_signs(data["scan"], mask, data["fit"])
        return data | {"doubts": data.get("doubts", []) + cartilage_doubts(signs)}
