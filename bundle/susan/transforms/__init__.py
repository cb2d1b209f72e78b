"""Dictionary transforms for any anatomy, and the table of all that the configs name."""

from susan.stored_names import lazy_names

_NAMES = {
    "knee.cartilage.fine_labels": "FineLabeld",
    "knee.cartilage.refine": "RefineCartilaged",
    "knee.doubt_cartilage": "DoubtCartilaged",
    "knee.split_menisci": "SplitMeniscid",
    "baselines.register_atlases": "RegisterAtlasesd",
    "knee.clean": "CleanKneed",
    "knee.consult_shape": "ConsultShaped",
    "knee.fit_shape": "FitShaped",
    "knee.keep_labels": "KeepLabelsd",
    "knee.pseudo_label": "PseudoLabeld",
    "knee.simulation.rand_artefacts": "RandArtefactsd",
    "knee.simulation.rand_knee": "RandKneed",
    "knee.simulation.rand_normalise": "RandNormalised",
    "knee.simulation.rand_signal": "RandSignald",
    "knee.simulation.rand_slices": "RandSlicesd",
    "knee.suggest_orientation": "SuggestOrientationd",
    "synthesis.finish": "FinishSynthesisd",
    "synthesis.prepare": "PrepareSynthesisd",
    "transforms.crop_to_tissue": "CropToTissued",
    "transforms.doubts": "DoubtAnatomyd DoubtCertaintyd",
    "transforms.load_scan": "LoadLabeld LoadScand",
    "transforms.orient_slices": "OrientSlicesd",
    "transforms.rand_acquisition": "RandAcquisitiond",
    "transforms.rand_convolution": "RandConvolutiond",
    "transforms.rand_label_shift": "RandLabelShiftd",
    "transforms.rand_lesion": "RandLesiond",
    "transforms.rand_patch": "RandPatchd",
    "transforms.remove_specks": "RemoveSpecksd",
    "transforms.resample_slices": "ResampleSlicesd",
    "transforms.restore_grid": "RestoreGridd",
    "transforms.verdict": "Verdictd",
    "transforms.zscore": "ZScored",
}
__all__, __getattr__ = lazy_names(__name__, _NAMES)
