"""A model as ONNX, with what another program must do before and after it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from onnx import numpy_helper
from torch import nn

from .. import log
from ..errors import InputError
from ..folder.output import claimed
from ..io.cache import Preprocessing
from ..io.results import write_json, write_result
from ..networks.site_blend import sites_of
from ..task import Task

_TOLERANCE = 1e-3
_STUDY = {
    "name": "study",
    "meaning": "The sites' weights are blended by the look of one study. That is the batch, unless this input holds "
    "the whole study, prepared alike and of any size. Give it where the batch is only a part, such as some windows.",
}


class _InStudy(nn.Module):
    """The exporter reads the inputs from a class's own `forward`."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: torch.Tensor, study: torch.Tensor) -> torch.Tensor:
        return self.network(image, study)


def _onnx(network: nn.Module, shape: Sequence[int], stride: int | None) -> bytes:
    axes: dict[int, object] = {0: torch.export.Dim("batch")}
    if stride:
        axes |= {axis: stride * torch.export.Dim(name, min=2) for axis, name in ((2, "rows"), (3, "columns"))}
    examples, free = {"image": torch.rand(2, *shape)}, [axes]
    if blends := bool(sites_of(network)):
        network, examples["study"] = _InStudy(network).eval(), torch.rand(3, shape[0], *(n + 40 for n in shape[1:]))
        free.append({axis: torch.export.Dim.DYNAMIC for axis in range(1 + len(shape)) if axis != 1})
    names = {"input_names": list(examples), "output_names": ["logits"]}
    program = torch.onnx.export(network, tuple(examples.values()), dynamic_shapes=tuple(free), verbose=False, **names)  # type: ignore[arg-type]
    assert program is not None
    proto = program.model_proto
    if blends:  # an input that has a stored value may be left out
        proto.graph.initializer.append(numpy_helper.from_array(np.zeros((1, *shape), np.float32), "study"))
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
            **({"optional_input": _STUDY} if sites_of(network) else {}),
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
