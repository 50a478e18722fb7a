"""The original site's batch-norm statistics, in training and afterwards (Gupta et al., Eq. 3)."""

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from .base import Method, NetworkStep


def batch_norms(network: nn.Module) -> list[_BatchNorm]:
    return [layer for layer in network.modules() if isinstance(layer, _BatchNorm)]


def _use_stored_statistics(layer: nn.Module, inputs: object) -> None:
    layer.training = False


class FrozenStatistics(Method):
    """Scale and shift still learn. A hook acts on every forward pass, so no call to `train()` can undo it."""

    idle_at_first_site = True

    def before_training(self, step: NetworkStep) -> None:
        for layer in batch_norms(step.network) if step.parent else ():
            step.until_trained.enter_context(layer.register_forward_pre_hook(_use_stored_statistics))
