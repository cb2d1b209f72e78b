import pytest

from builders import table
from susan.errors import UsageError
from susan.io.owned import Table, write_owned
from susan.io.tables import write_table

SCORES = Table("scores.csv", ("case", "dice"), key=("case",))


def test_columns_that_a_user_added_stay_beside_their_rows_and_other_edits_are_kept_aside(tmp_path):
    path = tmp_path / "scores.csv"
    SCORES.write(tmp_path, [{"case": "=a", "dice": 0.5}, {"case": "b", "dice": 0.6}])
    SCORES.write(tmp_path, [{"case": "=a", "dice": 0.5}, {"case": "b", "dice": 0.7}])
    assert [one.name for one in tmp_path.glob("*.csv")] == ["scores.csv"]
    edited = "Case;Reader;dice\nb;Kim;0.1\n=a;Lee;0.5\n"
    path.write_text(edited)
    SCORES.write(tmp_path, [{"case": name, "dice": 1} for name in ("=a", "b", "c")])
    assert [(row["dice"], row["Reader"]) for row in table(path)] == [("1", "Lee"), ("1", "Kim"), ("1", "")]
    assert (tmp_path / "scores.edited-1.csv").read_text() == edited
    SCORES.write(tmp_path, [{"case": "b", "dice": 1}])
    assert table(path)[0]["Reader"] == "Kim" and "Lee" in (tmp_path / "scores.edited-2.csv").read_text()


def test_a_table_in_another_encoding_is_kept_whole(tmp_path):
    SCORES.write(tmp_path, [{"case": "a"}])
    (tmp_path / "scores.csv").write_bytes(content := "case,dice,Größe\na,1,2".encode("cp1252"))
    SCORES.write(tmp_path, [{"case": "a"}])
    assert (tmp_path / "scores.edited-1.csv").read_bytes() == content


@pytest.mark.parametrize("name", ["metrics.csv", "report.html"])
def test_a_file_that_susan_never_wrote_is_refused(tmp_path, name):
    (tmp_path / name).write_text("case,dice\nmine,1")
    with pytest.raises(UsageError, match="would be lost"):
        write_owned(tmp_path, name, b"new")
    assert "mine" in (tmp_path / name).read_text()


def test_a_table_of_an_older_release_is_replaced_with_its_added_columns(tmp_path):
    columns = ("case", "status", "notes", "mask", "weights")
    write_table(tmp_path / "results.csv", (*columns, "mine"), [{"case": "a", "mine": "x"}])
    Table("results.csv", columns, key=("case",)).write(tmp_path, [{"case": "a", "status": "ok"}])
    assert [(row["status"], row["mine"]) for row in table(tmp_path / "results.csv")] == [("ok", "x")]
