"""Plain cross-entropy for label maps."""

from torch import Tensor, nn


class PixelCrossEntropy(nn.CrossEntropyLoss):
    """Takes label maps with a channel axis, as MONAI's losses do."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return super().forward(input, target.squeeze(1))
