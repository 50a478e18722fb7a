"""Starting a lineage from weights that were trained elsewhere."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..data.label_order import STRUCTURES, LabelOrder
from ..errors import InputError
from ..networks.weights import read_weights
from ..state.folder import WEIGHTS, Draft
from . import paths

log = logging.getLogger(__name__)


@torch.no_grad()
def _renumber(network: nn.Module, label_map: Any) -> None:
    """Put a segmenter's output channels into the standard order."""
    if not label_map:
        raise InputError(
            "label_map is not set, and weights do not show which output is which ventricle. "
            """State it, for instance --label_map "{'lv':1,'myo':2,'rv':3}"."""
        )
    channels = {standard: stored for stored, standard in LabelOrder.stated(label_map).standard.items() if standard}
    if sorted(channels) != sorted(channels.values()) or len(channels) != len(STRUCTURES):
        raise InputError(f"label_map {label_map} must give lv, myo and rv the outputs 1, 2 and 3, in some order.")
    last = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d)][-1]
    order = [0, *(channels[value] for value in STRUCTURES.values())]
    if order != sorted(order) and not isinstance(last, nn.Conv2d):
        raise InputError("label_map: the network's last layer is no plain convolution. Reorder its outputs yourself.")
    for tensor in last.parameters() if order != sorted(order) else ():
        tensor.copy_(tensor[order])


def adopt(
    model: str,
    network: nn.Module,
    weights: str | None,
    site_name: str | None,
    record: Mapping[str, Any],
    output_dir: str | None,
    label_map: Any = None,
    license: str | None = None,
) -> Path:
    if not weights:
        raise InputError(
            "weights is not set. Pass --weights with a state dict saved by PyTorch, or a safetensors file."
        )
    try:
        network.load_state_dict(read_weights(Path(weights).expanduser()))
    except RuntimeError as error:
        first = str(error).splitlines()[1].strip()[:200]
        raise InputError(f"{weights} does not fit network_def ({first}). Name its architecture or preset.") from None
    if model == "segmenter":
        _renumber(network, label_map)
    draft = Draft(model, record["components"], parent=None)
    draft.describe(model)
    draft.put(WEIGHTS, network.state_dict())
    terms = {"license": str(license)} if license else {}
    draft.close({"site": str(site_name or "outside"), "trained": model, "method": "adopted", **terms})
    with paths.claimed(output_dir) as output:
        draft.write(destination := paths.new_model_path(output))
    log.info("Model: %s", destination)
    return destination
