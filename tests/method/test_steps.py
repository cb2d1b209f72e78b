"""A training step is the same with loader processes, little memory or compiled networks."""

import itertools
import multiprocessing
import signal

import pytest
import torch
from ignite.engine import Events

from builders import on_linux, same_weights
from susan.errors import SusanError
from susan.training import loading
from susan.training.loading import load_batches


@on_linux
def test_a_dead_loader_stops_the_run_and_loaders_change_no_weight(training, tmp_path, capsys):
    settings = {"max_steps": 14, "checkpoint_steps": 2, "validations": 1}
    workflow, others = training(tmp_path / "run", loaders=2, **settings), set(multiprocessing.active_children())

    def kill():
        (set(multiprocessing.active_children()) - others).pop().kill()

    workflow.get("train#trainer").add_event_handler(Events.ITERATION_COMPLETED(once=5), kill)
    with pytest.raises(SusanError, match="loader process died"):
        workflow.execute()
    shown = capsys.readouterr().err
    assert "\n" in shown[shown.rindex("Training") :]  # so the error has a line of its own
    assert 4 <= torch.load(tmp_path / "run/checkpoints/last.pt")["step"] < 14
    training(tmp_path / "run", loaders=1, **settings).execute()
    training(tmp_path / "unbroken", **settings).execute()
    assert same_weights(tmp_path / "run/models/model.pt", tmp_path / "unbroken/models/model.pt")


@on_linux
@pytest.mark.parametrize("taken", [0, 1, 5])
def test_a_loaders_death_is_raised_only_where_a_batch_is_taken(taken):
    others, handler = set(multiprocessing.active_children()), signal.getsignal(signal.SIGCHLD)
    with load_batches([{"image": torch.ones(9)}], itertools.repeat(0), torch.device("cpu"), 2) as batches:
        assert len(list(itertools.islice(batches, taken))) == taken
        assert signal.getsignal(signal.SIGCHLD) == signal.SIG_DFL
        (loader := (set(multiprocessing.active_children()) - others).pop()).kill()
        loader.join()
        with pytest.raises(SusanError, match="loader process died"):
            list(batches)
    assert set(multiprocessing.active_children()) <= others
    assert handler == signal.SIG_DFL or signal.getsignal(signal.SIGCHLD) == handler


@on_linux
def test_an_error_in_a_living_loader_is_raised_as_it_is(monkeypatch):
    monkeypatch.setattr(loading, "DYING_SECONDS", 0)
    with pytest.raises(IndexError), load_batches([], [0], torch.device("cpu"), 1) as batches:
        list(batches)


@on_linux
def test_loaders_give_every_batch_where_shared_memory_runs_out():
    import resource

    class Batches:
        def __getitem__(self, number):
            resource.setrlimit(resource.RLIMIT_FSIZE, (2**16, 2**16))  # shared memory is a file, and this is a loader
            return {"target": torch.zeros(0), "image": torch.full([2**16 if number == 2 else 9], number)}

    with load_batches(Batches(), range(5), torch.device("cpu"), 1) as batches:
        found = [(batch["image"][-1].item(), batch["image"].is_shared()) for batch in batches]
    assert found == [(0, True), (1, True), (2, False), (3, False), (4, False)]


def with_memory_for(slices, workflow, monkeypatch):
    """Memory runs out in the backward pass of a larger batch, when the discriminators have their gradients."""
    trainer = workflow.get("train#trainer")
    losses = trainer.losses

    def fail(_):
        raise torch.OutOfMemoryError

    def limited(step, batch):
        terms, own = losses(step, batch)
        if len(trainer.cut_to_fit(batch)["image"]) > slices:
            own["B", "F"].register_hook(fail)
        return terms, own

    monkeypatch.setattr(trainer, "losses", limited)
    return trainer


def test_a_step_that_runs_out_of_memory_learns_as_a_smaller_batch_does(training, tmp_path, monkeypatch):
    trainer = with_memory_for(1, training(tmp_path, batch_size=4), monkeypatch)
    plain, batch = training(tmp_path).get("train#trainer"), trainer.dataset[0]
    for one, own in ((trainer, batch), (plain, {key: value[:1] for key, value in batch.items()})):
        one.optimizers["D"].param_groups[0]["eps"] = 1.0  # or Adam would hide a doubled gradient
        one.learn(0, own)
    assert trainer.history.batch_share == 0.25
    assert all(map(torch.equal, trainer.method.parameters(), plain.method.parameters()))


def test_a_run_reports_its_smaller_batches_and_stops_where_nothing_fits(training, tmp_path, monkeypatch):
    with_memory_for(0, workflow := training(tmp_path, batch_size=4), monkeypatch)
    with pytest.raises(SusanError, match="too little free memory"):
        workflow.execute()
    with_memory_for(2, workflow := training(tmp_path, batch_size=4), monkeypatch)
    assert "cut to 50%" in workflow.execute().report.read_text()


def test_compiled_networks_learn_what_plain_ones_do(training, tmp_path):
    graphs, terms = [], []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)  # torch's own would need a C++ compiler

    with torch.compiler.set_stance(force_backend=backend):
        for is_compiled in (False, True):
            trainer = training(tmp_path, compile=is_compiled).get("train#trainer")
            terms.append([trainer.learn(step, trainer.dataset[step]) for step in range(2)][-1])
            assert bool(graphs) == is_compiled
    assert terms[1] == pytest.approx(terms[0], rel=0.01)


def test_each_network_follows_its_own_loss_from_one_forward_pass(training, tmp_path):
    trainer = training(tmp_path).get("train#trainer")
    method, batch, calls = trainer.method.train(), trainer.dataset[0], []
    x, M_x, y, _, _ = trainer.unpack(batch)
    with trainer.seed_randomness(0):
        result = method.generator_pass(x, M_x, y, 0, 0)
    weights = {"F": method.F.translation_head.weight, "D": next(method.discriminators.parameters())}
    losses = {"F": method.generator_loss(result), "D": method.discriminator_loss(x, y, result)}
    wanted = {name: torch.autograd.grad(losses[name], weights[name], retain_graph=True)[0] for name in weights}
    found = {}
    for name, weight in weights.items():
        trainer.optimizers[name].register_step_pre_hook(lambda *_, n=name, w=weight: found.update({n: w.grad.clone()}))
    method.translation.D_Y.register_forward_hook(lambda *_: calls.append(1))
    trainer.learn(0, batch)
    assert len(calls) == 2 and all(
        wanted[name].any() and torch.allclose(found[name], wanted[name], atol=1e-6) for name in wanted
    )
