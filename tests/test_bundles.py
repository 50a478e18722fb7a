import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import monai.bundle
import onnxruntime
import pytest
import torch
from monai.bundle import ConfigParser, ConfigWorkflow

from common.shipped import NAMES
from scripts import gpu_check
from scripts.phantoms import SETTINGS

from .helpers import (
    BREAST,
    BUNDLES,
    CARDIAC,
    GENERATOR,
    SCHEDULES,
    SHARED,
    SMALL,
    config,
    lineage,
    needs_shared,
    same_tensors,
    tensors,
)

with_fixed_plan = pytest.mark.parametrize("bundle", [CARDIAC, GENERATOR, BREAST])
every_bundle = pytest.mark.parametrize("bundle", NAMES)


@needs_shared
@every_bundle
def test_verify_metadata(bundle):
    schema = SHARED / "meta_schema_20240725.json"
    monai.bundle.verify_metadata(meta_file=config(bundle, "metadata.json"), filepath=str(schema))


@every_bundle
def test_verify_net_in_out(bundle):
    files = {"meta_file": config(bundle, "metadata.json"), "config_file": config(bundle, "inference.json")}
    monai.bundle.verify_net_in_out("network_def", device="cpu", **files)


@every_bundle
@pytest.mark.parametrize("workflow", ["train", "inference"])
def test_check_properties(bundle, workflow):
    checked = ConfigWorkflow(config(bundle, f"{workflow}.json"), workflow_type=workflow)
    checked.initialize()
    assert checked.check_properties() == []


@with_fixed_plan
def test_the_workflows_and_the_metadata_agree_with_real_preprocessing(bundle, heart_sites, breast_sites):
    training = ConfigWorkflow(
        config(bundle, "train.json"), dataset_dir=str((breast_sites if bundle == BREAST else heart_sites)[0])
    )
    training.initialize()
    image = next(iter(training.parser.get_parsed_content("train#dataloader"))).image
    stated = training.parser["_meta_#network_data_format"]["outputs" if bundle == GENERATOR else "inputs"]
    (stated,) = stated.values()
    assert list(image.shape[1:]) == [stated["num_channels"], *stated["spatial_shape"]]
    assert stated["value_range"][0] <= image.min() < image.max() <= stated["value_range"][1] + 1e-6
    inference = ConfigParser.load_config_file(config(bundle, "inference.json"))
    assert {"inferer", "postprocessing"} <= inference.keys()
    assert all(inference[key] == training.parser[key] for key in ("preprocessing", "network_def"))


@pytest.mark.parametrize("bundle", [CARDIAC, BREAST])
def test_monai_exports_the_starter_and_the_metadata_describes_what_it_returns(bundle, tmp_path):
    files = {"meta_file": config(bundle, "metadata.json"), "config_file": config(bundle, "inference.json")}
    weights = BUNDLES / bundle / "models/model.pt"
    monai.bundle.onnx_export("network_def", filepath=tmp_path / "model.onnx", ckpt_file=str(weights), **files)
    network = monai.bundle.load(bundle, bundle_dir=BUNDLES, device="cpu").eval()
    stated = ConfigParser.load_config_file(files["meta_file"])["network_data_format"]
    image, returned = stated["inputs"]["image"], stated["outputs"]["pred"]
    example = torch.rand(1, image["num_channels"], *image["spatial_shape"], generator=torch.Generator().manual_seed(0))
    logits = network(example).detach()
    assert list(logits.shape[1:]) == [returned["num_channels"], *returned["spatial_shape"]]
    assert returned["format"] == "logits" and logits.min() < 0
    torch.testing.assert_close(torch.export.export(network, (example,)).module()(example), logits)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    of_onnx = torch.from_numpy(session.run(None, {session.get_inputs()[0].name: example.numpy()})[0])
    torch.testing.assert_close(of_onnx.softmax(1), logits.softmax(1), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("bundle", "preset"), [(p.parts[-3], p.name) for p in sorted(BUNDLES.glob("*/configs/*.yaml"))]
)
def test_each_preset_builds_its_trainer(bundle, preset):
    workflow = ConfigWorkflow([config(bundle, "train.json"), config(bundle, preset)], from_scratch=True, device="cpu")
    workflow.initialize()
    assert workflow.trainer.state.max_epochs == ConfigParser.load_config_file(config(bundle, preset))["first_epochs"]


