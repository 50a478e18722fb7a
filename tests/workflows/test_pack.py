"""The zips, used from outside the checkout and beside another project's `common`."""

import hashlib
import json
import re
import subprocess
import sys
from zipfile import ZipFile

import monai.bundle
import pytest

from common.errors import InputError
from common.shipped import ANATOMY, BREAST, BUNDLES, CARDIAC, GENERATOR, NAMES, STARTER

from ..helpers import FORMAT_1, SHARED, lineage, needs_shared, rows, run

pytestmark = pytest.mark.xdist_group("pack")

_USE = """
import sys
import torch
import monai.bundle
import common

hearts, mammogram = sys.argv[1:]
for name in ("cardiac-segmentation-incremental", "north-density"):
    loaded = monai.bundle.load(name, bundle_dir="bundles", device="cpu").state_dict()
    stored = torch.load(f"bundles/{name}/models/model.pt")
    assert loaded.keys() == stored.keys() and all(torch.equal(loaded[key], stored[key]) for key in stored), name
inputs = {"cardiac-segmentation-incremental": hearts, "north-density": mammogram}
for name, site in {**inputs, "style-replay-generator": hearts.replace(".nii", "_gt.nii")}.items():
    model = {"model_dir": "styles"} if name.startswith("style") else {}
    monai.bundle.run(config_file=f"bundles/{name}/configs/inference.json", dataset_dir=site, output_dir=name, **model)
monai.bundle.run(config_file="bundles/north-density/configs/pack.json", bundle_version="2.0.0", output_dir="again")
assert common.OURS is False and not [name for name in sys.modules if name.startswith("common.")]
"""


@pytest.fixture(scope="module")
def zips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zips")
    own = {"model_dir": FORMAT_1 / "breast", "bundle_name": "north-density", "bundle_version": "1.2.0"}
    return {name: run(name, "pack", output_dir=folder, **(own if name == BREAST else {})) for name in NAMES}


def test_the_zips_work_side_by_side(zips, heart_sites, breast_sites, tmp_path):
    for path in zips.values():
        monai.bundle.download(
            path.name.partition("_v")[0], url=path.as_uri(), bundle_dir=tmp_path / "bundles", progress=False
        )
    (tmp_path / "common.py").write_text("OURS = False")
    (tmp_path / "styles").symlink_to(FORMAT_1 / "cardiac")
    inputs = heart_sites[0] / "phantom00_ED.nii.gz", breast_sites[0] / rows(breast_sites[0] / "cases.csv")[0]["image"]
    subprocess.run([sys.executable, "-c", _USE, *inputs], cwd=tmp_path, check=True)
    assert rows(tmp_path / CARDIAC / "measurements.csv")[0]["model"] == lineage(STARTER)["hash"]
    assert rows(tmp_path / "north-density/predictions.csv")[0]["model"] == lineage(FORMAT_1 / "breast")["hash"]
    assert len(list((tmp_path / GENERATOR).glob("*.nii.gz"))) == 2
    with ZipFile(tmp_path / "again/north-density_v2.0.0.zip") as again:
        config = again.read("north-density/configs/train.json").decode()
        assert "north-density/north_density_v2_0_0/errors.py" in again.namelist()
    assert set(re.findall(r"north_density_v[0-9_]+", config)) == {"north_density_v2_0_0"}


def test_a_zip_has_the_zoos_layout_and_a_checksum(zips):
    assert [path.name for path in zips.values()] == [
        f"{CARDIAC}_v0.1.0.zip",
        f"{GENERATOR}_v0.1.0.zip",
        "north-density_v1.2.0.zip",
        f"{ANATOMY}_v0.1.0.zip",
    ]
    for path in zips.values():
        assert path.with_suffix(".zip.sha256").read_text().split() == [
            hashlib.sha256(path.read_bytes()).hexdigest(),
            path.name,
        ]
        with ZipFile(path) as archive:
            (top,) = {name.partition("/")[0] for name in archive.namelist()}
            files = {name.removeprefix(f"{top}/"): archive.read(name) for name in archive.namelist()}
        assert {"LICENSE", "configs/metadata.json", "configs/inference.json", "docs/README.md"} <= files.keys()
        assert ("models/model.pt" in files) == (top not in (GENERATOR, ANATOMY))
        assert not any(b"common" in content for name, content in files.items() if name.endswith((".json", ".yaml")))
        assert not any(str(BUNDLES.parent).encode() in content for content in files.values())
        assert b"](../" not in files["docs/README.md"]


@needs_shared
def test_the_metadata_of_a_packed_model_is_valid_and_true(zips, tmp_path):
    monai.bundle.download("north-density", url=zips[BREAST].as_uri(), bundle_dir=tmp_path, progress=False)
    path = tmp_path / "north-density/configs/metadata.json"
    monai.bundle.verify_metadata(meta_file=str(path), filepath=str(SHARED / "meta_schema_20240725.json"))
    assert json.loads(path.read_text())["network_data_format"]["inputs"]["image"]["spatial_shape"] == [48, 48]


def test_another_model_does_not_get_the_starters_card(tmp_path):
    with ZipFile(run(CARDIAC, "pack", model_dir=FORMAT_1 / "cardiac", output_dir=tmp_path)) as archive:
        card = archive.read(f"{CARDIAC}/docs/README.md").decode()
    assert lineage(FORMAT_1 / "cardiac")["hash"] in card and "## Limits" in card
    assert "CC BY-NC-SA" not in card and "starter" not in card


def test_a_new_name_replaces_the_old_one_in_the_notes(tmp_path):
    with ZipFile(run(CARDIAC, "pack", bundle_name="heart-north", output_dir=tmp_path)) as archive:
        notes = [archive.read(name).decode() for name in archive.namelist() if re.search("/(docs|configs)/", name)]
    assert "BUNDLE=bundles/heart-north\n" in "".join(notes) and CARDIAC not in "".join(notes)


def test_the_wrong_bundle_is_named(zips, heart_sites, tmp_path):
    with pytest.raises(InputError, match="holds a classifier, not a segmenter"):
        run(CARDIAC, "pack", model_dir=FORMAT_1 / "breast", output_dir=tmp_path)
    with pytest.raises(InputError, match="is a zip of north-density"):
        run(CARDIAC, "inference", dataset_dir=heart_sites[0], model_dir=zips[BREAST], output_dir=tmp_path)
    with pytest.raises(InputError, match="never overwritten"):
        run(CARDIAC, "pack", output_dir=zips[CARDIAC].parent)
    with pytest.raises(InputError, match="use a bundle_name like"):
        run(CARDIAC, "pack", bundle_name="../up", output_dir=tmp_path)
    assert not list(tmp_path.glob("*.zip"))


def test_the_command_copies_the_bundles_once(tmp_path):
    def command(*arguments):
        return subprocess.run([sys.executable, "-m", "common", *arguments], capture_output=True, text=True)

    assert command("where").stdout.strip() == str(BUNDLES)
    assert command("copy", tmp_path).returncode == 0 and (tmp_path / CARDIAC / "models/model.pt").is_file()
    assert "never overwritten" in command("copy", tmp_path).stderr


def test_every_bundle_has_the_projects_licence():
    assert {(BUNDLES / name / "LICENSE").read_text() for name in NAMES} == {(BUNDLES.parent / "LICENSE").read_text()}
