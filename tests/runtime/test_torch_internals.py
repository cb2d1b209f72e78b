import itertools
import multiprocessing
import re

from torch.utils.data import DataLoader

from builders import on_linux
from susan.runtime import torch_internals
from susan.runtime.installation import BUNDLE_ROOT


def test_torch_still_says_whether_the_processor_has_bfloat16():
    assert type(torch_internals.cpu_has_bfloat16()) is bool


@on_linux
def test_torch_still_stops_the_processes_of_a_loader():
    others = set(multiprocessing.active_children())
    batches = iter(DataLoader([1], sampler=itertools.repeat(0), num_workers=1, multiprocessing_context="fork"))
    (process,) = set(multiprocessing.active_children()) - others
    torch_internals.stop_loader_processes(batches)
    assert not process.is_alive()


def test_no_other_module_names_a_private_part_of_torch():
    sources = (BUNDLE_ROOT / "bundle").rglob("*.py")
    private = re.compile(r"\btorch(\.\w+)*\._[a-zA-Z]")
    assert [path.name for path in sources if private.search(path.read_text("utf-8"))] == ["torch_internals.py"]
