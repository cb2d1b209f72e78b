import shutil
from pathlib import Path

import pytest

import susan
from builders import save
from susan.errors import UsageError
from susan.io.atomic import read_json, write_json
from susan.runtime.installation import BUNDLE_ROOT
from susan.runtime.trust import refuse_foreign_code

RUN = Path(__file__).parents[1] / "formats/run-1"


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(RUN, tmp_path / "run")


def edit(path, entries):
    write_json(path, read_json(path) | entries)


@pytest.mark.parametrize(
    ("file", "entries", "named"),
    [
        ("inference", {"initialize": ["$open('ran', 'w')"]}, "open"),
        ("inference", {"+model": {"_requires_": {"_target_": "os.mkdir", "path": "ran"}}}, "os.mkdir"),
        ("inference", {"inferer::_target_": "pathlib.Path"}, "pathlib.Path"),
        ("inference", {"slices": "%elsewhere.json#slices"}, "elsewhere"),
        ("inference", {"inferer#_mode_": "debug"}, "debug"),
        ("inference", {"evaluator#output_dir": "ran"}, "output_dir"),
        ("metadata", {"task": "$import this"}, "import this"),
    ],
)
def test_foreign_code_is_refused_by_name_before_it_runs(model, tmp_path, file, entries, named):
    edit(model / f"configs/{file}.json", entries)
    for command in (susan.segment, susan.translate):
        with pytest.raises(UsageError, match=f"{file}.json holds code.*{named}.*--trust_code"):
            command(save(tmp_path / "a.nii"), tmp_path / "out", model=model)
    assert not (tmp_path / "ran").exists()


def test_trusted_code_runs(model, tmp_path):
    edit(model / "configs/inference.json", {"initialize": ["$open('ran', 'w').close()"]})
    (row,) = susan.segment(save(tmp_path / "a.nii"), tmp_path / "out", model=model, trust_code=True).rows
    assert row.mask and (tmp_path / "ran").exists()


def test_a_served_model_may_not_bring_its_own_logging(model):
    (model / "configs/logging.conf").write_text("args=(open('ran', 'w'),)")
    with pytest.raises(UsageError, match=r"logging\.conf holds code"):
        refuse_foreign_code([model / "configs/inference.json"], trains=True)


def test_all_code_that_a_run_folder_can_get_is_listed_as_released():
    """Where this fails, add the new code to released_code.json, and remove none."""
    for path in (BUNDLE_ROOT / "configs").rglob("*.json"):
        if path.stem not in ("register", "shape_fit"):
            refuse_foreign_code([path], trains=path.stem not in ("inference", "evaluate", "translate"))


@pytest.mark.parametrize("name", ["inference", "metadata", "translate"])
def test_a_config_that_is_cut_off_is_named(model, tmp_path, name):
    path = model / f"configs/{name}.json"
    path.write_bytes(path.read_bytes()[:60])
    for trust_code in (False, True):
        with pytest.raises(UsageError, match=f"{name}.json is damaged"):
            susan.translate(save(tmp_path / "a.nii"), tmp_path / "out", model=model, trust_code=trust_code)
