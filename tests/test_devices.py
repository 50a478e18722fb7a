"""What can be known about the GPU path without a GPU."""

import pytest
import torch
from monai.bundle import ConfigWorkflow
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from common.training.hardware import Hardware

from .helpers import BREAST, CARDIAC, config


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


@pytest.mark.parametrize(("bundle", "sites"), [(CARDIAC, "heart_sites"), (BREAST, "breast_sites")])
def test_a_step_has_no_stray_cpu_tensor_and_never_waits_for_the_host(request, bundle, sites):
    """The meta device holds no values, so reading one raises."""
    keys = {"dataset_dir": str(request.getfixturevalue(sites)[0]), "device": "meta", "optimizer#fused": False}
    workflow = ConfigWorkflow(config(bundle, "train.json"), from_scratch=True, **keys)
    workflow.initialize()
    trainer = workflow.trainer
    assert trainer.batches.samples.image.is_meta
    with OneDevice():
        assert trainer._iteration(trainer, next(iter(trainer.batches)))["loss"].is_meta
