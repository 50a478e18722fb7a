"""The presets that rerun the papers' experiments, on small networks."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import torch
from monai.bundle import ConfigParser
from torch import nn

from common.experiment.plan import variants_of
from common.experiment.runner import Runner
from common.methods.dropout import Dropout
from common.tasks.breast.digits import DigitSite, PermutedDigits
from common.tasks.breast.reading.preprocessing import MammogramPreprocessing
from common.workflows.bundle import Bundle

from ..helpers import BREAST, BUNDLES, CARDIAC, config, rows, run
from .test_experiment import experiment


@pytest.mark.parametrize("preset", sorted(BUNDLES.glob("*/configs/experiments/*.yaml")), ids=lambda path: path.stem)
def test_each_preset_names_only_real_methods_keys_and_arms(preset, tmp_path):
    keys = ConfigParser.load_config_file(preset)
    variants = variants_of(keys.get("methods", ["default"]), keys.get("sweep", {}))
    runner = Runner(None, Bundle(preset.parents[2]), tmp_path, "test", {}, {}, [])
    assert len(
        {(*runner.methods(variant), variant.method, variant.reverse, str(variant.keys)) for variant in variants}
    ) == len(variants)
    named = [
        *keys.get("compare_with", []),
        *(a for figure in keys.get("figures", []) for a in figure.get("variants", [])),
    ]
    assert set(named) <= {variant.family for variant in variants}


@pytest.mark.slow
def test_the_figures_of_li_et_al(small_heart_sites, tmp_path):
    experiment(
        CARDIAC, tmp_path, small_heart_sites[:2], preset="experiments/methods.yaml", methods=["paper"], mirrors=1
    )
    (masks,), (replay,) = (tmp_path.glob(f"figures/{name}-*.svg") for name in ("masks", "replay"))
    assert masks.read_text().count("<image") == 2 * 2 and replay.read_text().count("<image") == 4 * 2
    assert all(
        0 < float(row["Value"]) < 1 for row in rows(tmp_path / "tables/findings.csv") if "suppressed" in row["Figure"]
    )
    assert "suppressed" in (tmp_path / "tables/findings.md").read_text()


@pytest.mark.slow
def test_the_figures_of_gupta_et_al(breast_sites, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")  # compiling UMAP takes a minute, and 16 points do not need it
    names = ["finetune", "frozen_statistics"]
    shown = [
        {"_target_": f"common.tasks.breast.paper_figures.{f}", "_mode_": "callable"}
        for f in ("histograms", "activations", "features")
    ]
    shown[1]["variants"], shown[2]["variants"] = names, names[:1]
    experiment(BREAST, tmp_path, breast_sites[:2], methods=names, figures=shown)
    variances = rows(tmp_path / "tables/activations.csv")
    assert [row["Variant"] for row in variances] == names and variances[0]["Late"] != variances[1]["Late"]
    assert "pale" in next(tmp_path.glob("figures/intensities-*.svg")).read_text()
    assert next(tmp_path.glob("figures/features-*.svg")).read_text().count("<use") >= 16


def test_a_task_shuffles_every_digits_pixels_in_one_way_of_its_own():
    first, second = (
        torch.cat([d.image for d in PermutedDigits(DigitSite(task), "val", MammogramPreprocessing(8))]).flatten(1)
        for task in "ab"
    )
    assert not first.equal(second)
    assert sorted(first.T.tolist()) == sorted(second.T.tolist())


@pytest.mark.slow
def test_permuted_digits_are_learnt_one_task_at_a_time(tmp_path):
    variant = ConfigParser.load_config_file(config(BREAST, "experiments/digits.yaml"))["methods"][0]
    results = run(BREAST, "experiment", "experiments/digits.yaml", methods=[variant], max_epochs=4, output_dir=tmp_path)
    (learnt, unseen), (_, second) = results["runs"][0]["matrices"]["accuracy"]
    assert min(learnt, second) > 0.6 and unseen < 0.35


def test_dropout_everywhere_acts_on_each_convolution_in_training_only():
    network = nn.Sequential(nn.Conv2d(1, 4, 1), nn.Conv2d(4, 4, 1))
    Dropout(0.5, everywhere=True).before_training(SimpleNamespace(network=network, until_trained=ExitStack()))
    image = torch.rand(1, 1, 40, 40)
    assert float((network[0](image) == 0).float().mean()) == pytest.approx(0.5, abs=0.05)
    assert not (network.eval()[0](image) == 0).any()
