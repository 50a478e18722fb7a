import pytest
import torch

from common.networks.sketching import Sketcher, SketchingGenerator


def test_the_sketcher_learns_each_class_and_draws_both_of_two_backgrounds():
    torch.manual_seed(0)
    sketcher, label = Sketcher(2, [16, 16], channels=1, grain=2), torch.zeros(64, 1, 4, 4)
    label[..., :2] = 1
    optimizer = torch.optim.Adam(sketcher.parameters(), 0.005)
    for _ in range(250):
        optimizer.zero_grad()
        sketcher(label, torch.where(label > 0, 0.5, torch.randint(2, (64, 1, 1, 1)) * 0.75)).backward()
        optimizer.step()
    structure, background = ((sketcher.draw(label) + 1.5) / 4).mean((1, 2)).unbind(1)
    assert (structure - 0.5).abs().mean() < 0.05
    assert min((background < 0.15).sum(), (background > 0.6).sum()) > 12  # an L1 loss would give one grey


@pytest.mark.parametrize("shape", [(1, 1), (13, 30)])
def test_a_label_map_of_any_size_gets_a_condition(shape):
    generator = SketchingGenerator(3, [4], [4, 4, 4], grain=4, channels=3)
    assert generator.condition(torch.randint(3, (2, 1, *shape))).shape == (2, 3 + 3 + 1, *shape)
