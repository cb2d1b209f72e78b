"""The real knee scans, under SUSAN_DATA/knee-scans: each one's path, and its echo where it has several."""

SCANS = {
    "tse": ("tse-fs/image.nii.gz", None),
    "low-field": ("low-field/image.nii.gz", None),
    "dess": ("dess-fse-pair/dess.nii.gz", None),
    "fse": ("dess-fse-pair/fse.nii.gz", None),
    "first-echo": ("multi-echo-dicom", 1),
    "late-echo": ("multi-echo-dicom", 7),
    "pd-fs": ("pd-fs/image.nii.gz", None),
    **{f"t1-{number}": (f"t1/knee{number}.nii.gz", None) for number in range(1, 5)},
}
TIMED = {"small": "t1/knee3.nii.gz", "large": "low-field/image.nii.gz"}