def test_monai_loads_a_trained_folder_with_its_own_architecture(segmenter, tmp_path):
    shutil.copytree(BUNDLES / CARDIAC, tmp_path / CARDIAC, ignore=shutil.ignore_patterns("models"))
    shutil.copytree(segmenter, tmp_path / CARDIAC / "models")
    network = monai.bundle.load(CARDIAC, bundle_dir=tmp_path, workflow_type="inference", device="cpu")
    assert same_tensors(network.state_dict(), tensors(segmenter))


def command(folder, bundle, workflow, *flags):
    arguments = ["--config_file", config(bundle, f"{workflow}.json"), "--bundle_root", BUNDLES / bundle, *flags]
    done = subprocess.run(
        [sys.executable, "-m", "monai.bundle", "run", *map(str, arguments)], cwd=folder, capture_output=True, text=True
    )
    return done.returncode, done.stderr.splitlines()[-1]


def test_the_command_line_keeps_names_as_typed_and_ends_with_one_clear_line(heart_sites, tmp_path):
    shutil.copytree(heart_sites[0], tmp_path / "2024_01")
    small = [f"--{key}={value}" for key, value in {**SMALL[CARDIAC], **SCHEDULES[CARDIAC]}.items()]
    flags = [
        "--dataset_dir",
        "2024_01",
        "--output_dir",
        "run#1",
        "--site_name",
        "1_0",
        "--from_scratch",
        "true",
        "--averaging_share",
        "None",
        *small,
    ]
    assert command(tmp_path, CARDIAC, "train", *flags)[0] == 0
    assert lineage(tmp_path / "run#1/models")["steps"][0]["site"] == "1_0"
    assert "averaging_share" not in lineage(tmp_path / "run#1/models")["steps"][0]["recipe"]

    (tmp_path / "2024_01/phantom03_ED.nii.gz").write_text("not an image")
    flags = ["--dataset_dir", "2024_01", "--model_dir", "run#1/models", "--output_dir", "masks"]
    status, last_line = command(tmp_path, CARDIAC, "inference", *flags)
    assert status == 3
    assert last_line.startswith("Error: 1 of 7 studies failed") and "phantom03_ED.nii.gz" in last_line
    assert command(tmp_path, CARDIAC, "inference", *flags, "--mirror", "1") == (
        1,
        "Error: This workflow has no key mirror. Did you mean mirrors?",
    )


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_the_gpu_check_fails_without_a_gpu():
    with pytest.raises(SystemExit, match="needs a GPU"):
        gpu_check.main([])


@pytest.mark.slow
def test_the_gpu_check_covers_every_method_and_agrees_with_itself_on_the_cpu(small_breast_sites, tmp_path, monkeypatch):
    monkeypatch.setitem(gpu_check.WRITE_SITES, BREAST, lambda folder: small_breast_sites)
    assert {"default", "paper", "finetune", "ewc", "si", "dropout"} <= set(gpu_check.every_method(CARDIAC))
    (outcome,) = gpu_check.check_bundle(
        BREAST,
        "cpu",
        tmp_path,
        ["paper"],
        ThreadPoolExecutor(1),
        **SCHEDULES[BREAST],
        **{**SETTINGS[BREAST], "preprocessing": {**SETTINGS[BREAST]["preprocessing"], "size": 32}},
    )
    assert outcome.agrees and outcome.score == outcome.trained_on_cpu
    assert gpu_check.check_generator("cpu", tmp_path / "generator", **SCHEDULES[GENERATOR]) == 0
