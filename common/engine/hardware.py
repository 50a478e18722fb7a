"""The device, and the fastest precision that it really has."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .. import ranks
from ..errors import InputError

_PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class _Scaler(torch.amp.GradScaler):
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict:  # a run that began in bf16, on another card, saved none
            super().load_state_dict(state_dict)


def default_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


class Hardware:
    """
    Args:
        device: None for the GPU, where there is one.
        precision: `auto`, `fp32`, `bf16` or `fp16`.
        distributed: be one rank of those that `torchrun` started, on a GPU of its own.
    """

    def __init__(self, device: torch.device | str | None, precision: str = "auto", distributed: bool = False) -> None:
        try:
            self.device = torch.device(device or default_device())
        except RuntimeError:
            raise InputError(f"device is {device!r}. Use cpu, cuda or cuda:N.") from None
        if distributed:
            self.device = ranks.local_device(self.device)
        if self.device.type == "cuda" and (self.device.index or 0) >= torch.cuda.device_count():
            raise InputError(f"device is {self.device}, but PyTorch finds no such GPU. Use --device cpu.")
        if self.device.type == "cuda":
            _require_kernels(self.device)
        if distributed:
            ranks.join(self.device)
        self.precision = self._fastest() if precision == "auto" else precision
        if self.precision not in _PRECISIONS:
            raise InputError(f"precision is {precision!r}. Use auto, {', '.join(_PRECISIONS)}.")

    def _fastest(self) -> str:
        if self.device.type == "cuda":
            return "bf16" if torch.cuda.get_device_capability(self.device)[0] >= 8 else "fp16"
        features = torch.cpu.get_capabilities()
        # Without these instructions bf16 is emulated, and slower than fp32.
        native = features.get("avx512_bf16") or features.get("amx_bf16")
        return "bf16" if self.device.type == "cpu" and native else "fp32"

    def autocast(self) -> torch.autocast:
        if self.precision == "fp32":
            return torch.autocast("cpu", enabled=False)
        return torch.autocast(self.device.type, _PRECISIONS[self.precision])

    def scaler(self) -> torch.amp.GradScaler:
        return _Scaler(self.device.type, enabled=self.precision == "fp16")

    def place[Network: nn.Module](self, network: Network) -> Network:
        if self.device.type == "cuda" and ranks.count() > 1:
            network = nn.SyncBatchNorm.convert_sync_batchnorm(network)
        for layer in (layer for layer in network.modules() if isinstance(layer, nn.Conv2d)):
            # On a CPU, the gradient of a narrow, strided 1 x 1 kernel overruns its memory (oneDNN's issue 6035).
            pointwise = (layer.kernel_size, layer.padding) == ((1, 1), (0, 0))
            if pointwise and layer.stride != (1, 1) and layer.in_channels < 16:
                layer.register_forward_pre_hook(partial(_every, layer.stride))
                layer.stride = (1, 1)
        in_3d = any(weight.ndim == 5 for weight in network.parameters())
        layout = torch.channels_last_3d if in_3d else torch.channels_last
        return network.to(self.device, memory_format=layout)  # type: ignore[call-overload]


def _every(stride: Sequence[int], layer: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0][..., :: stride[0], :: stride[1]]


def _require_kernels(device: torch.device) -> None:
    """PyTorch counts a card as available even if this build has no code for it. Only running something shows."""
    try:
        torch.ones(2, device=device).sum().item()
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"torch {torch.__version__} cannot compute on {device} ({reason}). "
            "It may have no kernels for this card: install another build, or use --device cpu."
        ) from None
