"""The real MONAI Label server, started by `make label-server` on loopback and used over HTTP."""

import io
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
import requests
from PIL import Image

from common.api import AnatomySegmenter, DensityGrader
from common.io.volumes import Volume
from common.shipped import BUNDLES, CARDIAC, STARTER

from ..helpers import FORMAT_1, contents, lineage, rows, run, voxels

pytestmark = [pytest.mark.label_server, pytest.mark.xdist_group("label_server")]

HEART, DENSITY = "cardiac-segmentation", "breast-density"


def start(folder, port, **variables):
    settings = {"STUDIES": folder / "studies", "WORKSPACE": folder / "work", "PORT": port, **variables}
    command = ["make", "label-server", *(f"{name}={value}" for name, value in settings.items())]
    with (folder / "output.txt").open("w") as output:
        return subprocess.Popen(command, cwd=BUNDLES.parent, stdout=output, stderr=output, start_new_session=True)


def eventually(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.5)


@pytest.fixture(scope="module")
def server(heart_sites, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("label"), heart_sites[0]) as running:
        yield running


@contextmanager
def serving(folder, site, **variables):
    studies = shutil.copytree(site, folder / "studies")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process, session = start(folder, port, SITE_NAME="North", **variables), requests.Session()
    session.trust_env = False

    def ask(method, path, status=200, **options):
        answer = session.request(method, f"http://127.0.0.1:{port}{path}", **options)
        assert answer.status_code == status, answer.text
        return answer

    def is_up():
        assert process.poll() is None, (folder / "output.txt").read_text()
        with suppress(requests.ConnectionError):
            return ask("GET", "/info/")

    try:
        eventually(is_up)
        yield SimpleNamespace(ask=ask, studies=studies, work=folder / "work", output=folder / "output.txt", port=port)
    finally:
        os.killpg(process.pid, signal.SIGINT)
        process.wait(30)


def mask_from(server, path, image, **params):
    answer = server.ask("POST", f"/infer/{HEART}?output=image&image={image}", data={"params": json.dumps(params)})
    path.write_bytes(answer.content)
    return path


def submit(server, image, name, content, status=200, **params):
    options = {"files": {"label": (name, content)}, "data": {"params": json.dumps(params)}}
    return server.ask("PUT", f"/datastore/label?image={image}", status, **options)


def test_it_offers_both_models_on_loopback_alone(server):
    info = server.ask("GET", "/info/").json()
    assert {name: model["type"] for name, model in info["models"].items()} == {
        HEART: "segmentation",
        DENSITY: "classification",
    }
    assert list(info["models"][HEART]["labels"].values()) == [1, 2, 3]
    assert info["models"][HEART]["label_colors"].keys() == info["models"][HEART]["labels"].keys()
    assert info["datastore"]["total"] == 14
    assert f"running on http://127.0.0.1:{server.port}" in server.output.read_text().replace("\x1b[1m", "")
    server.ask("GET", "/datastore/", 403, headers={"Origin": "http://localhost:1"})
    server.ask("GET", "/datastore/", 403, headers={"Host": "page.invalid"})


def test_the_next_case_is_the_least_certain_that_was_not_skipped(server):
    first, second, third = (server.ask("POST", "/activelearning/cardiac-uncertainty", json={}).json() for _ in range(3))
    assert len({first["id"], second["id"], third["id"]}) == 3
    assert first["uncertainty"] >= second["uncertainty"] >= third["uncertainty"] > 0 or first["scored"] < 14


def test_a_cine_and_slicers_format(server, tmp_path):
    phases = [nib.load(server.studies / f"phantom00_{phase}.nii.gz") for phase in ("ED", "ES")]
    nib.save(nib.concat_images(phases), cine := tmp_path / "cine.nii.gz")
    upload = {"files": {"file": ("cine.nii.gz", cine.read_bytes())}}
    (tmp_path / "mask.nii.gz").write_bytes(server.ask("POST", f"/infer/{HEART}?output=image", **upload).content)
    run(CARDIAC, "inference", dataset_dir=cine, output_dir=tmp_path / "out")
    assert np.array_equal(voxels(tmp_path / "mask.nii.gz"), voxels(tmp_path / "out/cine_seg.nii.gz"))
    assert server.ask("POST", f"/infer/{HEART}?output=json", **upload).json()["function"]["lv_ef_percent"] > 20
    nrrd = Volume.open(mask_from(server, tmp_path / "a.nrrd", "phantom00_ED", result_extension=".nrrd"))
    nifti = Volume.open(mask_from(server, tmp_path / "a.nii.gz", "phantom00_ED"))
    nrrd.require_grid_of(nifti)
    assert np.array_equal(nrrd.voxels(), nifti.voxels())


