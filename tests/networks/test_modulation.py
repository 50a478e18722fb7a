import numpy as np
import pytest
import torch
from torch import nn

from common.networks.modulation import modulated, style_of, styled
from common.networks.pix2pix import Pix2PixGenerator


@pytest.mark.parametrize("options", [{"smooth": True, "noise_scales": [4]}, {"normalise": True}])
def test_a_new_style_is_exactly_the_base(options):
    base = Pix2PixGenerator(4, [4, 8, 8], **options)
    condition = base.condition(torch.randint(4, (2, 1, 32, 32)))
    assert torch.equal(modulated(base)(condition), base(condition))
    assert not list(base.buffers())


def test_equation_3_against_numpy():
    torch.manual_seed(0)
    base = nn.Conv2d(2, 3, 3)
    style = {name: torch.randn_like(value) for name, value in style_of(modulated(base)).items()}
    alpha, beta, gamma = (
        next(v.numpy() for k, v in style.items() if k.endswith(n)) for n in ("alpha", "beta", "gamma")
    )
    weight = base.weight.detach().numpy()
    standardised = (weight - weight.mean((2, 3), keepdims=True)) / weight.std((2, 3), keepdims=True)
    result = styled(base, style)
    assert alpha.shape == beta.shape == (3, 2, 1, 1)
    np.testing.assert_allclose(result.weight, alpha * standardised + beta, atol=1e-5)
    np.testing.assert_allclose(result.bias, base.bias.detach().numpy() + gamma, atol=1e-6)


def test_a_1x1_kernel_learns_through_beta():
    layer = modulated(nn.Conv2d(2, 3, 1))
    layer(torch.randn(1, 2, 4, 4)).sum().backward()
    modulation = layer.parametrizations.weight[0]
    assert modulation.beta.grad.all()
    assert not modulation.alpha.grad.any()
