"""What can be known about the GPU path without a GPU."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from common.methods.contrast_replay import ContrastReplay
from common.methods.reader_offset import ReaderOffset
from common.methods.whitening import FeatureWhitening
from common.training.engine import SeededTrainer
from common.training.hardware import Hardware
from scripts.gpu_check import every_method

from .helpers import BREAST, CARDIAC, GENERATOR, tensors, train


class OneDevice(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), keys=None):
        devices = {
            leaf.device for leaf in tree_leaves([arguments, keys]) if isinstance(leaf, torch.Tensor) and leaf.ndim
        }
        assert len(devices) <= 1 or function is torch.ops.aten.copy_.default, f"{function} mixes {devices}"
        return function(*arguments, **(keys or {}))


@pytest.mark.parametrize(("flags", "expected"), [({"avx2": True}, "fp32"), ({"avx512_bf16": True}, "bf16")])
def test_precision_follows_the_processor(monkeypatch, flags, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: flags)
    assert Hardware("cpu").precision == expected


class Stepped(BaseException):
    """Ends a run whose weights hold no values."""


@pytest.mark.filterwarnings("ignore:for .* copying from a non-meta")
@pytest.mark.parametrize(
    ("bundle", "method"), [*((b, m) for b in (CARDIAC, BREAST) for m in every_method(b)), (GENERATOR, None)]
)
def test_a_step_has_no_stray_cpu_tensor_and_never_waits_for_the_host(request, monkeypatch, tmp_path, bundle, method):
    """The meta device holds no values, so reading one raises. What is read once, before training, is stood in for."""

    def one_step(trainer, *arguments):
        assert trainer.batches.samples.image.is_meta
        stream = iter(trainer.batches)
        next(stream)  # an epoch's order is drawn on the host, once
        with OneDevice():
            assert all(loss.is_meta for loss in trainer._iteration(trainer, next(stream)).values())
        raise Stepped

    names = ("breast_sites", "classifier") if bundle == BREAST else ("heart_sites", "segmenter")
    sites, parent = map(request.getfixturevalue, names)
    monkeypatch.setattr(SeededTrainer, "fit", one_step)
    monkeypatch.setattr("common.workflows.train._validate", lambda *arguments: None)
    monkeypatch.setattr(ReaderOffset, "_slope", lambda *arguments: 1.0)
    monkeypatch.setattr(ContrastReplay, "_familiar", lambda *arguments: torch.rand(8, 3))
    monkeypatch.setattr(FeatureWhitening, "_marked", lambda self, step, layer, variance: torch.ones_like(variance))
    keys = {"method": method, "optimizer#fused": False} if method else {"generator_optimizer#fused": False}
    with pytest.raises(Stepped):
        train(bundle, sites[1], tmp_path, parent, device="meta", **keys)


def test_a_compiled_network_learns_the_same_with_the_methods_hooks(heart_sites, segmenter, tmp_path):
    keys = {"method": "paper+frozen_statistics", "precision": "fp32"}
    eager = train(CARDIAC, heart_sites[1], tmp_path / "a", segmenter, **keys)
    graphs = []
    with torch.compiler.set_stance(force_backend=lambda graph, inputs: graphs.append(graph) or graph):
        compiled = train(CARDIAC, heart_sites[1], tmp_path / "b", segmenter, compile=True, **keys)
    assert 0 < len(graphs) <= 2
    torch.testing.assert_close(tensors(compiled), tensors(eager))
