"""The release in new environments outside the checkout. No constraints apply, so these test the ranges."""

import json
import os
import shutil
import subprocess
import sys
from zipfile import ZipFile

import pytest

from common.shipped import ANATOMY, BREAST, BUNDLES, CARDIAC, NAMES
from scripts.release import release

from .helpers import SCHEDULES, SHARED, SMALL, lineage, rows

pytestmark = pytest.mark.new_environments


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    release(folder := tmp_path_factory.mktemp("wheels"))
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "--quiet", "--wheel-dir", folder, *folder.glob("*.whl")],
        check=True,
    )
    return folder


@pytest.fixture
def environment(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {"HF_HUB_OFFLINE": "1"}

    def call(program, *arguments):
        subprocess.run([tmp_path / "venv/bin" / program, *map(str, arguments)], cwd=tmp_path, env=variables, check=True)

    yield call
    shutil.rmtree(tmp_path / "venv")


def install_offline(call, wheels, *requirements):
    call("pip", "--isolated", "install", "--quiet", "--no-compile", "--no-index", "--find-links", wheels, *requirements)


def workflow(call, bundle, name, **keys):
    flags = (f"--{key}={value}" for key, value in keys.items())
    call("python", "-m", "monai.bundle", "run", f"--config_file=bundles/{bundle}/configs/{name}.json", *flags)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package(environment, wheels, heart_sites, tmp_path, source):
    if source == "wheel":
        install_offline(environment, wheels, "monai-continual-bundles")
    else:
        environment(
            "pip", "install", "--quiet", "--no-compile", "--find-links", wheels, f"git+{BUNDLES.parent.as_uri()}"
        )
    environment("continual-bundles", "copy", "bundles")
    image = heart_sites[0] / "phantom00_ED.nii.gz"
    workflow(environment, CARDIAC, "inference", dataset_dir=image, output_dir="masks")
    environment(
        "python", "-c", f"from common.api import Segmenter; Segmenter().segment({str(image)!r}).save('api.nii.gz')"
    )
    assert float(rows(tmp_path / "masks/measurements.csv")[0]["lv_edv_ml"]) > 40
    assert (tmp_path / "api.nii.gz").read_bytes() == (tmp_path / "masks/phantom00_ED_seg.nii.gz").read_bytes()
    if SHARED.is_dir():
        workflow(environment, CARDIAC, "inference", dataset_dir=SHARED / "formats/sunnybrook", output_dir="real")
        (real,) = rows(tmp_path / "real/measurements.csv")
        assert float(real["lv_edv_ml"]) == pytest.approx(229.7, rel=0.03)  # the reader's


def test_another_python_is_refused_before_anything_is_fetched(wheels):
    (wheel,) = wheels.glob("monai_continual_bundles-*.whl")
    command = [sys.executable, "-m", "pip", "download", "--no-index", "--no-deps", "--python-version", "3.15", wheel]
    assert "requires a different Python" in subprocess.run(command, capture_output=True, text=True, cwd=wheels).stderr


@pytest.mark.parametrize("bundle", NAMES)
def test_a_zip_with_only_the_packages_that_it_lists(environment, wheels, request, tmp_path, bundle):
    (path,) = wheels.glob(f"{bundle}_v*.zip")
    with ZipFile(path) as archive:
        metadata = json.loads(archive.read(f"{bundle}/configs/metadata.json"))
    core = {"monai": "monai", "torch": "pytorch", "numpy": "numpy"}
    listed = {name: metadata[f"{key}_version"] for name, key in core.items()} | metadata["required_packages_version"]
    pins = (f"{name}=={version}" for name, version in listed.items())
    environment("pip", "install", "--quiet", "--no-compile", "--find-links", wheels, *pins)
    environment(
        "python", "-m", "monai.bundle", "download", "--name", bundle, "--url", path.as_uri(), "--bundle_dir", "bundles"
    )
    site = request.getfixturevalue({BREAST: "breast_sites", ANATOMY: "picture_sites"}.get(bundle, "heart_sites"))[0]
    small = {} if bundle == BREAST else {**SMALL[bundle], **SCHEDULES[bundle]}
    workflow(environment, bundle, "train", dataset_dir=site, from_scratch=True, output_dir="first", **small)
    workflow(environment, bundle, "inference", dataset_dir=site, model_dir="first", output_dir="results")
    assert lineage(tmp_path / "first/models")["steps"] and list((tmp_path / "results").glob("[!.]*"))
    if bundle == CARDIAC and SHARED.is_dir():
        workflow(environment, bundle, "evaluate", dataset_dir=SHARED / "cardiac/acdc", output_dir="acdc")
        assert json.loads((tmp_path / "acdc/scores.json").read_text())["dice"] >= 0.89
