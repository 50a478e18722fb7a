"""The models that `orc_mml` keeps, one for every step, and the autoencoders that choose between them."""

from collections.abc import Sequence
from copy import deepcopy

import torch
from monai.networks.nets import AutoEncoder
from torch import Tensor, nn

from .lineage import WEIGHTS
from .model_folder import FolderBuilder, ModelFolder


class Gate(AutoEncoder):
    """Gives each image's mean squared error after a 16-fold compression. Its shape is part of the folder format."""

    def __init__(self) -> None:
        super().__init__(2, 1, 1, channels=(16, 32, 4), strides=(2, 2, 2), act="LEAKYRELU", norm=None)  # type: ignore[arg-type]

    def forward(self, image: Tensor) -> Tensor:
        image = image.flatten(1, -3).mean(1, keepdim=True)  # over any channels and slices
        return (super().forward(image).float() - image).square().mean((1, 2, 3))


class Experts(nn.Module):
    def __init__(self, experts: Sequence[nn.Module], gates: Sequence[nn.Module]) -> None:
        super().__init__()
        self.experts, self.gates = nn.ModuleList(experts), nn.ModuleList(gates)

    def forward(self, image: Tensor) -> Tensor:
        chosen = torch.stack([gate(image) for gate in self.gates]).argmin(0)
        outputs = torch.stack([expert(image) for expert in self.experts])
        return outputs[chosen, torch.arange(len(image), device=image.device)]


def store_expert(draft: FolderBuilder, gate: nn.Module) -> None:
    """The newest expert is `model.pt` itself, so it is the parent's that now needs a file."""
    number = len(draft.lineage.trainings)
    if draft.parent:
        draft.put(f"expert-{number}.pt", draft.parent.tensors(WEIGHTS))
    draft.put(f"gate-{number + 1}.pt", gate.state_dict())


def predictor(folder: ModelFolder, network: nn.Module) -> nn.Module:
    """What the folder predicts with: `network` with its weights or, if it holds several experts, all of them."""
    folder.load(network)
    steps = len(folder.lineage.trainings)
    if steps == 1 or not folder.always_used("orc_mml"):
        return network
    experts, gates = [deepcopy(network) for _ in range(steps - 1)], [Gate() for _ in range(steps)]
    for kind, networks in (("expert", experts), ("gate", gates)):
        for number, each in enumerate(networks, start=1):
            folder.load(each, f"{kind}-{number}.pt")
    return Experts([*experts, network], gates).to(next(network.parameters()).device).train(network.training)
