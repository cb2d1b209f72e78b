"""The networks of the method."""

from susan.networks.patchgan import PatchGAN
from susan.networks.rnet import RNet

__all__ = ["PatchGAN", "RNet"]
