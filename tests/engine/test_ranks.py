"""Two gloo ranks against one process. `torchrun` starts this very module, which then trains as a rank."""

import json
import socket
import subprocess
import sys

import pytest
import torch
from torch.nn.utils import parameters_to_vector

from common import command_line, ranks
from common.errors import InputError
from common.folder.model_folder import FolderBuilder
from common.shipped import DENSITY_STARTER
from common.tasks.segmentation.replay import whitening
from scripts.gpu_check import every_method

from ..helpers import (
    BREAST,
    BUNDLES,
    CARDIAC,
    GENERATOR,
    SCHEDULES,
    SMALL,
    config,
    lineage,
    rows,
    tensors,
    train,
    write_rows,
)

pytestmark = pytest.mark.xdist_group("ranks")

RANKS = "multi_gpu_train.json"
# Adam would blow a rounding error in a vanishing gradient up to a whole step.
PLAIN = {
    "geometry": {"_target_": "common.engine.augmentation.RandomGeometry", "size": "$@preprocessing.size"},
    "appearance": {"_target_": "common.engine.augmentation.RandomAppearance"},
    "optimizer": {"_target_": "torch.optim.SGD", "params": "$@network.parameters()", "lr": 0.003},
    "precision": "fp32",
    "max_epochs": 2,
    "fisher_samples": 11,
    "exact_importance": True,
    "ewc_lambda": 0.01,
    "si_strength": 0.01,
}


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = ["--master-addr", "127.0.0.1", "--master-port", free.getsockname()[1]]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2, *address, "-m", *arguments]
    subprocess.run(list(map(str, command)), cwd=BUNDLES.parent, check=True, timeout=600)


