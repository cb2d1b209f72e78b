"""Run a network over a batch of cases."""

import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import Dataset
from monai.engines import Evaluator
from monai.inferers import Inferer
from tqdm import tqdm

from susan import __version__
from susan.batch.outputs import Measurer, Outputs
from susan.batch.overlap import MemoryBudget, in_order
from susan.batch.parts import Part
from susan.batch.runner import TRAINED_ON, Batch, Product, Row
from susan.cases.copies import MASK_SUFFIX
from susan.doubts import model_doubts
from susan.io.nifti import encode_nifti
from susan.io.outcome import Outcome
from susan.io.read import chosen_volume, scan_hash
from susan.io.volume import Volume
from susan.reports.pictures import comparison, overlay
from susan.runtime import ranks
from susan.runtime.launch import JOB_IDS, Launch, find_launch
from susan.runtime.model import Model
from susan.transforms.load_scan import current_grid
from susan.transforms.resample_slices import ResampleSlicesd

KINDS = {  # file name ending, and the text in the header
    "mask": (MASK_SUFFIX, "SUSAN mask, for research use"),
    "translation": ("_synthetic.nii.gz", "SUSAN synthetic image, not for diagnosis"),
}
logger = logging.getLogger(__name__)


class CaseEvaluator(Evaluator):
    """Writes a mask or a translation for each item of `dataset`, whose "image" is a case, then a table and a report.

    MONAI's own evaluator stops at the first bad case, or silently drops the rest; this one gives it a row.
    It works on up to `workers` cases at once.
    """

    def __init__(
        self,
        device: torch.device | str,
        dataset: Dataset,
        model: Model,
        inferer: Inferer | None,
        postprocessing: Callable[[dict], dict],
        output_dir: Path | str,
        labels: Sequence[str],
        model_doubts: Sequence[str] = (),
        kind: str = "mask",
        workers: int | None = None,
        launch: Launch | None = None,
    ) -> None:
        self._on_device = torch.empty(0, device=device)  # other threads have another current GPU
        super().__init__(self._on_device.device, range(len(dataset)), decollate=False)
        self.dataset = dataset
        self.model = model
        self.inferer = inferer
        self.postprocessing = postprocessing
        self.output_dir = output_dir
        self.labels = labels
        self.model_doubts = model_doubts
        self.kind = kind
        launch = launch or find_launch()
        self.settings = launch.settings
        config = launch.config
        self.formats = config.get("formats")
        self.anonymise = bool(config.get("anonymise"))
        self.part = Part.parse(config.get("part")).divided(ranks.rank(), ranks.count())
        self.workers = workers
        self._room = MemoryBudget()
        self.logger.setLevel(logging.CRITICAL)  # Ignite would repeat every error before it raises it

    def run(self, global_epoch: int = 1) -> Outcome:  # type: ignore[override]
        self.model.load()  # weights that cannot be loaded fail once, here
        shaping = {key: value for key, value in self.settings.items() if key not in JOB_IDS}
        digest = hashlib.sha256(json.dumps([__version__, shaping], sort_keys=True).encode()).hexdigest()
        labels = self.labels if self.kind == "mask" else []
        batch = Batch(
            Path(self.output_dir), KINDS[self.kind][0], self.model.digest[:16], digest, labels, self.anonymise
        )
        outputs = Outputs(
            batch, [item["image"] for item in self.dataset.data], self.formats, self.part, self.open_measures
        )

        def write(index: int) -> Row:
            return outputs.write(index, partial(self._predict_in_room, self.dataset.data[index]))

        with outputs.opened():
            own = outputs.own()
            self._rows = list[Row]()
            with (
                tqdm(total=len(own), unit="scan", leave=False, disable=None) as self._bar,
                closing(in_order(write, own, self.workers)) as self.data_loader,
            ):
                if own:
                    self.state.epoch_length = len(own)
                    super().run(global_epoch)
            outcome = outputs.finish(self._rows, self.model.digest, self.settings)
        ranks.wait()  # torchrun would end the others, if this one had a failed case
        return outcome

    def open_measures(self, folder: Path) -> Measurer | None:
        """Return what measures the masks in the locked output folder. Here, nothing does."""
        return None

    def process(self, item: dict[str, Any]) -> dict[str, Any]:
        data = self.dataset.transform(item)
        if self.inferer:
            data["pred"] = self.inferer(data["image"][None].to(self.state.device), self.model.load())[0].cpu()
        return self.postprocessing(data)

    def predict(self, item: dict[str, Any]) -> Product:
        data = self.process(item)
        scan = data["scan"]
        array = np.asarray(data["pred"][0])
        grid = current_grid(data["pred"])
        is_regridded = grid.shape != scan.grid.shape or not np.allclose(grid.affine, scan.grid.affine, atol=1e-3)
        result = Volume(array, grid) if is_regridded else Volume(array, scan.grid, scan.header)
        picture = (overlay if self.kind == "mask" else comparison)(scan, result)
        doubts = [*model_doubts(self.model_doubts), *data.get("doubts", [])]
        if self.model.trained_on and (side := self.model.trained_on.get(scan_hash(scan).hexdigest())):
            scan.notes.append(TRAINED_ON[side])
        return Product(encode_nifti(result, KINDS[self.kind][1]), scan.notes, doubts, picture, scan.view_corners())

    def _predict_in_room(self, item: dict[str, Any]) -> Product:
        grid = chosen_volume(item["image"])[0].grid
        for step in self.dataset.transform.transforms:
            if isinstance(step, ResampleSlicesd):  # so that it refuses before any voxel is read
                step.slice_size(grid.reordered(grid.slice_order()))
        with self._room.taken_by(grid), torch.cuda.device_of(self._on_device):
            return self.predict(item)

    def _iteration(self, engine: Any, row: Any) -> dict[str, Any]:
        self._rows.append(row)
        if row.status in ("failed", "check"):
            self._bar.clear()
            logger.warning("%s: %s: %s", row.status, row.case, row.notes)
        self._bar.update()
        return {"row": row}
