"""The losses, against values worked out by hand."""

import copy
from math import log

import pytest
import torch
from torch import nn

from susan.engines import LeastSquaresGanLoss, LogGanLoss, SegmentationLoss, SelfTraining, Susan, Translation
from susan.networks import RNet

WEIGHTS = {"cycle": 10, "gan": 1, "seg": 5, "direct": 0, "self": 0}
x = torch.tensor([0.0, 1.0]).view(1, 1, 1, 2)
y = torch.tensor([2.0, 4.0]).view(1, 1, 1, 2)
M_x = torch.eye(2).view(1, 2, 1, 2)  # the first pixel is background, the second label 1


class Line(nn.Module):
    """Translates v to scale * v + shift, and gives label 1 the odds base ** v."""

    def __init__(self, scale, shift, base):
        super().__init__()
        self.scale, self.shift, self.base = nn.Parameter(torch.tensor(scale)), shift, base

    def forward(self, image):
        return torch.cat([0 * image, image * log(self.base)], 1)

    def dual(self, image, count=None):
        return self.scale * image[:count] + self.shift, self(image)


class Odds(nn.Module):
    """A discriminator that gives "real" the odds base ** v."""

    def __init__(self, base):
        super().__init__()
        self.base = base

    def forward(self, image):
        return image * log(self.base)


def test_equations_2_to_9():
    # F(x) = 1, 3 and B(F(x)) = 0.5, 1.5. B(y) = 1, 2 and F(B(y)) = 3, 5.
    translation = Translation(Line(2.0, 1, 3), D_X=Odds(3), D_Y=Odds(2), gan_loss=LogGanLoss(True), batch=1)
    method = Susan(Line(0.5, 0, 2), SegmentationLoss(), WEIGHTS, translation)
    cycle = 0.5 + 1
    seg = -(log(1 / 2) + log(3 / 4)) / 2 - (log(1 / 3) + log(8 / 9)) / 2
    synthetic = (log(1 / 3) + log(1 / 9)) / 2 + (log(1 / 4) + log(1 / 10)) / 2
    real = (log(4 / 5) + log(16 / 17)) / 2 + (log(1 / 2) + log(3 / 4)) / 2

    result = method.generator_pass(x, M_x, y)
    terms = {name: term.item() for name, term in result.terms.items()}
    assert terms == pytest.approx({"cycle": cycle, "seg": seg, "gan": synthetic})
    assert method.generator_loss(result).item() == pytest.approx(10 * cycle + 5 * seg + synthetic)
    discriminator_loss = method.discriminator_loss(x, y, result)
    assert discriminator_loss.item() == pytest.approx(-(real + synthetic))


def test_translations_are_pulled_to_their_inputs_only_at_the_start():
    translation = Translation(Line(2.0, 1, 3), Odds(3), Odds(2), LogGanLoss(True), batch=1, identity_steps=150)
    method = Susan(Line(0.5, 0, 2), SegmentationLoss(), WEIGHTS, translation)
    assert method.generator_pass(x, M_x, y, step=149).terms["identity"].item() == pytest.approx(1.5 + 1.5)
    assert "identity" not in method.generator_pass(x, M_x, y, step=150).terms


def test_separate_statistics_are_those_of_the_real_target_slices_alone():
    source, target = torch.randn(2, 3, 1, 8, 8, generator=torch.Generator().manual_seed(0))
    B = RNet(2, [4, 4], per_image_levels=0)
    alone = copy.deepcopy(B)
    alone(target)
    translation = Translation(RNet(2, [4, 4]), Odds(3), Odds(2), LogGanLoss(True), batch=3, separate_statistics=True)
    Susan(B, SegmentationLoss(), WEIGHTS, translation).generator_pass(5 + source, torch.ones(3, 2, 8, 8), target)
    assert torch.equal(B.stem[1].running_mean, alone.stem[1].running_mean) and B.stem[1].momentum == 0.1


def test_non_saturating_least_squares_and_dice_losses():
    assert LogGanLoss(False).generator(torch.tensor([log(3), 0])).item() == pytest.approx(-log(3 / 4 * 1 / 2) / 2)
    real, synthetic = torch.tensor([1.0, 0.0]), torch.tensor([0.5, -1.0])
    assert LeastSquaresGanLoss().generator(synthetic) == (0.25 + 4) / 2
    assert LeastSquaresGanLoss().discriminator(real, synthetic) == (1 / 2 + 1.25 / 2) / 2
    dice = (2 * 3 / 4 + 1) / (1 / 2 + 3 / 4 + 1 + 1)
    assert SegmentationLoss(1)(Line(1.0, 0, 3)(x), M_x).item() == pytest.approx(-log(1 / 2 * 3 / 4) / 2 + 1 - dice)


def test_self_training_starts_on_time_and_learns_the_clean_masks_from_changed_images():
    halved = SelfTraining(0.5, 100, 1, lambda batch: batch | {"image": batch["image"] / 2})
    method = Susan(Line(1.0, 0, 2), SegmentationLoss(), WEIGHTS | {"direct": 1, "self": 1}, self_training=halved)
    assert set(method.generator_pass(x, M_x, y, progress=0.4).terms) == {"direct"}
    assert set(method.generator_pass(x, M_x, y, progress=0.9, step=99).terms) == {"direct"}
    assert method.generator_pass(x, M_x, y, 0.5, 100).terms["self"].item() == pytest.approx(-log(2 / 3 * 4 / 5) / 2)


def test_the_model_is_the_moving_average():
    method = Susan(Line(1.0, 0, 2), SegmentationLoss(), WEIGHTS, averaging=0.9)
    method.B.scale.data.fill_(11)
    method.update_average(1000)
    assert method.model.scale.item() == pytest.approx(2)
