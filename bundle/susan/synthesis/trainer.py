"""Learn one contrast from another, from aligned pairs."""

import copy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from susan.synthesis.pair_batches import PairBatches
from susan.training.averaging import ExponentialAverage
from susan.training.trainer import Losses, ResumableTrainer
from susan.training.validator import Validator

DETAIL_PIXELS = 7


class Synthesis(nn.Module):
    """A synthesis network with its loss and its moving average.

    Args:
        network: A `SlabNet` or a `PatchMLP`.
        loss: Compares voxels, without reducing them.
        averaging: The decay of a moving average of the weights, which is then the model. With 0, `network` itself is.
        detail: In the focus, the error less its local mean is added with this weight, since a segmenter needs edges
            more than levels.
    """

    def __init__(self, network: nn.Module, loss: nn.Module, averaging: float = 0.0, detail: float = 0.0) -> None:
        super().__init__()
        self.network = network
        self.loss = loss
        self.detail = detail
        self.averaged = copy.deepcopy(network).requires_grad_(False) if averaging else None
        self._average = ExponentialAverage(self.averaged, network, averaging) if self.averaged else None

    @property
    def model(self) -> nn.Module:
        """The network that is validated and saved."""
        return self.averaged or self.network

    def start_from(self, weights: dict[str, Tensor]) -> None:
        """Take on `weights`, if they are those of this network."""
        shapes = {name: tensor.shape for name, tensor in self.network.state_dict().items()}
        if shapes == {name: tensor.shape for name, tensor in weights.items()}:
            self.network.load_state_dict(weights)
            self.model.load_state_dict(weights)

    def error(self, found: Tensor, target: Tensor, focus: Tensor) -> Tensor:
        """Return the mean loss over the voxels where `target` is not NaN."""
        known = target.isfinite()
        target = target.nan_to_num()
        errors = self.loss(found, target)
        if self.detail and focus.any():
            off = (found - target) * known
            level = functional.avg_pool2d(off.mean(1, keepdim=True), DETAIL_PIXELS, 1, DETAIL_PIXELS // 2)
            errors = errors + self.detail * focus * (off - level).abs()
        return (errors * known).sum() / known.sum().clamp(min=1)

    def update_average(self, step: int) -> None:
        """Let the averaged network follow the one that learned at `step`."""
        if self._average:
            self._average.update(step)


class SynthesisTrainer(ResumableTrainer):
    """Trains a `Synthesis`, with the arguments of `ResumableTrainer`. Its one optimiser is named "network"."""

    method: Synthesis

    def losses(self, step: int, batch: dict[str, Tensor]) -> tuple[dict[str, Tensor], Losses]:
        batch = self.to_device(batch)
        with self.autocast():
            found = self.method.network(batch["image"]).float()
        loss = self.method.error(found, batch["target"], batch["focus"])
        return {"error": loss}, {("network",): loss}

    def save_model(self) -> None:
        self.run_folder.save_model(self.method.model, None)


class PairValidation(Validator[SynthesisTrainer]):
    """Measures the squared error on held-out patches, beside that of the best line from one contrast to the other.

    Args:
        dataset: The held-out patches.
        batches: How many of its batches are taken.
        times: How often a run is validated.
    """

    def __init__(self, dataset: PairBatches, batches: int, times: int) -> None:
        super().__init__(times)
        self.dataset = dataset
        self.batches = batches

    @torch.no_grad()
    def measure(self, trainer: SynthesisTrainer) -> dict[str, float]:
        network = trainer.method.eval().model
        values = []
        for batch in (trainer.cut_to_fit(self.dataset[index]) for index in range(self.batches)):
            image = batch["image"]
            target = batch["target"]
            found = network(image.to(trainer.state.device)).cpu()
            for axis in (1, 2, 3):
                image = image.narrow(axis, (image.shape[axis] - target.shape[axis]) // 2, target.shape[axis])
            values.append(torch.stack([image, found, target])[:, target.isfinite()])
        given, found, true = torch.cat(values, 1).double().numpy()
        line = np.polynomial.Polynomial.fit(given, true, 1)(given)
        return {"loss": float(np.mean((found - true) ** 2)), "loss of a line": float(np.mean((line - true) ** 2))}
