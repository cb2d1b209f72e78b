from pathlib import Path

from susan.io.case import Case
from susan.knee.exams.grouping import group_exams, name_exams


def mask(scan, subject="", exam="", side=""):
    return Case(scan, Path(scan), scan=scan, subject=subject, exam=exam, visit=exam, side=side)


def names(*masks, earlier=None):
    return name_exams(group_exams(masks), earlier or {})


def test_an_exam_is_named_after_its_common_folder_and_a_scan_of_nobody_after_itself():
    masks = mask("a/1/sag/x", "a", "1"), mask("a/1/cor/x", "a", "1"), mask("a/2/sag", "a", "2"), mask("b/scan")
    assert names(*masks, mask("b/other")) == ["a/1", "a/2", "b/scan", "b/other"]


def test_exams_that_share_a_folder_or_have_none_are_told_apart():
    assert names(mask("a/l", "a", "1", "left"), mask("a/r", "a", "1", "right")) == ["a_left", "a_right"]
    assert names(mask("all/x", "a", "1"), mask("all/y", "../b", "1")) == ["all/a_1", "all/_b_1"]
    assert names(mask("case-0001", "subject-001", "exam-001")) == ["subject-001_exam-001"]
    assert len({name.lower() for name in names(mask("x", "A", "1"), mask("y", "a", "1"))}) == 2


def test_an_exam_keeps_its_name_when_another_joins_its_folder():
    masks = mask("all/x", "a", "1"), mask("all/y", "b", "1")
    assert names(*masks, earlier={("a", "1", ""): "all"}) == ["all", "all/b_1"]
