import os

import pytest

from susan.cases.ratings import Rating, case_cell, read_ratings
from susan.errors import UsageError

HEADER = "case,rating,digest,time\n"


def write(path, text, written=1_000_000_000):
    path.write_text(text, "utf-8")
    os.utime(path, (written, written))


def test_a_table_typed_by_hand_holds_for_any_mask(tmp_path):
    assert read_ratings(tmp_path).of("a", "12ab") == Rating.NONE
    write(tmp_path / "ratings.csv", "\ufeffCase;Rating;Why\na;Reject;motion\nb;accepted\nc;\n")
    ratings = read_ratings(tmp_path)
    assert [ratings.of(case, "12ab") for case in "abcd"] == ["rejected", "accepted", "none", "none"]


def test_a_rating_holds_only_for_the_mask_that_was_rated(tmp_path):
    write(tmp_path / "ratings.csv", HEADER + "a,rejected,sha256:12ab,2026-01-01T10:00:00.000Z\n")
    ratings = read_ratings(tmp_path)
    assert ratings.of("a", "12ab") == ratings.of("a", "12abcdef") == Rating.REJECTED
    assert ratings.of("a", "99ab") == Rating.NONE


@pytest.mark.parametrize("name", ["ratings (1).csv", "ratings(2).csv", "ratings-2.csv"])
def test_the_latest_rating_counts_whichever_download_holds_it(tmp_path, name):
    early, late = "2026-01-01T10:00:00.000Z", "2026-01-02T10:00:00.000Z"
    write(tmp_path / "ratings.csv", HEADER + f"a,rejected,,{early}\nb,rejected,,{late}\nc,rejected,,{early}\n", 2e9)
    write(tmp_path / name, HEADER + f"a,none,,{late}\nb,accepted,,{early}\nc,accepted,,{early}\nd,accepted,,{early}\n")
    write(tmp_path / "ratings_seg.csv", "something,else\n")
    ratings = read_ratings(tmp_path)
    assert [ratings.of(case, "") for case in "abcd"] == ["none", "rejected", "rejected", "accepted"]


@pytest.mark.parametrize("name", ["007", "3-1", "1e5", "=1+1", "-a", "TRUE", "Mar1", "./a", "'a"])
def test_a_name_that_a_spreadsheet_would_change_is_guarded(tmp_path, name):
    assert case_cell(name) == f"./{name}" and case_cell("sub-01/knee") == "sub-01/knee"
    write(tmp_path / "ratings.csv", HEADER + f"{case_cell(name)},rejected,,02/01/2026 10:00\n")
    assert read_ratings(tmp_path).of(name, "12ab") == Rating.REJECTED


def test_slips_of_the_pen_are_named(tmp_path, caplog):
    write(tmp_path / "ratings.csv", "case,rating\nknee1,rejected\nkneee2,rejected\n")
    read_ratings(tmp_path).warn_of_unknown(["knee1", "knee2"])
    assert "kneee2" in caplog.text and "knee1" not in caplog.text
    write(tmp_path / "ratings.csv", "case,rating\na,rejected\nb,bad\n")
    with pytest.raises(UsageError, match=r"line 3.*'bad'"):
        read_ratings(tmp_path)
