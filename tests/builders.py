"""Inputs that the tests make for themselves."""

import csv
import itertools
import sys

import nibabel as nib
import numpy as np
import pydicom
import pytest
import torch
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid
from scipy.spatial import KDTree

from susan.cases.selection import choose_scans, find_cases
from susan.io.geometry import Grid
from susan.io.read import read_scan
from susan.io.volume import Volume

AXIS_ORDERS = [
    np.column_stack([axes, signs])
    for axes in itertools.permutations(range(3))
    for signs in itertools.product((1, -1), repeat=3)
]
PATIENT = {"PatientName": "Quillfeather^Orla", "PatientID": "MRN88421907", "PatientBirthDate": "19570314"}
WHOLE_FILE = {"enforce_file_format": True} if pydicom.__version__ >= "3" else {"write_like_original": False}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs fork and POSIX signals")
# Networks so small that a run takes seconds. Their masks are poor, but are the same for the same scan.
TINY = {
    "network_def#widths": [8, 8, 16],
    "forward_def#widths": [4, 8],
    "discriminator_x#widths": [4, 8],
    "pixel_mm": 2.5,
    "patch": 32,
    "validation_batches": 1,
    "precision": "float32",
    "device": "cpu",
}


def noise(shape=(12, 10, 6), seed=0):
    return np.random.default_rng(seed).integers(1, 1000, shape).astype(np.int16)


def affine(spacing=(1, 1, 3), angles=(0, 0, 0), origin=(5, -7, 11)):
    return from_matvec(euler2mat(*angles) * spacing, origin)


def save(path, array=None, matrix=None, order=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = nib.Nifti1Image(noise() if array is None else array, affine() if matrix is None else matrix)
    nib.save(image if order is None else image.as_reoriented(order), path)
    return path


def voxels(path):
    return np.asarray(nib.load(path).dataobj)


def only_case(path, **choice):
    (case,) = choose_scans(find_cases(path), **choice)
    return case


def read(path, **choice):
    return read_scan(only_case(path, **choice))


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def dicom_slice(pixels, **tags):
    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    data.update({"SOPClassUID": MRImageStorage, "SOPInstanceUID": generate_uid(), "Modality": "MR", **PATIENT})
    data.update({"StudyInstanceUID": "1.2.3", "SeriesNumber": 1, "ImageType": ["ORIGINAL", "PRIMARY"], "EchoTime": 10})
    data.update({"BitsAllocated": 16, "BitsStored": 16, "HighBit": 15, "PixelRepresentation": 1, "SamplesPerPixel": 1})
    data.update({"PhotometricInterpretation": "MONOCHROME2", "Rows": pixels.shape[-2], "Columns": pixels.shape[-1]})
    data.PixelData = pixels.astype("<i2").tobytes()
    data.update(tags)
    return data


def dicom_series(folder, array=None, matrix=None, prefix="", edit=None, decimals=5, **tags):
    """One file for each index of the last axis, with names and instance numbers in random order."""
    array = noise() if array is None else array
    lps = np.diag([-1, -1, 1, 1]) @ (affine() if matrix is None else matrix)
    spacing = np.linalg.norm(lps[:3, :3], axis=0)
    folder.mkdir(parents=True, exist_ok=True)
    tags = {"SeriesInstanceUID": generate_uid(), "SliceThickness": 0.7} | tags
    paths = []
    for index, number in enumerate(np.random.default_rng(1).permutation(array.shape[2]).tolist()):
        data = dicom_slice(array[..., index].T, InstanceNumber=number, **tags)
        data.ImagePositionPatient = (lps @ [0, 0, index, 1])[:3].round(decimals).tolist()
        data.ImageOrientationPatient = (lps[:3, :2] / spacing[:2]).T.ravel().round(decimals + 1).tolist()
        data.PixelSpacing = spacing[1::-1].round(6).tolist()
        if edit:
            edit(index, data)
        paths.append(folder / f"{prefix}IM{number}")
        data.save_as(paths[-1], **WHOLE_FILE)
    return paths


def knee_labels(model, knee, matrix=None, spacing=2.0):
    """A label map of a knee of the shape model. `matrix` takes the knee frame to world space."""
    shape = np.rint(np.array([104, 116, 132]) / spacing).astype(int)
    to_frame = from_matvec(np.eye(3) * spacing, (-52, -38, -60))
    points = nib.affines.apply_affine(to_frame, np.indices(shape).reshape(3, -1).T)
    labels = np.zeros(len(points), np.uint8)
    for label, bone, warp, thickness in zip((1, 3, 5), model.bones, knee.warps, knee.thickness, strict=True):
        near = np.flatnonzero(bone.distance(points) < 16)
        onto = bone.warped(points[near], warp)
        distance = bone.distance(onto)
        band = np.flatnonzero(np.abs(distance - 2) < 2)
        labels[near[band[distance[band] < thickness[KDTree(bone.nodes).query(onto[band])[1]]]]] = label + 1
        labels[near[distance < 0]] = label
    return Volume(labels.reshape(shape), Grid(tuple(shape), to_frame if matrix is None else matrix @ to_frame))


def same_weights(first, second):
    first, second = torch.load(first), torch.load(second)
    return all(torch.equal(first[name], second[name]) for name in first)
