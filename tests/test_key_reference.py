import re

from common.shipped import BUNDLES, NAMES
from common.workflows.bundle import Bundle

PAGE = BUNDLES.parent / "docs/keys.md"
CONFIGS = {letter: Bundle(BUNDLES / name).workflows.values() for letter, name in zip("CGBS", NAMES, strict=True)}


def listed():
    for keys, default in re.findall(r"(?m)^\| (`.*?`) \|(.*?)\|", PAGE.read_text()):
        yield from ((key, default.strip()) for key in re.findall(r"`(\w+)`", keys))


def default_of(key):
    values = {letter: config[key] for letter, configs in CONFIGS.items() for config in configs if key in config}
    texts = {letter: str(value) for letter, value in values.items()}
    if all(value is None or isinstance(value, list | dict) or str(value)[0] in "$@" for value in values.values()):
        return ""
    return texts.popitem()[1] if len(set(texts.values())) == 1 else ", ".join(map(" ".join, texts.items()))


def test_the_reference_has_every_key_and_no_other():
    assert {key for key, _ in listed()} == {key for configs in CONFIGS.values() for config in configs for key in config}


def test_its_defaults_are_the_configs():
    assert list(listed()) == [(key, default_of(key)) for key, _ in listed()]
