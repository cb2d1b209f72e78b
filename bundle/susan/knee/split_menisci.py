"""Give each meniscus its own label."""

from typing import Any

from monai.transforms import Transform

from susan.io.volume import Volume
from susan.knee.menisci import split_menisci
from susan.transforms.load_scan import as_tensor, current_grid


class SplitMeniscid(Transform):
    """Divides label 7 of "pred", a mask on the scan's grid, into 7 medial and 8 lateral by the shape model's "fit"."""

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        grid = current_grid(data["pred"])
        mask = Volume(data["pred"].as_tensor()[0].numpy(), grid)
        return data | {"pred": as_tensor(split_menisci(mask, data.get("fit")), grid)}