def test_submitting_training_and_undoing(server, tmp_path):
    assert "Too few labelled patients" in server.ask("POST", f"/train/{HEART}", 400, json={}).text
    names = ["right ventricle of heart", "myocardium", "left ventricle of heart"]
    for row in rows(server.studies / "cases.csv"):
        truth = nib.load(server.studies / row["label"])
        reordered = nib.Nifti1Image(np.array([0, 3, 2, 1], np.uint8)[np.asarray(truth.dataobj)], truth.affine)
        segments = [{"name": name, "idx": number} for number, name in enumerate(names, start=1)]
        submit(server, row["image"].removesuffix(".nii.gz"), "a.nii", reordered.to_bytes(), label_info=segments)
        assert np.array_equal(voxels(server.studies / "labels/final" / row["image"]), truth.dataobj)
    old = contents(server.work / "model/cardiac-1")

    server.ask("POST", f"/train/{HEART}", json={"max_epochs": 1})
    eventually(lambda: server.ask("GET", "/train/").json()["status"] in ("DONE", "ERROR"))
    assert server.ask("GET", "/train/").json()["status"] == "DONE", server.output.read_text()
    assert "segmenter: 100%" in server.ask("GET", "/logs/?text=true&lines=500").text
    new = server.work / "model/cardiac-2/models"
    step = lineage(new)["steps"][-1]
    assert (step["site"], step["parent"]) == ("North", lineage(STARTER)["hash"])
    assert step["counts"] == {"train": {"patients": 4, "images": 8}, "val": {"patients": 1, "images": 2}}
    assert contents(server.work / "model/cardiac-1") == old
    assert server.ask("GET", "/info/").json()["models"][HEART]["config"]["model_folder"] == [
        "in use",
        "cardiac-2",
        "cardiac-1",
    ]

    expected = {}
    for name, model in (("old", STARTER), ("new", new)):
        image = server.studies / "phantom06_ED.nii.gz"
        run(CARDIAC, "inference", dataset_dir=image, model_dir=model, output_dir=tmp_path / name)
        expected[name] = voxels(tmp_path / name / "phantom06_ED_seg.nii.gz")

    def served(**params):
        return voxels(mask_from(server, tmp_path / "mask.nii.gz", "phantom06_ED", **params))

    assert not np.array_equal(*expected.values())
    assert np.array_equal(served(), expected["new"])
    assert np.array_equal(served(model_folder="in use"), expected["new"])
    assert np.array_equal(served(model_folder="cardiac-1"), expected["old"])
    server.ask("PUT", f"/model_folder/{HEART}?name=cardiac-1")
    assert np.array_equal(served(), expected["old"])


def test_grading_and_updating_breast_density(server, breast_sites):
    table = rows(breast_sites[1] / "cases.csv")[:36]
    for number, row in enumerate(table):
        upload = {"file": ("view.png", (breast_sites[1] / row["image"]).read_bytes())}
        server.ask(
            "PUT",
            f"/datastore/?image=view{number}",
            files=upload,
            data={"params": json.dumps({"patient": row["patient"]})},
        )
    assert server.ask("POST", "/activelearning/breast-uncertainty", json={}).json()["id"].startswith("view")
    for number, row in enumerate(table):
        submit(server, f"view{number}", "grade.json", json.dumps({"density": row["density"].lower()}))
    as_slicer_sends = {"method": "default", "max_epochs": 4}
    for name in ("breast-2", "breast-3"):
        assert (
            server.ask("POST", f"/train/{DENSITY}?run_sync=true", json=as_slicer_sends).json()["model_folder"] == name
        )
    assert len(list(server.work.glob("model/breast-3/models/share-*"))) == 3  # the starter's two, and this site's once
    trained = rows(server.work / "model/breast-2/site/cases.csv")
    assert len({(row["patient"], row["split"]) for row in trained}) == len({row["patient"] for row in table})
    answer = server.ask("POST", f"/infer/{DENSITY}?image=view0").json()
    grade = DensityGrader(server.work / "model/breast-3").grade(breast_sites[1] / table[0]["image"])
    assert answer["prediction"][0]["label"] == grade.density
    assert answer["probabilities"] == pytest.approx(grade.probabilities)


