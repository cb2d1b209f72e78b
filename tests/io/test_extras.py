import pytest

import susan
from susan.errors import UsageError


@pytest.mark.parametrize("command", ["register", "synthesis_train"])
def test_a_missing_extra_is_named_before_any_work(command, knees, tmp_path, monkeypatch):
    monkeypatch.setattr("susan.io.extras.find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r'pip install "\.\[registration\]"'):
        getattr(susan, command)(knees / "source", knees / "target", tmp_path / "out")
    assert not (tmp_path / "out").exists()
