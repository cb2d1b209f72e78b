import gzip
import shutil
import zipfile

import monai.bundle
import nibabel as nib
import numpy as np
import pytest
import torch

import susan
from builders import PATIENT, dicom_series, read, table, voxels
from phantom import write_cohort
from susan.batch.anonymous import Key
from susan.errors import UsageError
from susan.io.atomic import read_json, write_json

NAME = "Quillfeather"


def holds_a_name(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    content = b"".join(gzip.decompress(p.read_bytes()) if p.suffix == ".gz" else p.read_bytes() for p in files)
    content += repr([path.relative_to(folder) for path in files]).encode()
    return any(secret.encode() in content for secret in (NAME, *PATIENT.values()))


@pytest.fixture
def scans(tmp_path):
    folder = tmp_path / NAME
    write_cohort(folder / f"{NAME} 2", "target", range(20, 21), labelled=False, size=64)
    scan = read(folder)
    dicom_series(folder / f"{NAME} 3", scan.array, scan.grid.affine, NAME, SeriesDescription=NAME)
    return folder


def test_an_anonymised_batch_holds_no_name_and_resumes_with_its_key(run, scans, tmp_path):
    (scans / f"{NAME} 4.mhd").write_text(f"NDims = 3\nElementDataFile = {NAME}.raw\n")
    out, key = tmp_path / "out", tmp_path / "out-key.csv"
    rows = susan.segment(scans, out, model=run, anonymise=True, formats="slicer,mesh").rows
    assert [bool(row.mask) for row in rows] == [True, True, False] and not holds_a_name(out)
    assert f"{NAME}.raw, which is missing" in table(key)[2]["notes"] and "in the key" in rows[2].notes
    before = {row["original"]: row["case"] for row in table(key)}
    write_cohort(scans / f"{NAME} 1", "target", range(21, 22), labelled=False, size=64)
    susan.segment(scans, out, model=run, anonymise=True)
    after = {row["original"]: row["case"] for row in table(key)}
    assert before.items() < after.items() and len(set(after.values())) == 4 and not holds_a_name(out)
    with pytest.raises(UsageError, match="is anonymised"):
        susan.segment(scans, out, model=run)
    key.unlink()
    with pytest.raises(UsageError, match="put its key back"):
        susan.segment(scans, out, model=run, anonymise=True)


def test_what_would_keep_a_name_is_refused(run, scans, tmp_path):
    susan.segment(scans, tmp_path / "named", model=run)
    assert holds_a_name(tmp_path / "named")
    with pytest.raises(UsageError, match="empty OUTPUT"):
        susan.segment(scans, tmp_path / "named", model=run, anonymise=True)
    with pytest.raises(UsageError, match="DICOM SEG keeps"):
        susan.segment(scans / f"{NAME} 3", tmp_path / "out", model=run, anonymise=True, formats="dicom-seg")


def test_the_top_of_a_drive_is_refused_only_for_anonymising(tmp_path):
    key = Key(tmp_path.parents[-1])
    key.refuse_names()
    with pytest.raises(UsageError, match="top of a drive"):
        key.rename([])


def test_an_export_holds_no_name_opens_in_monai_and_gives_the_same_mask(training, scans, tmp_path):
    run, bundle = tmp_path / f"{NAME} run", tmp_path / "unpacked/shared"
    training(run, target_dir=scans).execute()
    (run / "configs/notes.json").write_text(f'"{NAME}"')
    susan.export(run, tmp_path / "shared.zip")
    zipfile.ZipFile(tmp_path / "shared.zip").extractall(bundle.parent)
    assert not holds_a_name(bundle) and "4 labelled and 2 unlabelled" in (bundle / "docs/README.md").read_text()
    assert "Apache License" in (bundle / "LICENSE").read_text()
    loaded = monai.bundle.load("shared", bundle_dir=bundle.parent, workflow_type="inference", device="cpu").state_dict()
    assert all(torch.equal(loaded[name], value) for name, value in torch.load(run / "models/model.pt").items())
    (row, _), _ = (susan.segment(scans, tmp_path / f"by {one.name}", model=one).rows for one in (run, bundle))
    ours, theirs = (voxels(tmp_path / f"by {one.name}" / row.mask) for one in (run, bundle))
    assert ours.any() and np.array_equal(ours, theirs)
    with pytest.raises(UsageError, match="does not exist yet"):
        susan.export(run, tmp_path / "shared.zip")


def test_a_config_with_a_path_is_not_exported(run, tmp_path):
    config = shutil.copytree(run, tmp_path / "run") / "configs/train.json"
    write_json(config, read_json(config) | {"mine": {"file": f"C:\\{NAME}\\a.pt"}})
    with pytest.raises(UsageError, match=r"mine#file in .* is a path"):
        susan.export(tmp_path / "run", tmp_path / "a.zip")


def test_a_nibabel_image_gives_the_mask_of_its_file(run, knees, tmp_path):
    path = knees / "target/images/knee010.nii.gz"
    stored = nib.load(path)
    outcome = susan.segment(nib.Nifti1Image(stored.get_fdata(), stored.affine), model=run)
    (row,) = susan.segment(path, tmp_path, model=run).rows
    assert np.array_equal(outcome.mask.dataobj, voxels(tmp_path / row.mask)) and outcome.rows[0].status == row.status
    assert np.allclose(outcome.mask.affine, stored.affine)
    assert susan.segment(nib.Nifti1Image(np.zeros((8, 8, 8)), np.eye(4)), model=run).mask is None
