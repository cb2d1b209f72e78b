"""One measurement for benchmark.py, in a process of its own, so that its peak memory is its own."""

import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events

import susan
from susan.networks import PatchGAN, RNet
from susan.runtime.allocator import keep_freed_memory
from susan.runtime.workflows import Workflow, recipe_configs

LABELS = "myo,lv,rv"
WARM_UP_STEPS = 2


def segment(folder: str, device: str) -> dict[str, Any]:
    """The whole call, from reading the configs to the report."""
    start = time.perf_counter()
    outcome = susan.segment(Path(folder, "scans"), Path(folder, "masks"), device=device)
    if outcome.exit_code:
        raise SystemExit(outcome.summary)
    return {"seconds": time.perf_counter() - start}


def train(source: str, target: str, run: str, device: str, recipe: str, count: str) -> dict[str, Any]:
    start = time.perf_counter()
    susan.train(source, target, run, labels=LABELS, recipe=recipe, max_steps=int(count), device=device)
    return {"seconds": time.perf_counter() - start}


def steps(run: str, device: str, recipe: str, count: str, mode: str, overrides: str) -> dict[str, Any]:
    """The trainer's own loop without its handlers, with self-training on for the usual share of the steps.

    `mode` is a precision, or "compiled". `overrides` is a JSON object, which names the data.
    """
    settings = json.loads(overrides) | {"max_steps": int(count) + WARM_UP_STEPS, "device": device}
    settings |= {"precision": "auto", "compile": True} if mode == "compiled" else {"precision": mode}
    settings |= {"self_training#least_steps": 0, "train#handlers": []}
    workflow = Workflow(recipe_configs(recipe), output_dir=run, **settings)
    trainer = workflow.get("train#trainer")
    inside = [0.0]
    ends = []

    def now() -> float:
        if device != "cpu":
            torch.cuda.synchronize()
        return time.perf_counter()

    def counted(function: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            start = now()
            result = function(*args, **kwargs)
            inside[0] += now() - start
            return result

        return wrapper

    for owner, name in ((RNet, "forward"), (RNet, "dual"), (PatchGAN, "forward"), (torch.Tensor, "backward")):
        setattr(owner, name, counted(getattr(owner, name)))
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: ends.append((now(), inside[0])))
    trainer.run()
    total, in_networks = (last - first for first, last in zip(ends[WARM_UP_STEPS - 1], ends[-1], strict=True))
    precision = "bfloat16" if trainer.bfloat16 else "float32"
    precision += ", compiled" * (mode == "compiled")
    return {"seconds": total / (len(ends) - WARM_UP_STEPS), "outside": 1 - in_networks / total, "precision": precision}


if __name__ == "__main__":
    jobs: dict[str, Callable[..., dict[str, Any]]] = {"segment": segment, "train": train, "steps": steps}
    keep_freed_memory()  # as the command line does
    figures = jobs[sys.argv[1]](*sys.argv[2:])
    print(json.dumps(figures | {"gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9}))
