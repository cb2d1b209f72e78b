from dataclasses import replace

import numpy as np
import pytest

import susan
from builders import affine, knee_labels, save, table
from susan.errors import UsageError


def test_change_follows_the_visits_order_names_another_protocol_and_refuses_another_person(shapes, tmp_path):
    own = shapes.mean_knee
    thinned = replace(own, thickness=[own.thickness[0], 0.7 * own.thickness[1], own.thickness[2]])
    first = knee_labels(shapes, own, spacing=1.0)
    later = knee_labels(shapes, thinned, affine((1, 1, 1), (0.08, 0, 0.05), (40, 10, -60)), spacing=1.0)
    other = knee_labels(shapes, shapes.sample(np.random.default_rng(3)), spacing=1.0)
    for name, mask in {"sub-a/ses-2": first, "sub-a/ses-10": later, "sub-b/ses-1": first, "sub-b/ses-2": other}.items():
        save(tmp_path / f"in/{name}/knee_seg.nii.gz", mask.array, mask.grid.affine)
    save(tmp_path / "in/sub-a/ses-11/knee_seg.nii.gz", first.array[::3], first.grid.affine * (3, 1, 1, 1))
    for visit, side in ((1, 1), (2, -1)):
        save(
            tmp_path / f"in/sub-c/ses-{visit}c/knee_seg.nii.gz",
            first.array,
            np.diag([side, 1, 1, 1]) @ first.grid.affine,
        )
    outcome = susan.change(tmp_path / "in", tmp_path / "out")
    assert outcome.summary == "2 pairs of visits compared, 2 failed" and outcome.exit_code == 1

    rows = {(row["to"], row["label"], row["region"]): row for row in table(tmp_path / "out/change.csv")}
    tibia = rows["ses-10", "4", "all"]
    assert [tibia[name] for name in ("subject", "side", "from", "notes")] == ["sub-a", "right", "ses-2", ""]
    lost = 1 - np.count_nonzero(later.array == 4) / np.count_nonzero(first.array == 4)
    assert -float(tibia["thickness_change_mm"]) / float(tibia["thickness_from_mm"]) == pytest.approx(lost, rel=0.25)
    assert -float(rows["ses-10", "4", "cMT"]["thickness_change_mm"]) > float(tibia["smallest_detectable_mm"])
    assert abs(float(rows["ses-10", "2", "all"]["thickness_change_mm"])) < 0.04
    thick = rows["ses-11", "4", "all"]
    assert "slices 1 and 3 mm apart" in thick["notes"] and thick["verdict"] == "check"
    assert thick["smallest_detectable_mm"] == ""
    refused = rows["ses-2", "", "all"]
    assert "not one person's" in refused["notes"] and refused["thickness_change_mm"] == ""
    assert outcome.report.read_text().count("data:image") == 2


def test_masks_without_visits_are_refused_with_how_to_name_them(tmp_path):
    for name in "ab":
        save(tmp_path / f"in/{name}.nii", np.ones((4, 5, 6), np.uint8))
    with pytest.raises(UsageError, match="sub-X/ses-Y"):
        susan.change(tmp_path / "in", tmp_path / "out")