@pytest.fixture(scope="module")
def trained(heart_sites, breast_sites, segmenter, classifier, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    table = [{**row, "split": row["split"].replace("test", "val")} for row in rows(heart_sites[1] / "cases.csv")]
    write_rows(folder / "more-val.csv", table)
    starts = {CARDIAC: (heart_sites[1], segmenter), BREAST: (breast_sites[1], classifier)}
    jobs = {}
    for bundle, (site, parent) in starts.items():
        more = {"table": folder / "more-val.csv"} if bundle == CARDIAC else {}
        more["method"] = (
            "guarded_distillation+weight_averaging+frozen_statistics" if bundle == CARDIAC else "gentle"
        ) + "+ewc+si"
        jobs[bundle] = (bundle, site, folder / bundle, parent, {**PLAIN, **more})
    jobs["sites"] = (
        CARDIAC,
        heart_sites[1],
        folder / "sites",
        segmenter,
        {**PLAIN, "method": "default+frozen_statistics"},
    )
    jobs["shares"] = (BREAST, breast_sites[0], folder / "shares", DENSITY_STARTER, {})
    torchrun(__name__, json.dumps(list(jobs.values()), default=str))
    return jobs


@pytest.mark.parametrize("bundle", [CARDIAC, BREAST])
def test_two_ranks_find_the_weights_fisher_information_and_scores_of_one_process(trained, tmp_path, bundle):
    _, site, output, parent, keys = trained[bundle]
    alone = train(bundle, site, tmp_path, parent, **keys)
    before, expected = tensors(parent), tensors(alone)
    assert max(float((expected[name] - before[name]).abs().max()) for name in before) > 1e-4
    torch.testing.assert_close(tensors(output / "models"), expected, atol=2e-6, rtol=0)
    for name in ("fisher.pt", "synaptic_importance.pt"):
        # As a whole: rounding can tip one ReLU in one sample, which moves a few of its channel's values by 5 %.
        found, wanted = (parameters_to_vector(tensors(model, name).values()) for model in (output / "models", alone))
        assert (found - wanted).norm() < 0.02 * (wanted - parameters_to_vector(tensors(parent, name).values())).norm()
    together, single = (json.loads((folder / "training.json").read_text()) for folder in (output, tmp_path))
    assert together["findings"] == pytest.approx(single["findings"], abs=1e-4)
    for name, progress in single["trainers"].items():
        assert together["trainers"][name]["history"][-1] == pytest.approx(progress["history"][-1], abs=1e-4)


def test_two_ranks_store_the_look_and_the_change_of_one_process(trained, tmp_path):
    bundle, site, output, parent, keys = trained["sites"]
    together, alone = tensors(output / "models"), tensors(train(bundle, site, tmp_path, parent, **keys))
    assert (together.pop("sites.kernels") - alone.pop("sites.kernels").int()).abs().float().mean() < 0.1
    torch.testing.assert_close(together, alone, atol=2e-5, rtol=0)


@pytest.mark.slow
def test_every_method_and_the_generator_leave_one_whole_folder(
    heart_sites, small_heart_sites, small_breast_sites, segmenter, classifier, tmp_path
):
    starts = {CARDIAC: (small_heart_sites[1], segmenter), BREAST: (small_breast_sites[1], classifier)}
    jobs = [  # on a ResNet's folder, the breast default is gentle
        (bundle, site, tmp_path / f"{bundle}-{method}", parent, {"method": method})
        for bundle, (site, parent) in starts.items()
        for method in every_method(bundle)
    ]
    jobs.append((GENERATOR, heart_sites[0], tmp_path / GENERATOR, None, {}))
    torchrun(__name__, json.dumps(jobs, default=str))
    for _, _, output, parent, _ in jobs:
        assert len(lineage(output / "models")["steps"]) == (len(lineage(parent)["steps"]) + 1 if parent else 1)
        assert {path.name for path in output.iterdir()} <= {
            ".lock",
            ".written.jsonl",
            "logs",
            "models",
            "report.html",
            "training.json",
        }
        assert all(len(list(log.iterdir())) == 1 for log in (output / "logs").iterdir() if log.is_dir())


def test_two_ranks_add_one_share_from_all_the_patients(trained):
    model = trained["shares"][2] / "models"
    step = lineage(model)["steps"][-1]
    assert (tensors(model, step["share"])["patients"], step["membership"]["non_members"]) == (16, 4)


@pytest.mark.slow
def test_the_command_line_under_torchrun(breast_sites, tmp_path):
    configs = [config(BREAST, "train.json"), config(BREAST, RANKS)]
    keys = {**SMALL[BREAST], **SCHEDULES[BREAST], "dataset_dir": breast_sites[0], "output_dir": tmp_path}
    keys |= {"config_file": configs, "from_scratch": True, "device": "cpu", "memory_gigabytes": 1e-6}
    torchrun("monai.bundle", "run", *(f"--{key}={value}" for key, value in keys.items()))
    assert int(tensors(tmp_path / "models")["bn1.num_batches_tracked"]) == SCHEDULES[BREAST]["steps_per_epoch"]


FAILING_RANK = """
import sys, time, torch
from common import ranks
from common.command_line import end_with_one_line

sys.excepthook = end_with_one_line
torch.distributed.destroy_process_group = lambda: time.sleep(3600)  # as NCCL does beside a waiting rank
ranks.join(torch.device("cpu"))
if ranks.is_first():
    raise OSError("the disk is full")
time.sleep(3600)
"""


@pytest.mark.slow
def test_an_error_on_one_rank_ends_them_all(tmp_path, monkeypatch, capfd):
    (tmp_path / "failing_rank.py").write_text(FAILING_RANK)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(subprocess.CalledProcessError):
        torchrun("failing_rank")
    assert "Error: OSError: the disk is full" in capfd.readouterr().err


def test_the_config_without_torchrun_is_refused(breast_sites, tmp_path):
    with pytest.raises(InputError, match="needs torchrun"):
        train(BREAST, breast_sites[0], tmp_path, preset=RANKS)


def train_as_a_rank(jobs):
    """Each rank must hand over the same tensors, statistics and masks, although only the first writes them."""
    put, mark = FolderBuilder.put, whitening.sensitive_entries

    def same_everywhere(content):
        torch.testing.assert_close(*ranks.gathered(content), atol=0, rtol=0)
        return content

    FolderBuilder.put = lambda draft, name, content: put(draft, name, same_everywhere(content))
    whitening.sensitive_entries = lambda *arguments: same_everywhere(mark(*arguments))
    for bundle, site, output, parent, keys in jobs:
        train(bundle, site, output, parent, preset=RANKS, device="cpu", **keys)


if __name__ == "__main__":
    command_line.tune_process()
    train_as_a_rank(json.loads(sys.argv[1]))
