"""Dropout, as in the supplement of Gupta et al. (after Mirzadeh et al., 2020)."""

from torch import Tensor, nn

from .base import Method, NetworkStep

_LAYERS = (nn.Linear, nn.Conv2d, nn.Conv3d)


class Dropout(Method):
    """Before the last layer or, with `everywhere`, after every convolution as in a wide ResNet."""

    def __init__(self, probability: float = 0.5, everywhere: bool = False) -> None:
        self.probability, self.everywhere = probability, everywhere

    def before_training(self, step: NetworkStep) -> None:
        *others, last = (layer for layer in step.network.modules() if isinstance(layer, _LAYERS))
        if self.everywhere:
            hooks = [layer.register_forward_hook(lambda own, _, output: self._drop(own, output)) for layer in others]
        else:
            hooks = [last.register_forward_pre_hook(lambda own, inputs: self._drop(own, inputs[0]))]
        for hook in hooks:
            step.until_trained.enter_context(hook)

    def _drop(self, layer: nn.Module, features: Tensor) -> Tensor:
        return nn.functional.dropout(features, self.probability, layer.training)
