"""The components that the configs name, other than transforms and networks."""

from susan.stored_names import lazy_names

_NAMES = {
    "baselines.atlases": "Atlases",
    "cases.inputs": "chosen_scans labelled_scans",
    "deploy.fine_tuning": "fine_tune",
    "evaluation.scoring": "EvaluationJob",
    "io.labels": "label_names parse_label_map written_labels",
    "knee.adaptation": "AdaptationJob StartingModel",
    "knee.demo_cohort": "Cohort",
    "knee.evaluator": "CaseEvaluator",
    "knee.stored_shape_model": "StoredShapeModel",
    "knee.simulated_batches": "SimulatedBatches SimulatedKnees",
    "method.inferers": "SlabSynthesiser SliceSegmenter SliceTranslator",
    "method.job": "TrainingJob",
    "method.susan": "SelfTraining Susan Translation",
    "method.trainer": "SusanTrainer",
    "method.validation": "Validation",
    "runtime.installation": "shipped",
    "runtime.model": "TrainedModel",
    "runtime.running": "bundle_root launch",
    "synthesis.focus": "CartilageFocus",
    "synthesis.job": "SynthesisFolder SynthesisJob",
    "synthesis.pair_batches": "PairBatches",
    "synthesis.pairs": "Pairs",
    "synthesis.trainer": "PairValidation Synthesis SynthesisTrainer",
    "training.batches": "SliceBatches WithLabelled",
    "training.handlers": "Checkpoints Progress TensorBoardScalars TranslatorSnapshots",
    "training.losses": "LeastSquaresGanLoss LogGanLoss SegmentationLoss",
    "training.muon": "Muon",
    "training.plan": "expected_anatomy planned_patch planned_pixel_mm planned_planes varied_targets",
    "training.run_folder": "RunFolder",
    "training.schedule": "Schedule",
    "training.slices": "Slices",
}
__all__, __getattr__ = lazy_names(__name__, _NAMES)
