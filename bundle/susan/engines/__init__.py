"""The components that the configs name. Run folders store these names, so none is ever removed."""

from susan.engines.adaptation import AdaptationJob, StartingModel
from susan.engines.atlases import Atlases
from susan.engines.batches import SliceBatches
from susan.engines.cohort import Cohort
from susan.engines.evaluator import CaseEvaluator
from susan.engines.focus import CartilageFocus
from susan.engines.handlers import Checkpoints, Progress, TensorBoardScalars, TranslatorSnapshots
from susan.engines.inferers import SlabSynthesiser, SliceSegmenter, SliceTranslator
from susan.engines.inputs import chosen_scans, labelled_scans
from susan.engines.losses import LeastSquaresGanLoss, LogGanLoss, SegmentationLoss
from susan.engines.method import SelfTraining, Susan, Translation
from susan.engines.model import StoredShapeModel, TrainedModel, shipped, written_labels
from susan.engines.muon import Muon
from susan.engines.pair_batches import PairBatches
from susan.engines.pairs import Pairs
from susan.engines.plan import expected_anatomy, planned_patch, planned_pixel_mm, planned_planes, varied_targets
from susan.engines.run_folder import RunFolder
from susan.engines.running import bundle_root, launch
from susan.engines.schedule import Schedule
from susan.engines.scoring import EvaluationJob
from susan.engines.simulated import SimulatedBatches, SimulatedKnees
from susan.engines.slices import Slices
from susan.engines.susan_trainer import SusanTrainer
from susan.engines.synthesis import SynthesisFolder, SynthesisJob
from susan.engines.synthesis_trainer import PairValidation, Synthesis, SynthesisTrainer
from susan.engines.training import TrainingJob
from susan.engines.validation import Validation
from susan.io.labels import label_names, parse_label_map

__all__ = [
    "AdaptationJob",
    "Atlases",
    "CartilageFocus",
    "CaseEvaluator",
    "Checkpoints",
    "Cohort",
    "EvaluationJob",
    "LeastSquaresGanLoss",
    "LogGanLoss",
    "Muon",
    "PairBatches",
    "PairValidation",
    "Pairs",
    "Progress",
    "RunFolder",
    "Schedule",
    "SegmentationLoss",
    "SelfTraining",
    "SimulatedBatches",
    "SimulatedKnees",
    "SlabSynthesiser",
    "SliceBatches",
    "SliceSegmenter",
    "SliceTranslator",
    "Slices",
    "StartingModel",
    "StoredShapeModel",
    "Susan",
    "SusanTrainer",
    "Synthesis",
    "SynthesisFolder",
    "SynthesisJob",
    "SynthesisTrainer",
    "TensorBoardScalars",
    "TrainedModel",
    "TrainingJob",
    "Translation",
    "TranslatorSnapshots",
    "Validation",
    "bundle_root",
    "chosen_scans",
    "expected_anatomy",
    "label_names",
    "labelled_scans",
    "launch",
    "parse_label_map",
    "planned_patch",
    "planned_pixel_mm",
    "planned_planes",
    "shipped",
    "varied_targets",
    "written_labels",
]
