"""Killed runs. Set KILLS=20 for the long version."""

import errno
import multiprocessing
import os
import random
import time
from pathlib import Path

import pytest
from filelock import FileLock

from common import command_line
from common.engine.checkpoints import Checkpoints
from common.errors import InputError
from common.folder.model_folder import ModelFolder

from ..helpers import BREAST, CARDIAC, change_volume, contents, copy_site, run, train

KILLS = int(os.environ.get("KILLS", "2"))
EVERY_EPOCH = {"max_epochs": 4, "checkpoint_seconds": 0}


def train_and_signal(started, *arguments, **keys):
    command_line.tune_process()
    started.set()
    train(*arguments, **keys)


@pytest.mark.parametrize("method", ["default", pytest.param("paper", marks=pytest.mark.slow)])
def test_a_run_killed_at_any_moment_resumes_to_the_same_bytes(heart_sites, segmenter, tmp_path, method):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([__name__, "common.workflows.train"])
    keys = {**EVERY_EPOCH, "method": method}

    def start(output):
        started = processes.Event()
        process = processes.Process(
            target=train_and_signal, args=(started, CARDIAC, heart_sites[1], output, segmenter), kwargs=keys
        )
        process.start()
        assert started.wait(120)
        return process, time.monotonic()

    whole, began = start(tmp_path / "whole")
    whole.join()
    duration, expected = time.monotonic() - began, contents(tmp_path / "whole/models")
    assert whole.exitcode == 0
    moments = random.Random(0)
    for kill in range(KILLS):
        output = tmp_path / str(kill)
        process, _ = start(output)
        time.sleep(duration * (kill + moments.random()) / KILLS)
        process.kill(), process.join()
        for folder in (path.parent for path in output.glob("*/lineage.json")):
            assert ModelFolder(folder).lineage.hash == ModelFolder(tmp_path / "whole").lineage.hash
        if not (output / "models").exists() or (output / ".resume").exists():
            train(CARDIAC, heart_sites[1], output, segmenter, **keys)
        assert contents(output / "models") == expected
        assert not (output / ".resume").exists()


@pytest.fixture
def interrupted(monkeypatch):
    """Trains until the given number of checkpoints is written, and then presses Ctrl-C."""

    def until(saves, *arguments, **keys):
        save, count = Checkpoints.save, iter(range(1, 100))

        def save_then_stop(*arguments, **keys):
            save(*arguments, **keys)
            if next(count) == saves:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Checkpoints, "save", save_then_stop)
            train(*arguments, **keys)

    return until


@pytest.mark.parametrize(
    ("bundle", "saves", "keys"),
    [
        (CARDIAC, 2, {"method": "paper+si+ewc+dropout"}),
        (CARDIAC, 6, {"method": "paper+weight_averaging"}),
        (CARDIAC, 6, {"method": "generative_replay+mas_lr", "noise_generator_epochs": 4}),
        (BREAST, 6, {"method": "orc_mml", "autoencoder_epochs": 4}),
        (BREAST, 2, {"method": "gentle+si", "patience": 2}),
    ],
)
@pytest.mark.slow
def test_every_methods_state_survives_an_interrupt(request, interrupted, tmp_path, capsys, bundle, saves, keys):
    names = ("heart_sites", "segmenter") if bundle == CARDIAC else ("breast_sites", "classifier")
    sites, parent = map(request.getfixturevalue, names)
    interrupted(saves, bundle, sites[1], tmp_path / "a", parent, **EVERY_EPOCH, **keys)
    resumed, whole = (train(bundle, sites[1], tmp_path / name, parent, **EVERY_EPOCH, **keys) for name in "ab")
    assert "after epoch 2" in capsys.readouterr().out
    assert contents(resumed) == contents(whole)


def test_a_resume_with_other_settings_or_data_is_refused(heart_sites, interrupted, tmp_path):
    site = copy_site(heart_sites[0], tmp_path)
    interrupted(1, CARDIAC, site, tmp_path / "out", **EVERY_EPOCH)
    kept = contents(tmp_path / "out/.resume")
    with pytest.raises(InputError, match="other data or settings"):
        train(CARDIAC, site, tmp_path / "out", **EVERY_EPOCH, seed=1)
    change_volume(site / "phantom00_ED.nii.gz", lambda array: array[::-1])
    with pytest.raises(InputError, match="other data or settings"):
        train(CARDIAC, site, tmp_path / "out", **EVERY_EPOCH)
    assert contents(tmp_path / "out/.resume") == kept


@pytest.fixture
def full_disk(monkeypatch):
    def from_file(name):
        def write(path, content):
            if path.name.endswith(name):
                raise OSError(errno.ENOSPC, "No space left on device")
            return write_bytes(path, content)

        write_bytes = Path.write_bytes
        monkeypatch.setattr(Path, "write_bytes", write)

    return from_file


def test_a_full_disk_leaves_no_half_folder_and_loses_no_training(heart_sites, full_disk, monkeypatch, tmp_path, capsys):
    full_disk("lineage.json")
    with pytest.raises(RuntimeError):
        train(CARDIAC, heart_sites[0], tmp_path, **EVERY_EPOCH)
    assert not list(tmp_path.rglob("model.pt"))
    monkeypatch.undo()
    ModelFolder(train(CARDIAC, heart_sites[0], tmp_path, **EVERY_EPOCH))
    assert "Resuming the segmenter after epoch 4" in capsys.readouterr().out


def test_a_full_disk_keeps_earlier_scores(breast_sites, classifier, full_disk, tmp_path):
    run(BREAST, "evaluate", dataset_dir=breast_sites[0], model_dir=classifier, output_dir=tmp_path)
    earlier = contents(tmp_path)
    full_disk("scores.json")
    with pytest.raises(RuntimeError):
        run(BREAST, "evaluate", dataset_dir=breast_sites[1], model_dir=classifier, output_dir=tmp_path)
    assert contents(tmp_path) == earlier


def test_a_second_run_cannot_enter_an_output_dir_in_use(heart_sites, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(InputError, match="Another run is writing"):
        train(CARDIAC, heart_sites[0], tmp_path)
