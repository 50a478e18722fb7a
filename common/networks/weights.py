"""Weights from outside the project."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..errors import reading


def read_weights(path: Path) -> dict[str, Tensor]:
    """A state dict, also from within a trainer's checkpoint or a parallel wrapper. No pickled code is run."""
    from safetensors.torch import load_file

    with reading(path, "weights"):
        found: Any = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        found = next((found[key] for key in ("state_dict", "model", "network") if key in found), found)
        return {name.removeprefix("module."): tensor.detach() for name, tensor in found.items()}
