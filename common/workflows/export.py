"""A model as ONNX, with what another program must do before and after it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import nn

from .. import log
from ..errors import InputError
from ..folder.output import claimed
from ..io.cache import Preprocessing
from ..io.results import write_json, write_result
from ..task import Task

_TOLERANCE = 1e-3


def _onnx(network: nn.Module, shape: Sequence[int], stride: int | None) -> bytes:
    axes: dict[int, object] = {0: torch.export.Dim("batch")}
    if stride:
        axes |= {axis: stride * torch.export.Dim(name, min=2) for axis, name in ((2, "rows"), (3, "columns"))}
    example, names = torch.rand(2, *shape), {"input_names": ["image"], "output_names": ["logits"]}
    program = torch.onnx.export(network, (example,), dynamic_shapes=(axes,), verbose=False, **names)  # type: ignore[arg-type]
    assert program is not None
    proto = program.model_proto
    for part in (proto.graph, *proto.graph.node):
        part.ClearField("metadata_props")  # stack traces, with this machine's paths
    return proto.SerializeToString()


@torch.no_grad()
def _largest_difference(content: bytes, network: nn.Module, image: torch.Tensor) -> float:
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    logits = torch.from_numpy(np.asarray(session.run(None, {"image": image.numpy()})[0]))
    return float((logits.softmax(1) - network(image).softmax(1)).abs().max())


def export(
    task: Task,
    network: nn.Module,
    preprocessing: Preprocessing,
    before: Sequence[str],
    after: Sequence[str],
    model_dir: str,
    output_dir: str | None,
) -> Path:
    """`before` and `after` are the steps around the network, in words."""
    folder, network = task.load(model_dir, network)
    (network, stride), channels = task.exported(network), len(task.channels(preprocessing)) or 1
    patch = [max(2, -(-side // stride)) * stride if stride else side for side in task.patch(preprocessing)]
    with claimed(output_dir, model_dir, writes=["preprocessing.json"]) as output:
        if (path := output / "model.onnx").exists():
            raise InputError(f"{path} already exists, and a model is never overwritten. Choose another output_dir.")
        content = _onnx(network, [channels, *patch], stride)
        example = torch.rand(3, channels, *patch[:-1], patch[-1] + (stride or 0))
        difference = _largest_difference(content, network, example)
        if not difference <= _TOLERANCE:
            raise InputError(f"ONNX Runtime differs from PyTorch by {difference:.2g} for {folder.path}. Use the API.")
        sides = [f"a multiple of {stride}" if stride else side for side in patch]
        description = {
            "model": folder.lineage.hash,
            "licenses": folder.lineage.licenses,
            "input": {"name": "image", "dtype": "float32", "shape": ["any", channels, *sides], "range": [0, 1]},
            "output": {"name": "logits", "classes": task.classes},
            "settings": vars(preprocessing),
            "before": list(before),
            "after": list(after),
            "largest_difference_in_probability": difference,
        }
        write_json(output / "preprocessing.json", description)
        write_result(path, content)
    log.info("Exported: %s", path)
    return path