def test_bad_requests_are_explained_and_change_nothing(server):
    truth = nib.load(server.studies / "phantom00_ED_gt.nii.gz")
    submit(server, "phantom00_ED", "a.nii", truth.to_bytes())
    before = contents(server.studies / "labels"), contents(server.work / "model")
    Image.effect_noise((200, 200), 50).save(noise := io.BytesIO(), "png")
    junk, unknown = {"file": ("a.nii.gz", b"junk")}, [{"name": "Segment_1", "idx": 1}]
    answers = {
        "cannot be read as a volume": server.ask("POST", f"/infer/{HEART}", 400, files=junk),
        "Replace it with a sound copy": server.ask("PUT", "/datastore/?image=junk", 400, files=junk),
        "already has an image": server.ask("PUT", "/datastore/?image=phantom00_ED", 400, files=junk),
        "cannot be read": submit(server, "phantom00_ED", "a.nii.gz", b"junk", 400),
        "different grids": submit(server, "phantom00_ED", "a.nii", truth.slicer[1:].to_bytes(), 400),
        "'segment_1' is unknown": submit(server, "phantom00_ED", "a.nii", truth.to_bytes(), 400, label_info=unknown),
        "is a cardiac image": server.ask("POST", f"/infer/{DENSITY}?image=phantom00_ED", 400),
        "is no mammogram": server.ask(
            "PUT", "/datastore/?image=junk", 400, files={"file": ("a.png", noise.getvalue())}
        ),
        "no such image": server.ask("POST", f"/infer/{HEART}?image=nobody", 400),
        "Choose from cardiac": server.ask("PUT", f"/model_folder/{HEART}?name=breast-1", 400),
        "method is": server.ask("POST", f"/train/{HEART}", 400, json={"method": "$1"}),
    }
    for message, answer in answers.items():
        assert message in answer.json()["detail"]
    assert (contents(server.studies / "labels"), contents(server.work / "model")) == before
    assert not list(server.studies.glob("junk*")) and server.ask("GET", "/info/").ok


def test_a_label_that_is_submitted_again_keeps_the_earlier_one(server):
    truth = nib.load(server.studies / "phantom01_ED_gt.nii.gz")
    cavity = (voxels(truth.get_filename()) == 1).astype(np.uint8)
    for label in (truth, nib.Nifti1Image(cavity, truth.affine)):
        submit(server, "phantom01_ED", "a.nii", label.to_bytes())
    assert np.array_equal(voxels(server.studies / "labels/final/phantom01_ED.nii.gz"), cavity)
    assert np.array_equal(voxels(server.studies / "labels/replaced-1/phantom01_ED.nii.gz"), truth.dataobj)


@pytest.mark.slow
def test_a_model_of_any_anatomy_is_served_alone_and_updated(picture_sites, disc_segmenter, tmp_path):
    with serving(tmp_path, picture_sites[1], ANATOMY_MODEL=disc_segmenter) as server:
        models = server.ask("GET", "/info/").json()["models"]
        assert {name: model["labels"] for name, model in models.items()} == {"segmentation": {"rim": 1, "cup": 2}}
        image = server.ask("POST", "/activelearning/anatomy-uncertainty", json={}).json()["id"]
        mask = Image.open(io.BytesIO(server.ask("POST", f"/infer/segmentation?output=image&image={image}").content))
        assert np.array_equal(mask, AnatomySegmenter(disc_segmenter).segment(server.studies / f"{image}.png").labels)
        for row in rows(server.studies / "cases.csv")[:3]:
            submit(server, row["patient"], "a.png", (server.studies / row["label"]).read_bytes())
        answer = server.ask("POST", "/train/segmentation?run_sync=true", json={"max_epochs": 1}).json()
    step = lineage(server.work / "model" / answer["model_folder"] / "models")["steps"][-1]
    assert (step["parent"], step["counts"]["train"]["images"]) == (lineage(disc_segmenter)["hash"], 3)


def test_a_model_of_the_wrong_bundle_is_refused_at_the_start(tmp_path):
    assert start(tmp_path, 0, CARDIAC_MODEL=FORMAT_1 / "breast").wait(120) != 0
    assert "holds a classifier, not a segmenter" in (tmp_path / "output.txt").read_text()
