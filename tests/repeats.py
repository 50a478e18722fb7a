"""Work that hundreds of tests repeat with the same phantoms, and that a test process does once."""

from functools import cache
from types import SimpleNamespace

import pytest
from monai.bundle import ComponentLocator

from common.reports.page import Picture
from common.tasks.breast import scorer
from common.tasks.breast.reading import preprocessing

_PHANTOM_PIXELS = 160 * 160


def _outlined_once(found_breast):
    known = {}

    def found(image, path, vouched_for=False):
        if image.size > _PHANTOM_PIXELS:
            return found_breast(image, path, vouched_for)
        if (key := (image.tobytes(), image.shape, vouched_for)) not in known:
            known[key] = found_breast(image, path, vouched_for)
        return tuple(each.copy() for each in known[key])

    return found


def _drawn_once():
    """The density scorer's four pictures. Their captions begin differently."""
    known = {}

    def of(figure, caption):
        if (key := caption.split()[0]) not in known:
            known[key] = Picture.of(figure, caption).uri
        return Picture(known[key], caption)

    return SimpleNamespace(of=of)


@pytest.fixture(scope="session", autouse=True)
def without_repeats():
    scan, locator = ComponentLocator._find_classes_or_functions, ComponentLocator()
    scanned = cache(lambda modules: scan(locator, modules))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ComponentLocator, "_find_classes_or_functions", lambda _, modules: scanned(tuple(modules)))
        patch.setattr(preprocessing, "found_breast", _outlined_once(preprocessing.found_breast))
        patch.setattr(scorer, "Picture", _drawn_once())
        yield
