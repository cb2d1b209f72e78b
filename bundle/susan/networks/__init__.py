"""The networks that the configs name. Run folders store these names, so none is ever removed."""

from susan.networks.fcn import FCN8s
from susan.networks.patch_mlp import PatchMLP
from susan.networks.patchgan import PatchGAN
from susan.networks.rnet import RNet
from susan.networks.slabnet import SlabNet

__all__ = ["FCN8s", "PatchGAN", "PatchMLP", "RNet", "SlabNet"]
