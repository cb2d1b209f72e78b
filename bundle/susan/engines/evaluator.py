"""Run a network over a batch of cases."""

import hashlib
import json
import logging
from collections.abc import Callable, Sequence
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
from susan.engines import running
from susan.engines.formats import Formats
from susan.engines.measuring import Measures
from susan.engines.model import Model
from susan.errors import UsageError
from susan.io.anonymous import Key
from susan.io.batch import TRAINED_ON, Batch, Product, Row
from susan.io.case import Case
from susan.io.copies import MASK_SUFFIX
from susan.io.nifti import encode_nifti
from susan.io.outcome import Outcome
from susan.io.provenance import batch_masks
from susan.io.read import scan_hash
from susan.io.volume import Volume
from susan.reports.batch import write_batch_report
from susan.reports.pictures import comparison, overlay
from susan.transforms.load_scan import current_grid

KINDS = {  # file name ending, and the text in the header
    "mask": (MASK_SUFFIX, "SUSAN mask, for research use"),
    "translation": ("_synthetic.nii.gz", "SUSAN synthetic image, not for diagnosis"),
}
logger = logging.getLogger(__name__)


class CaseEvaluator(Evaluator):
    """Writes a mask or a translation for each item of `dataset`, whose "image" is a case, then a table and a report.

    MONAI's own evaluator stops at the first bad case, or silently drops the rest; this one gives it a row.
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
    ) -> None:
        super().__init__(device, range(len(dataset)), decollate=False)
        self.dataset, self.model, self.inferer, self.postprocessing = dataset, model, inferer, postprocessing
        self.output_dir, self.labels, self.model_doubts, self.kind = output_dir, labels, model_doubts, kind
        self.settings = running.settings()
        config = running.running_workflow().parser[""]  # these are not arguments, so that they work with any run
        self.formats, self.anonymise = config.get("formats"), config.get("anonymise")
        self.logger.setLevel(logging.CRITICAL)  # Ignite would repeat every error before it raises it

    def run(self, global_epoch: int = 1) -> Outcome:  # type: ignore[override]
        folder = Path(self.output_dir)
        self.model.load()  # weights that cannot be loaded fail once, here
        shaping = {key: value for key, value in self.settings.items() if key not in running.JOB_IDS}
        digest = hashlib.sha256(json.dumps([__version__, shaping], sort_keys=True).encode()).hexdigest()
        if self.formats and self.kind != "mask":
            raise UsageError("--formats is for masks")
        self._cases = [item["image"] for item in self.dataset.data]
        self._formats, self._key = Formats(self.formats, self.labels, self._cases), Key(folder)
        if self.anonymise and "dicom-seg" in self._formats.formats:
            raise UsageError("a DICOM SEG keeps the patient's name, so --anonymise cannot go with it")
        labels = self.labels if self.kind == "mask" else []
        self._batch = Batch(folder, KINDS[self.kind][0], self.model.digest[:16], digest, labels, bool(self.anonymise))
        with self._batch.opened():
            if self.anonymise:
                self._cases = self._key.renamed(self._cases)
            else:
                self._key.refuse_names()
            measures = Measures(folder) if labels else None
            with tqdm(total=len(self.dataset), unit="scan", leave=False, disable=None) as self._bar:
                if len(self.dataset):
                    super().run(global_epoch)
            if self.anonymise:
                self._key.save()
            if measures:
                measures.write([mask for mask, _ in batch_masks(folder)])
            report = write_batch_report(folder, self._batch.finish(), labels, self.model.digest, self.settings)
        return self._batch.outcome(report)

    def process(self, item: dict[str, Any]) -> dict[str, Any]:
        data = self.dataset.transform(item)
        if self.inferer:
            data["pred"] = self.inferer(data["image"][None].to(self.state.device), self.model.load())[0].cpu()
        return self.postprocessing(data)

    def predict(self, item: dict[str, Any]) -> Product:
        data = self.process(item)
        scan = data["scan"]
        array, grid = np.asarray(data["pred"][0]), current_grid(data["pred"])
        is_regridded = grid.shape != scan.grid.shape or not np.allclose(grid.affine, scan.grid.affine, atol=1e-3)
        result = Volume(array, grid) if is_regridded else Volume(array, scan.grid, scan.header)
        picture = (overlay if self.kind == "mask" else comparison)(scan, result)
        doubts = [*self.model_doubts, *data.get("doubts", [])]
        if self.model.trained_on and (side := self.model.trained_on.get(scan_hash(scan).hexdigest())):
            scan.notes.append(TRAINED_ON[side])
        return Product(encode_nifti(result, KINDS[self.kind][1]), scan.notes, doubts, picture)

    def _finish(self, case: Case, row: Row) -> Row:
        row = self._formats.write(Path(self.output_dir), case, row)
        return self._key.withheld(row) if self.anonymise else row

    def _iteration(self, engine: Any, batchdata: Any) -> dict[str, Any]:
        item, case = self.dataset.data[batchdata], self._cases[batchdata]
        row = self._batch.process(case, partial(self.predict, item), partial(self._finish, case))
        if row.status in ("failed", "check"):
            self._bar.clear()
            logger.warning("%s: %s: %s", row.status, row.case, row.notes)
        self._bar.update()
        return {"row": row}
