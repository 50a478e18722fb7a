"""Dropout before the last layer, as in the supplement of Gupta et al. (after Mirzadeh et al., 2020)."""

from torch import Tensor, nn

from .base import Method, NetworkStep


class Dropout(Method):
    def __init__(self, probability: float = 0.5) -> None:
        self.probability = probability

    def before_training(self, step: NetworkStep) -> None:
        last = [layer for layer in step.network.modules() if isinstance(layer, nn.Linear | nn.Conv2d)][-1]
        step.until_trained.enter_context(last.register_forward_pre_hook(self._drop))

    def _drop(self, layer: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        return nn.functional.dropout(inputs[0], self.probability, layer.training)
