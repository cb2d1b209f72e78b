"""A run whose translations turn negative starts again."""

import pytest
import torch

from susan.networks import RNet
from susan.training.trainer import ResumableTrainer

WATCHED = {
    "train#trainer#_target_": "susan.engines.RestartingTrainer",
    "train#trainer#watch_steps": 3,
    "method#weights#identity": 10,
    "checkpoint_steps": 1,
    "validations": 1,
    "max_steps": None,
    "epochs": 1,
}


@pytest.fixture(autouse=True)
def every_step_is_recorded(monkeypatch):
    monkeypatch.setattr("susan.training.trainer.HISTORY_STEPS", 1)


def negate_translations(monkeypatch, trainer, attempts):
    dual = RNet.dual

    def negated(network, *given):
        translation, logits = dual(network, *given)
        return (-translation if len(trainer.history.restarts) < attempts else translation), logits

    monkeypatch.setattr(RNet, "dual", negated)


@pytest.mark.parametrize(("attempts", "restarts"), [(0, []), (1, [3]), (9, [3, 6])])
def test_only_a_negative_run_starts_again_and_it_still_gets_its_epochs(
    training, tmp_path, monkeypatch, attempts, restarts
):
    trainer = training(tmp_path, **WATCHED).get("train#trainer")
    negate_translations(monkeypatch, trainer, attempts)
    trainer.run()
    lost = max(restarts, default=0)
    assert trainer.history.restarts == restarts
    assert trainer.state.iteration == lost + len(trainer.dataset)
    assert ("identity" in trainer.history.losses[-1]) == bool(restarts)
    assert next(iter(trainer.optimizers["F"].state.values()))["step"] == len(trainer.dataset)


def test_a_run_that_started_again_resumes_exactly(training, tmp_path, monkeypatch):
    learn = ResumableTrainer.learn

    def train(name, stop=None):
        def learn_until(trainer, step, batch):
            if step == stop:
                raise KeyboardInterrupt
            return learn(trainer, step, batch)

        trainer = training(tmp_path / name, **WATCHED).get("train#trainer")
        with monkeypatch.context() as patch:
            negate_translations(patch, trainer, 1)
            patch.setattr(ResumableTrainer, "learn", learn_until)
            trainer.run()
        return trainer.method.state_dict()

    with pytest.raises(KeyboardInterrupt):
        train("broken", 5)
    torch.testing.assert_close(train("broken"), train("whole"), rtol=0, atol=0)
