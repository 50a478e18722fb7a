"""What can be known about the GPU path without a GPU."""

from copy import deepcopy

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from common.batch import Batch
from common.engine.checkpoints import Checkpoints
from common.engine.hardware import Hardware
from common.engine.loop import SeededTrainer
from common.errors import InputError
from common.folder.training_record import Progress
from common.methods.ewc import empirical_fisher
from common.networks.noise_generator import NoiseGenerator
from common.networks.pix2pix import Pix2PixGenerator
from common.networks.residual_unet import ResidualUNet
from common.tasks.breast.reader_offset import ReaderOffset
from common.tasks.segmentation.replay.whitening import FeatureWhitening
from scripts.gpu_check import every_method
from scripts.require_gpu import require_gpu

from ..helpers import ANATOMY, BREAST, CARDIAC, GENERATOR, tensors, train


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
    ("bundle", "method"),
    [
        *(
            pytest.param(bundle, method, marks=() if method in ("default", "paper") else pytest.mark.slow)
            for bundle in (CARDIAC, BREAST)
            for method in every_method(bundle)
        ),
        (GENERATOR, None),
        (ANATOMY, "paper+default"),
    ],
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

    names = {BREAST: ("breast_sites", "classifier"), ANATOMY: ("picture_sites", "disc_segmenter")}
    sites, parent = map(request.getfixturevalue, names.get(bundle, ("heart_sites", "segmenter")))
    monkeypatch.setattr(SeededTrainer, "fit", one_step)
    monkeypatch.setattr("common.engine.evaluator.CaseEvaluator.run", lambda *arguments: None)
    monkeypatch.setattr(ReaderOffset, "_slope", lambda *arguments: 1.0)
    monkeypatch.setattr(FeatureWhitening, "_marked", lambda self, step, layer, variance: torch.ones_like(variance))
    keys = {"method": method, "optimizer#fused": False} if method else {"generator_optimizer#fused": False}
    with pytest.raises(Stepped):
        train(bundle, sites[1], tmp_path, parent, device="meta", **keys)


@pytest.mark.slow
def test_a_compiled_network_learns_the_same_with_the_methods_hooks(heart_sites, segmenter, tmp_path):
    keys = {"method": "paper+frozen_statistics", "precision": "fp32"}
    eager = train(CARDIAC, heart_sites[1], tmp_path / "a", segmenter, **keys)
    graphs = []
    with torch.compiler.set_stance(force_backend=lambda graph, inputs: graphs.append(graph) or graph):
        compiled = train(CARDIAC, heart_sites[1], tmp_path / "b", segmenter, compile=True, **keys)
    assert 0 < len(graphs) <= 2
    torch.testing.assert_close(tensors(compiled), tensors(eager))


def fisher(precision):
    torch.manual_seed(0)
    network = ResidualUNet([8, 16], 4)
    network.head[2].weight.data *= 0.01  # gradients as small as a trained network's
    batch = Batch(torch.rand(2, 1, 64, 64), torch.randint(4, (2, 1, 64, 64)))
    return empirical_fisher(network, [batch], Hardware("cpu", precision).autocast)


def test_importances_do_not_underflow_in_fp16():
    torch.testing.assert_close(fisher("fp16"), fisher("fp32"), rtol=0.02, atol=0)


def test_batch_norms_backward_gets_the_statistics_that_cudas_kernel_asserts():
    calls = []

    class Watching(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keys=None):
            if function is torch.ops.aten.native_batch_norm_backward.default:
                calls.append(arguments[3:7])
            return function(*arguments, **(keys or {}))

    with Watching():
        fisher("fp32")
    assert calls
    for mean, variance, saved_mean, saved_scale in calls:
        if saved_mean.numel():  # empty ones make the kernel use the running statistics
            torch.testing.assert_close((saved_mean, saved_scale), (mean, (variance + 1e-5) ** -0.5))


def test_upsampling_keeps_half_precision_under_cudas_autocast():
    networks = ResidualUNet([4, 8], 4), Pix2PixGenerator(4, [4, 8], smooth=True), NoiseGenerator([8, 4])
    layers = [layer for network in networks for layer in network.modules() if isinstance(layer, torch.nn.Upsample)]
    assert {layer.mode for layer in layers} == {"nearest", "bilinear"}
    with FakeTensorMode():
        features = torch.empty(1, 2, 4, 4, device="cuda", dtype=torch.float16)
        torch.set_autocast_enabled("cuda", True)  # torch.autocast would decline, for want of a GPU
        try:
            assert torch.nn.Upsample(scale_factor=2)(features).dtype == torch.float32
            assert {layer(features).dtype for layer in layers} == {torch.float16}
        finally:
            torch.set_autocast_enabled("cuda", False)


@pytest.mark.parametrize(("before", "after"), [("bf16", "fp16"), ("fp16", "bf16"), ("fp16", "fp16")])
def test_a_checkpoint_resumes_in_another_precision(tmp_path, before, after):
    saved, resumed = ({"trainer": Progress([{}]), "scaler": Hardware("cpu", p).scaler()} for p in (before, after))
    saved["scaler"].load_state_dict({**Hardware("cpu", "fp16").scaler().state_dict(), "scale": 8.0})
    Checkpoints(tmp_path, "f", 0).save("network", saved)
    Checkpoints(tmp_path, "f", 0).restore("network", resumed)
    assert resumed["scaler"].get_scale() == {"bf16fp16": 2**16, "fp16bf16": 1, "fp16fp16": 8}[before + after]


def test_a_card_without_kernels_is_refused(monkeypatch):
    def no_kernel(*arguments, **keys):
        raise torch.AcceleratorError("CUDA error: no kernel image is available for execution on the device\nMore")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", no_kernel)
    with pytest.raises(InputError, match=r"no kernel image.*another build"):
        Hardware("cuda")
    with pytest.raises(SystemExit, match="no kernel image"):
        require_gpu()


def test_a_narrow_strided_pointwise_convolution_gets_its_true_gradient():
    """Left to itself, oneDNN corrupts the heap here on AVX2. Double precision does not go through it."""
    torch.manual_seed(0)
    layer, image = torch.nn.Conv2d(4, 8, 1, stride=2), torch.rand(4, 4, 12, 12)
    reference = deepcopy(layer).double()
    reference(image.double()).square().sum().backward()
    placed = Hardware("cpu").place(Hardware("cpu").place(layer))
    placed(image.contiguous(memory_format=torch.channels_last)).square().sum().backward()
    assert placed.stride == (1, 1)
    torch.testing.assert_close(placed.weight.grad, reference.weight.grad.float())
