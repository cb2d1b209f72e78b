"""The components that the configs name. Run folders store these names, so none is ever removed.

Each is loaded on first use, so that a job imports only what it needs.
"""

import importlib
from typing import Any

_NAMES = {
    "engines.adaptation": "AdaptationJob StartingModel",
    "engines.atlases": "Atlases",
    "engines.batches": "SliceBatches WithLabelled",
    "engines.cohort": "Cohort",
    "engines.evaluator": "CaseEvaluator",
    "engines.fine_tuning": "fine_tune",
    "engines.focus": "CartilageFocus",
    "engines.handlers": "Checkpoints Progress TensorBoardScalars TranslatorSnapshots",
    "engines.inferers": "SlabSynthesiser SliceSegmenter SliceTranslator",
    "engines.inputs": "chosen_scans labelled_scans",
    "engines.installation": "shipped",
    "engines.losses": "LeastSquaresGanLoss LogGanLoss SegmentationLoss",
    "engines.method": "SelfTraining Susan Translation",
    "engines.model": "StoredShapeModel TrainedModel written_labels",
    "engines.muon": "Muon",
    "engines.pair_batches": "PairBatches",
    "engines.pairs": "Pairs",
    "engines.plan": "expected_anatomy planned_patch planned_pixel_mm planned_planes varied_targets",
    "engines.run_folder": "RunFolder",
    "engines.running": "bundle_root launch",
    "engines.schedule": "Schedule",
    "engines.scoring": "EvaluationJob",
    "engines.simulated": "SimulatedBatches SimulatedKnees",
    "engines.slices": "Slices",
    "engines.susan_trainer": "SusanTrainer",
    "engines.synthesis": "SynthesisFolder SynthesisJob",
    "engines.synthesis_trainer": "PairValidation Synthesis SynthesisTrainer",
    "engines.training": "TrainingJob",
    "engines.validation": "Validation",
    "io.labels": "label_names parse_label_map",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'susan.engines' has no attribute {name!r}")
    return getattr(importlib.import_module(f"susan.{_MODULES[name]}"), name)
