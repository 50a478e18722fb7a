import threading
from functools import partial

import loky
import pytest

from common.engine.checkpoints import Checkpoints
from common.errors import InputError
from common.io.read_ahead import read_ahead
from common.io.sites import Site
from common.tasks.breast.reading import studies as breast
from common.tasks.breast.reading.preprocessing import MammogramPreprocessing

from ..helpers import BREAST, CARDIAC, contents, copy_site, lineage, run, train


@pytest.mark.parametrize(("bundle", "sites"), [(CARDIAC, "heart_sites"), (BREAST, "breast_sites")])
def test_a_site_on_disk_trains_to_the_same_bytes_and_leaves_no_cache(request, tmp_path, capsys, bundle, sites):
    site = request.getfixturevalue(sites)[0]
    in_memory = train(bundle, site, tmp_path / "a", method="paper")
    assert "so it is read from" not in capsys.readouterr().out
    on_disk = train(bundle, site, tmp_path / "b", method="paper", memory_gigabytes=1e-6)
    assert "so it is read from" in capsys.readouterr().out
    assert contents(on_disk) == contents(in_memory)
    assert not (tmp_path / "b/.training-cache").exists()


def test_a_killed_run_does_not_decode_its_training_images_again(breast_sites, tmp_path, monkeypatch):
    def press_control_c(*arguments, **keys):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoints, "save", press_control_c)
        train(BREAST, breast_sites[0], tmp_path)
    monkeypatch.setattr(
        "common.methods.learner.NetworkLearner._audit_outputs", lambda *arguments: None
    )  # it reads a few studies
    splits, read_view = set(), breast.read_view
    monkeypatch.setattr(breast, "read_view", lambda view, how: splits.add(view.case.split) or read_view(view, how))
    assert lineage(train(BREAST, breast_sites[0], tmp_path))["steps"][0]["counts"]["train"]["patients"] == 16
    assert splits == {"val"}


def test_validation_holds_no_more_than_val_cases(breast_sites, tmp_path):
    train(BREAST, breast_sites[0], tmp_path, val_cases=2)
    assert "2 studies of 2 patients" in (tmp_path / "report.html").read_text()


def test_reading_runs_ahead_in_order_but_only_so_far():
    started, second_began = [], threading.Event()

    def read(number):
        started.append(number)
        if number == 1:
            second_began.set()
        return number

    stream = read_ahead(partial(read, number) for number in range(100))
    assert next(stream) == 0
    assert second_began.wait(30) and len(started) <= 5
    assert list(stream) == list(range(1, 100))


@pytest.mark.slow
def test_processes_read_what_threads_read_and_report_the_same_errors(breast_sites, tmp_path, monkeypatch):
    monkeypatch.setattr(loky, "cpu_count", lambda: 2)
    site = copy_site(breast_sites[0], tmp_path)
    studies = breast.GradedStudies(Site(str(site)), "val", MammogramPreprocessing(32))
    expected = list(studies)
    expected[-1].views[0].path.write_text("damaged")
    stream = read_ahead(studies.readers, in_processes=True)
    for study in expected[:-1]:
        assert next(stream).image.equal(study.image)
    with pytest.raises(InputError, match=f"{expected[-1].views[0].path.name} cannot be read"):
        next(stream)


def test_an_error_in_the_background_writer_stops_the_run(breast_sites, classifier, tmp_path, monkeypatch):
    def refuse(*arguments):
        raise InputError("no room")

    monkeypatch.setattr("common.tasks.breast.writer.DensityWriter.add", refuse)
    with pytest.raises(InputError, match="no room"):
        run(
            BREAST,
            "inference",
            dataset_dir=next(breast_sites[0].glob("*.png")),
            model_dir=classifier,
            output_dir=tmp_path,
        )
