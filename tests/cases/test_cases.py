"""Finding, naming, pairing and listing cases."""

import pytest

import susan
from builders import dicom_series, noise, save, table
from susan.cases.pairing import is_label, pair_key
from susan.cases.selection import choose_scans, find_cases
from susan.errors import UsageError
from susan.io.tables import write_table


def names(root, *exclude):
    return [case.name for case in find_cases(root, *exclude)]


def test_names_are_paths_as_typed_and_never_collide(tmp_path):
    for name in ("a/image.nii.gz", "b/image.nii.gz", "x.nii", "x.mha", "SCAN.NII.GZ", "é 1.2/scan#1.nrrd", "._x.nii"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert names(tmp_path) == ["SCAN", "a/image", "b/image", "x_mha", "x_nii", "é 1.2/scan#1"]
    assert names(tmp_path / "a" / "image.nii.gz") == ["image"]
    assert "b/image" not in names(tmp_path, tmp_path / "b")


def test_links_are_followed_but_not_in_circles(tmp_path):
    save(tmp_path / "store" / "a.nii")
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "linked").symlink_to(tmp_path / "store")
    (tmp_path / "store" / "back").symlink_to(tmp_path / "in")
    assert names(tmp_path / "in") == ["linked/a"]


@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("images/a/x", "labels/a/x"),
        ("image-001", "labels-001"),
        ("imagesTr/x_0000", "labelsTr/x"),
        ("p1/image", "p1/label"),
        ("x", "x_seg"),
        ("x", "x_mask"),
        ("p1/image", "p1/seg"),
        ("images/label-study", "labels/label-study_seg"),
    ],
)
def test_layouts_pair_by_name(image, label):
    assert pair_key(image) == pair_key(label) != pair_key(image + "2")
    assert is_label(label) and not is_label(image)


def test_label_maps_beside_their_images_are_not_scans(knees):
    cases = choose_scans(find_cases(knees / "target"))
    assert {case.name.split("/")[0]: case.skipped for case in cases} == {"images": "", "labels": "a label map"}


def test_visits_of_one_person_share_a_subject(tmp_path):
    for name in ("subject01_a", "subject01_b", "sub-x/ses-1/t2"):
        save(tmp_path / f"{name}.nii")
    assert [case.subject for case in find_cases(tmp_path)] == ["sub-x", "subject01", "subject01"]


@pytest.fixture
def case_list(tmp_path):
    save(tmp_path / "in" / "007.nii")
    save(tmp_path / "in" / "echoes.nii", noise((8, 8, 8, 2)))
    dicom_series(tmp_path / "in" / "series", SeriesDescription="=AX T2")
    outcome = susan.inspect(tmp_path / "in", cases=tmp_path / "cases.csv")
    assert outcome.exit_code == 1 and "refused: holds 2 echoes" in outcome.summary
    return tmp_path / "cases.csv"


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace(",", ";"),
        lambda text: "My study\n\n" + text.replace("case,use", " Case , USE") + ",,,\n\n",
        lambda text: text.replace(",", "\t").replace("yes", "TRUE"),
    ],
)
def test_an_edited_case_list_stands_for_the_folder(case_list, saved):
    rows = table(case_list)
    assert [rows[2][key] for key in ("plane", "spacing", "description")] == ["axial", "1 x 1 x 3", "'=AX T2"]
    rows[0] |= {"use": "no"}
    rows[1] |= {"echo": "2", "subject": "s9", "notes": ""}
    write_table(case_list, list(rows[0]), rows)
    case_list.write_text(saved(case_list.read_text("utf-8")), "utf-8")
    assert [(case.name, bool(case.skipped), case.echo, case.subject) for case in find_cases(case_list)] == [
        ("007", True, None, ""),
        ("echoes", False, 2, "s9"),
        ("series", False, None, "subject-001"),
    ]


def test_faults_of_a_case_list_name_their_lines_and_edits_are_kept(case_list):
    case_list.write_text(case_list.read_text().replace("./007", "./008").replace("./series,yes", "./series,maybe"))
    with pytest.raises(UsageError, match=r"line 2: no case '008'.*\n.*line 4: use is yes or no"):
        find_cases(case_list)
    with pytest.raises(UsageError, match="may hold your edits"):
        susan.inspect(case_list.parent / "in", cases=case_list)


def test_a_case_list_overrules_a_localiser_guessed_from_its_description(tmp_path):
    dicom_series(tmp_path / "in", SeriesDescription="cartilage survey")
    assert "skipped: a localiser" in susan.inspect(tmp_path / "in", cases=tmp_path / "cases.csv").summary
    (tmp_path / "cases.csv").write_text((tmp_path / "cases.csv").read_text().replace("./in,no", "./in,yes"))
    assert "1 of 1" in susan.inspect(tmp_path / "cases.csv").summary
