"""A model for each site, chosen for each image by the site's autoencoder."""

from collections.abc import Sequence

import torch
from monai.networks.nets import AutoEncoder
from torch import Tensor, nn


class Gate(AutoEncoder):
    """Gives each image's mean squared error after a 16-fold compression. Its shape is part of the folder format."""

    def __init__(self) -> None:
        super().__init__(2, 1, 1, channels=(16, 32, 4), strides=(2, 2, 2), act="LEAKYRELU", norm=None)  # type: ignore[arg-type]

    def forward(self, image: Tensor) -> Tensor:
        return (super().forward(image).float() - image).square().mean((1, 2, 3))


class Experts(nn.Module):
    def __init__(self, experts: Sequence[nn.Module], gates: Sequence[nn.Module]) -> None:
        super().__init__()
        self.experts, self.gates = nn.ModuleList(experts), nn.ModuleList(gates)

    def forward(self, image: Tensor) -> Tensor:
        chosen = torch.stack([gate(image) for gate in self.gates]).argmin(0)
        outputs = torch.stack([expert(image) for expert in self.experts])
        return outputs[chosen, torch.arange(len(image), device=image.device)]
