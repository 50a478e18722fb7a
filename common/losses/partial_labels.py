"""Learning from label maps in which some structures were never drawn."""

import torch
from torch import Tensor

_IMPOSSIBLE = -1e4


def merge_undrawn(logits: Tensor, drawn: Tensor | None) -> Tensor:
    """Logits in which class 0 means background or any structure that is not `drawn`, which is as in `Batch`."""
    if drawn is None:
        return logits
    drawn = drawn[:, 1:].view(len(drawn), -1, *[1] * (logits.ndim - 2))
    background, structures = logits[:, :1], logits[:, 1:]
    merged = torch.cat([background, structures.masked_fill(drawn, _IMPOSSIBLE)], dim=1).logsumexp(1, keepdim=True)
    return torch.cat([merged, structures.masked_fill(~drawn, _IMPOSSIBLE)], dim=1)
