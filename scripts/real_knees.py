"""Measure a knee model on the four real knees, for docs/results.md. SUSAN_DATA names a folder with knee-scans."""

import argparse
import os
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

import susan
from susan.analysis.metrics import dice

SCANS = {
    "tse": ("tse-fs/image.nii.gz", None),
    "low-field": ("low-field/image.nii.gz", None),
    "dess": ("dess-fse-pair/dess.nii.gz", None),
    "fse": ("dess-fse-pair/fse.nii.gz", None),
    "first-echo": ("multi-echo-dicom", 1),
    "late-echo": ("multi-echo-dicom", 7),
}


def voxels(image: sitk.Image | Path) -> np.ndarray:
    return sitk.GetArrayFromImage(sitk.ReadImage(image) if isinstance(image, Path) else image)


def rigid(fixed: Path, moving: Path) -> sitk.Transform:
    """By the mutual information of the images' middles, less their coil shading. The masks have no say in it."""
    images = [sitk.BinShrink(sitk.ReadImage(path, sitk.sitkFloat32), (2, 2, 1)) for path in (fixed, moving)]
    images = [sitk.Cast(one / (sitk.SmoothingRecursiveGaussian(one, 12) + 1), sitk.sitkFloat32) for one in images]
    images[0] = images[0][50:-70, 50:-50, 12:-12]
    centre = images[0].TransformContinuousIndexToPhysicalPoint([size / 2 for size in images[0].GetSize()])
    method = sitk.ImageRegistrationMethod()
    method.SetInitialTransform(sitk.Euler3DTransform(centre))
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(0.1, 1)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(2, 0.01, 100, gradientMagnitudeTolerance=1e-8)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel([2, 1])
    method.SetSmoothingSigmasPerLevel([2, 0])
    return method.Execute(*images)


def row(title: str, ours: np.ndarray, other: np.ndarray) -> str:
    return f"| {title} | {' | '.join(f'{dice(ours == label, other == label):.3f}' for label in range(1, 5))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--model", type=Path)
    options = parser.parse_args()
    data, masks = Path(os.environ["SUSAN_DATA"], "knee-scans"), {}
    for name, (path, echo) in SCANS.items():
        (found,) = susan.segment(data / path, options.output / name, model=options.model, echo=echo).rows
        masks[name] = options.output / name / found.mask
        print(f"{name}: {found.status} {found.notes}")

    print(row("TSE against its labels", voxels(masks["tse"]), voxels(data / "tse-fs" / "label.nii.gz")))
    print(row("First against seventh echo", voxels(masks["first-echo"]), voxels(masks["late-echo"])))
    dess, fse = (sitk.ReadImage(masks[name]) for name in ("dess", "fse"))
    aligned = sitk.Resample(
        fse, dess, rigid(data / SCANS["dess"][0], data / SCANS["fse"][0]), sitk.sitkNearestNeighbor, 255
    )
    shared = voxels(aligned) != 255
    print(row("DESS against FSE, aligned", voxels(dess)[shared], voxels(aligned)[shared]))
    pieces, _ = ndimage.label(voxels(data / "low-field" / "bones.nii.gz"))
    largest = np.isin(pieces, np.bincount(pieces.ravel())[1:].argsort()[-2:] + 1)
    print(f"Low field, femur and tibia: {dice(np.isin(voxels(masks['low-field']), (1, 3)), largest):.3f}")


if __name__ == "__main__":
    main()
