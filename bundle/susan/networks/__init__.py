"""Networks for any anatomy, and the table of all that the configs name."""

from susan.stored_names import lazy_names

_NAMES = {
    "knee.cartilage.network": "CartilageNet",
    "networks.fcn": "FCN8s",
    "networks.patchgan": "PatchGAN",
    "networks.rnet": "RNet",
    "synthesis.patch_mlp": "PatchMLP",
    "synthesis.slabnet": "SlabNet",
}
__all__, __getattr__ = lazy_names(__name__, _NAMES)
