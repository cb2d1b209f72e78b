"""Run a network over a batch of cases."""

import hashlib
import json
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import Dataset
from monai.inferers import Inferer
from monai.transforms import Compose

from susan import __version__
from susan.analysis.contrast import describe_contrast
from susan.batch.formats import parse_formats
from susan.batch.outputs import Measurer, Outputs
from susan.batch.overlap import MemoryBudget, share_threads
from susan.batch.parts import Part
from susan.batch.runner import DIGEST_LENGTH, Batch, Product
from susan.batch.sameness import Sample
from susan.cases.caveats import encode_caveats
from susan.cases.copies import MASK_SUFFIX
from susan.io.case import file_digest
from susan.io.nifti import encode_nifti
from susan.io.outcome import Outcome
from susan.io.read import chosen_volume, scan_hash
from susan.io.volume import Volume
from susan.reports.case_views import CaseViews, draw_case
from susan.reports.picture_store import uri_content
from susan.reports.pictures import comparison
from susan.runtime import ranks
from susan.runtime.launch import JOB_IDS, Launch, find_launch
from susan.runtime.model import Model
from susan.transforms.load_scan import current_grid
from susan.transforms.resample_slices import ResampleSlicesd
from susan.transforms.verdict import gather_doubts

KINDS = {  # file name ending, and the text in the header
    "mask": (MASK_SUFFIX, "SUSAN mask, for research use"),
    "translation": ("_synthetic.nii.gz", "SUSAN synthetic image, not for diagnosis"),
}


class CaseEvaluator:
    """Writes a mask or a translation for each item of a dataset, then a table and a report.

    MONAI's own evaluator stops at the first bad case, or silently drops the rest. This one gives it a row.

    Args:
        dataset: The "image" of each item is a case, and its transform is the preprocessing.
        inferer: None where the postprocessing needs no network.
        labels: The names of the mask's labels 1 to N.
        model_doubts: What makes every mask of this model `check`.
        kind: "mask" or "translation".
        workers: The most cases that are worked on at once.
        launch: The config that builds it, for its settings, formats, part and anonymising.
    """

    def __init__(
        self,
        device: torch.device | str,
        dataset: Dataset,
        model: Model,
        inferer: Inferer | None,
        postprocessing: Compose,
        output_dir: Path | str,
        labels: Sequence[str],
        model_doubts: Sequence[str] = (),
        kind: str = "mask",
        workers: int | None = None,
        launch: Launch | None = None,
    ) -> None:
        self._on_device = torch.empty(0, device=device)  # other threads have another current GPU
        self.device = self._on_device.device
        self.dataset = dataset
        self.model = model
        self.inferer = inferer
        self.postprocessing = postprocessing
        self.output_dir = output_dir
        self.labels = labels
        self.model_doubts = model_doubts
        self.kind = kind
        self.workers = 1 if self.device.type == "mps" else workers  # MPS aborts when several threads use it
        self.launch = launch or find_launch()
        self.part = Part.parse(self.launch.part).divide(ranks.rank(), ranks.count())
        self._memory = MemoryBudget()

    def run(self) -> Outcome:
        """Work through the cases that are not finished.

        Raises:
            UsageError: Where the model cannot be loaded, or the output folder cannot be used.
        """
        self.model.load()  # weights that cannot be loaded fail once, here
        batch = Batch(
            Path(self.output_dir),
            KINDS[self.kind][0],
            self.model.digest[:DIGEST_LENGTH],
            self._digest_settings(),
            self.labels if self.kind == "mask" else [],
            self.launch.anonymises,
        )
        items = self.dataset.data
        formats = parse_formats(self.launch.formats)
        outputs = Outputs(batch, [item["image"] for item in items], formats, self.part, self.open_measures)
        outcome = outputs.run(
            lambda index: self._predict_within_memory(items[index]),
            self.model.digest,
            self.launch.settings,
            partial(share_threads, most=self.workers),
        )
        ranks.wait()  # torchrun would end the others, if this one had a failed case
        return outcome

    def open_measures(self, folder: Path, formats: Collection[str]) -> Measurer | None:
        """Return what measures the masks in the locked output folder. Here, nothing does."""
        return None

    def process(self, item: dict[str, Any]) -> dict[str, Any]:
        """Return the data dictionary of one item after preprocessing, the network and postprocessing."""
        data = self.dataset.transform(item)
        if self.inferer:
            data["pred"] = self.inferer(data["image"][None].to(self.device), self.model.load())[0].cpu()
        return self.postprocessing(data)

    def predict(self, item: dict[str, Any]) -> Product:
        """Return one item's file, with its doubts and pictures."""
        data = self.process(item)
        scan: Volume = data["scan"]
        array = np.asarray(data["pred"][0])
        grid = current_grid(data["pred"])
        is_regridded = grid.shape != scan.grid.shape or not np.allclose(grid.affine, scan.grid.affine, atol=1e-3)
        result = Volume(array, grid) if is_regridded else scan.with_array(array)
        doubts = gather_doubts(data, self.model_doubts)
        caveats = encode_caveats(doubts, data.get("slicing"), data["case"].orientation)
        if self.kind == "mask":
            views = draw_case(scan, result, self.labels, doubts)
        else:
            views = CaseViews(uri_content(comparison(scan, result)))
        return Product(
            encode_nifti(result, KINDS[self.kind][1], caveats),
            scan.notes,
            doubts,
            views,
            view=scan.view_corners(),
            slicing=data.get("slicing"),
            contrast=describe_contrast(scan, result) if self.kind == "mask" else [],
            sample=Sample.of(scan),
            trained_on=self.model.trained_on.get(scan_hash(scan).hexdigest(), "") if self.model.trained_on else "",
        )

    def _digest_settings(self) -> str:
        """Cover all that shapes a result beside the weights, such as the shape model that a transform reads."""
        settings = {key: value for key, value in self.launch.settings.items() if key not in JOB_IDS}
        values = [value for step in self.postprocessing.transforms for value in vars(step).values()]
        files = [file_digest(value) for value in values if isinstance(value, Path) and value.is_file()]
        return hashlib.sha256(json.dumps([__version__, settings, files], sort_keys=True).encode()).hexdigest()

    def _predict_within_memory(self, item: dict[str, Any]) -> Product:
        grid = chosen_volume(item["image"])[0].grid
        for step in self.dataset.transform.transforms:
            if isinstance(step, ResampleSlicesd):  # so that it refuses before any voxel is read
                step.slice_size(grid.sliced())
        with self._memory.taken_by(grid), torch.cuda.device_of(self._on_device):
            return self.predict(item)
