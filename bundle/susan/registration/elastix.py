"""One call of elastix, on one thread so that its result does not depend on the machine's cores."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from susan.io.volume import Volume

Parameters = dict[str, tuple[str, ...]]
COMMON: dict[str, Any] = {
    "Registration": "MultiResolutionRegistration",
    "Metric": "AdvancedMattesMutualInformation",
    "RequiredRatioOfValidSamples": 0.05,
    "AutomaticTransformInitialization": "false",
    "FinalBSplineInterpolationOrder": 0,
    "WriteResultImage": "false",
}


def load_itk() -> Any:
    with warnings.catch_warnings(action="ignore"):  # its wrappers crash where warnings are errors
        import itk

        itk.ParameterObject.New()  # they load on first use
    return itk


def elastix(
    moving: Volume,
    fixed: Volume,
    kind: str,
    settings: Mapping[str, Any],
    initial: Parameters | None = None,
    region: np.ndarray | None = None,
) -> Parameters:
    """Return the transform from points of `fixed`, after the `initial` one, to those of `moving`.

    `settings` go over elastix's defaults for the `kind`: rigid, affine or bspline. Only the `region` of `fixed` is
    compared. It raises RuntimeError where the scans drift apart.
    """
    itk = load_itk()
    parameters = itk.ParameterObject.New()
    before = itk.ParameterObject.New()
    chosen = {key: tuple(map(str, np.ravel(value))) for key, value in (COMMON | dict(settings)).items()}
    parameters.AddParameterMap(dict(parameters.GetDefaultParameterMap(kind)) | chosen)

    def image(volume: Volume, kind: type = np.float32) -> Any:
        made = itk.image_from_array(np.ascontiguousarray(volume.array.T, kind))
        made.SetSpacing(volume.grid.spacing.tolist())
        made.SetOrigin(volume.grid.affine[:3, 3].tolist())
        made.SetDirection(itk.matrix_from_array(np.ascontiguousarray(volume.grid.directions)))
        return made

    images = image(fixed), image(moving)
    method = itk.ElastixRegistrationMethod[type(images[0]), type(images[0])].New(*images)
    method.SetParameterObject(parameters)
    if region is not None:
        method.SetFixedMask(image(Volume(region, fixed.grid), np.uint8))
    if initial:
        before.AddParameterMap(initial)
        method.SetInitialTransformParameterObject(before)
    method.SetLogToConsole(False)
    method.SetNumberOfThreads(1)
    method.Update()
    found = method.GetTransformParameterObject()
    return dict(found.GetParameterMap(found.GetNumberOfParameterMaps() - 1))


def read_numbers(parameters: Parameters, *keys: str) -> list[np.ndarray]:
    """Return the values of those `keys`, which elastix keeps as text, as arrays."""
    return [np.array(parameters[key], float) for key in keys]
