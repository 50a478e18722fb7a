import gc

import numpy as np
import pytest

from common import command_line
from common.tasks.anatomy.phantom import write_picture_sites
from common.tasks.breast.phantom import write_breast_sites
from common.tasks.cardiac.phantom import write_cardiac_sites

from .helpers import ANATOMY, BREAST, CARDIAC, train
from .repeats import without_repeats  # noqa: F401


@pytest.fixture(autouse=True)
def tuned_process():
    """Again for each test, since a library can undo the flushing of subnormal numbers."""
    command_line.tune_process()


def pytest_collection_finish():
    command_line.tune_process()
    gc.freeze()  # or each full collection walks through all that MONAI has imported


@pytest.fixture(scope="session")
def heart_sites(tmp_path_factory):
    return write_cardiac_sites(tmp_path_factory.mktemp("hearts"), (4, 1, 2))


@pytest.fixture(scope="session")
def breast_sites(tmp_path_factory):
    return write_breast_sites(tmp_path_factory.mktemp("breasts"), (16, 4, 8))


@pytest.fixture(scope="session")
def small_heart_sites(tmp_path_factory):
    """For tests in which nothing has to be learnt."""
    return write_cardiac_sites(tmp_path_factory.mktemp("hearts"), (1, 1, 1))


@pytest.fixture(scope="session")
def small_breast_sites(tmp_path_factory):
    return write_breast_sites(tmp_path_factory.mktemp("breasts"), (4, 2, 4))


@pytest.fixture(scope="session")
def segmenter(heart_sites, tmp_path_factory):
    """Trained well enough to segment the first phantom site, and with the state of every method."""
    keys = {
        "steps_per_epoch": 350,
        "batch_size": 8,
        "first_learning_rate": 0.01,
        "method": "paper+ewc+si+mas_lr+orc_mml+generative_replay",
        "exact_importance": True,
    }
    return train(CARDIAC, heart_sites[0], tmp_path_factory.mktemp("segmenter"), **keys)


@pytest.fixture(scope="session")
def classifier(breast_sites, tmp_path_factory):
    keys = {
        "steps_per_epoch": 250,
        "batch_size": 16,
        "first_learning_rate": 0.005,
        "method": "ewc+si+mas_lr+orc_mml",
        "exact_importance": True,
    }
    return train(BREAST, breast_sites[0], tmp_path_factory.mktemp("classifier"), **keys)


@pytest.fixture(scope="session")
def picture_sites(tmp_path_factory):
    return write_picture_sites(tmp_path_factory.mktemp("discs"), (8, 1, 3))


@pytest.fixture(scope="session")
def disc_segmenter(picture_sites, tmp_path_factory):
    keys = {"steps_per_epoch": 80, "first_learning_rate": 0.02, "method": "paper+generative_replay+ewc"}
    folder, classes = tmp_path_factory.mktemp("segmenter"), {"rim": 1, "cup": 2}
    return train(ANATOMY, picture_sites[0], folder, classes=classes, site_name="A", **keys)


@pytest.fixture
def seeded_noise(monkeypatch):
    """A test of what the noise leaves must not fail by chance."""
    random = np.random.default_rng(0)
    monkeypatch.setattr(
        "common.tasks.breast.density.noise._gaussian", lambda scale: lambda sums: random.normal(sums, scale)
    )
    monkeypatch.setattr("common.tasks.breast.density.noise.NoisyMeans.epsilon", 0)
