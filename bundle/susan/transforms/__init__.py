"""The dictionary transforms that the configs name. Run folders store these names, so none is ever removed."""

from susan.transforms.clean_knee import CleanKneed
from susan.transforms.consult_shape import ConsultShaped
from susan.transforms.crop_to_tissue import CropToTissued
from susan.transforms.doubts import DoubtAnatomyd, DoubtCertaintyd
from susan.transforms.fit_shape import FitShaped
from susan.transforms.keep_labels import KeepLabelsd
from susan.transforms.load_scan import LoadLabeld, LoadScand
from susan.transforms.orient_slices import OrientSlicesd
from susan.transforms.pseudo_label import PseudoLabeld
from susan.transforms.rand_acquisition import RandAcquisitiond
from susan.transforms.rand_convolution import RandConvolutiond
from susan.transforms.rand_label_shift import RandLabelShiftd
from susan.transforms.rand_lesion import RandLesiond
from susan.transforms.rand_patch import RandPatchd
from susan.transforms.register_atlases import RegisterAtlasesd
from susan.transforms.remove_specks import RemoveSpecksd
from susan.transforms.resample_slices import ResampleSlicesd
from susan.transforms.restore_grid import RestoreGridd
from susan.transforms.simulation.rand_artefacts import RandArtefactsd
from susan.transforms.simulation.rand_knee import RandKneed
from susan.transforms.simulation.rand_normalise import RandNormalised
from susan.transforms.simulation.rand_signal import RandSignald
from susan.transforms.simulation.rand_slices import RandSlicesd
from susan.transforms.synthesis_input import PrepareSynthesisd
from susan.transforms.synthesis_output import FinishSynthesisd
from susan.transforms.verdict import Verdictd
from susan.transforms.zscore import ZScored

__all__ = [
    "CleanKneed",
    "ConsultShaped",
    "CropToTissued",
    "DoubtAnatomyd",
    "DoubtCertaintyd",
    "FinishSynthesisd",
    "FitShaped",
    "KeepLabelsd",
    "LoadLabeld",
    "LoadScand",
    "OrientSlicesd",
    "PrepareSynthesisd",
    "PseudoLabeld",
    "RandAcquisitiond",
    "RandArtefactsd",
    "RandConvolutiond",
    "RandKneed",
    "RandLabelShiftd",
    "RandLesiond",
    "RandNormalised",
    "RandPatchd",
    "RandSignald",
    "RandSlicesd",
    "RegisterAtlasesd",
    "RemoveSpecksd",
    "ResampleSlicesd",
    "RestoreGridd",
    "Verdictd",
    "ZScored",
]
