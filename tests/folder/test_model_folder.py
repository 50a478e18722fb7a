import shutil

import pytest

from common.errors import InputError
from common.folder.lineage import Component, read_lineage

from ..helpers import BREAST, CARDIAC, GENERATOR, SCHEDULES, contents, lineage, run, train


def test_an_update_extends_the_lineage_and_leaves_its_parent_alone(heart_sites, segmenter, tmp_path):
    before = contents(segmenter)
    updated = train(CARDIAC, heart_sites[1], tmp_path, segmenter, site_name="Second Hospital")
    first, second = lineage(updated)["steps"]
    assert (second["site"], second["parent"]) == ("Second Hospital", lineage(segmenter)["hash"])
    assert second["method"] == "site_weights"
    assert second["counts"]["train"] == {"patients": 4, "images": 8}
    assert first == lineage(segmenter)["steps"][0]
    assert set(map(str, contents(updated))) == {*map(str, before), second["share"]}
    assert contents(segmenter) == before


def test_the_tuples_of_a_command_line_are_recorded_as_lists(heart_sites, tmp_path):
    stored = lineage(
        train(CARDIAC, heart_sites[0], tmp_path, whitening_layers=(0, 1), **{"network_def#widths": (4, 8)})
    )
    assert stored["steps"][0]["recipe"]["whitening_layers"] == [0, 1]
    assert stored["components"]["segmenter"]["arguments"]["widths"] == [4, 8]


def test_a_finished_model_is_never_overwritten(heart_sites, segmenter):
    with pytest.raises(InputError, match="never overwritten"):
        train(CARDIAC, heart_sites[0], segmenter.parent)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model_dir": None}, "--model_dir FOLDER.*--from_scratch True"),
        ({"model_dir": None, "from_scratch": "false"}, "--model_dir FOLDER"),
        ({"from_scratch": True}, "Both model_dir and from_scratch"),
        ({"model_dir": "nowhere"}, "nowhere has no lineage.json"),
        ({"max_epoch": 3}, "no key max_epoch. Did you mean max_epochs"),
        ({"max_epochs": 0}, "max_epochs is 0"),
        ({"method": "ewk"}, "'ewk' is unknown.*finetune"),
        ({"method": "whitening"}, r"style_replay\+whitening"),
        ({"device": "cuda:99"}, "no such GPU"),
        ({"output_dir": None}, "output_dir is not set"),
        ({"preset": "paper.yaml"}, "network_def conflicts with"),
        ({"preprocessing#size": 64}, "preprocessing conflicts with"),
    ],
)
def test_a_mistake_stops_the_run(heart_sites, segmenter, tmp_path, keys, message):
    usual = {**SCHEDULES[CARDIAC], "dataset_dir": heart_sites[1], "model_dir": segmenter, "output_dir": tmp_path}
    with pytest.raises(InputError, match=message):
        run(CARDIAC, "train", **{**usual, **keys})


def test_the_output_may_not_lie_in_the_model_folder(heart_sites, segmenter):
    with pytest.raises(InputError, match="inside model_dir"):
        train(CARDIAC, heart_sites[1], segmenter / "next", segmenter)


@pytest.mark.parametrize(("method", "missing"), [("paper", "generator.pt"), ("ewc", "fisher.pt")])
def test_a_method_without_its_stored_state_says_what_can_go_on(heart_sites, tmp_path, method, missing):
    first = train(CARDIAC, heart_sites[0], tmp_path / "1")
    with pytest.raises(InputError, match=f"no {missing}.*default"):
        train(CARDIAC, heart_sites[1], tmp_path / "2", first, method=method)


@pytest.mark.parametrize("bundle", [CARDIAC, GENERATOR])
def test_another_bundles_folder_is_refused(heart_sites, classifier, tmp_path, bundle):
    with pytest.raises(InputError, match="holds a classifier"):
        train(bundle, heart_sites[0], tmp_path, classifier)


def forge(folder, component):
    forged = read_lineage(folder / "lineage.json")
    forged.components["classifier"] = Component(**component)
    (folder / "lineage.json").write_text(forged.to_json())


def replace_in_lineage(old, new):
    return lambda folder: (folder / "lineage.json").write_text((folder / "lineage.json").read_text().replace(old, new))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "model.pt").write_bytes(b"cut"), "model.pt is changed or cut off"),
        (lambda folder: (folder / "fisher.pt").unlink(), "fisher.pt does not exist"),
        (replace_in_lineage('"size": 48', '"size": 64'), "lineage.json was changed"),
        (replace_in_lineage('"format_version": 2', '"format_version": 3'), "format version 3"),
        (lambda folder: forge(folder, {"name": "builtins.print", "arguments": {}}), "does not know"),
        (lambda folder: forge(folder, {"name": "DensityResNet", "arguments": {"depth": "$1+1"}}), "Use a number"),
    ],
)
def test_a_damaged_folder_is_refused(breast_sites, classifier, tmp_path, damage, message):
    damage(folder := shutil.copytree(classifier, tmp_path / "models"))
    with pytest.raises(InputError, match=message):
        run(BREAST, "inference", dataset_dir=breast_sites[0], model_dir=folder, output_dir=tmp_path / "out")


def test_a_custom_network_must_be_named_again(heart_sites, tmp_path):
    custom = {"_target_": "monai.networks.nets.UNet", "spatial_dims": 2, "in_channels": 1, "out_channels": 4}
    custom |= {"channels": [4, 8], "strides": [2]}
    keys = {"dataset_dir": heart_sites[0], "network_def": custom}
    model = run(CARDIAC, "train", from_scratch=True, output_dir=tmp_path / "1", **keys, **SCHEDULES[CARDIAC]).model_dir
    with pytest.raises(InputError, match=r"custom segmenter monai\.networks\.nets\.UNet"):
        run(CARDIAC, "evaluate", dataset_dir=heart_sites[0], model_dir=model, output_dir=tmp_path / "2")
    assert run(CARDIAC, "evaluate", model_dir=model, output_dir=tmp_path / "2", **keys).scores["volumes"] == 4
