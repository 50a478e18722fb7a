"""Between a config's networks and preprocessing, and a model folder's description of them."""

import inspect
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import InputError
from .lineage import Component

type Config = dict[str, Any]
"""A MONAI config, or one of its components."""


def is_plain(value: object) -> bool:
    """Numbers and truth values, or lists of them. No text: MONAI would evaluate it, and it could be a path."""
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    return value is None or isinstance(value, bool | int | float)


def as_json(plain: Config) -> Config:
    """With lists for the tuples that a command line gives."""
    return json.loads(json.dumps(plain))


class Registry:
    """The classes that a folder may name. Their names are part of its format, and their places are not.

    Args:
        supplied: for each argument that is never stored, such as a path, what a config gives in its place.
    """

    def __init__(self, *kinds: type, **supplied: str) -> None:
        self._kinds, self._supplied = {f"{kind.__module__}.{kind.__name__}": kind for kind in kinds}, supplied

    def __contains__(self, component: object) -> bool:
        return isinstance(component, Mapping) and component.get("_target_") in self._kinds

    def knows(self, description: Component) -> bool:
        return any(kind.__name__ == description.name for kind in self._kinds.values())

    def supplied_to(self, component: Config) -> Config:
        parameters = inspect.signature(self._kinds[component["_target_"]]).parameters if component in self else {}
        return {key: value for key, value in self._supplied.items() if key in parameters}

    def describe(self, component: Config) -> Component:
        if component not in self:
            return Component(custom=component["_target_"])
        arguments = {key: value for key, value in component.items() if key[0] != "_" and key not in self._supplied}
        return Component(name=self._kinds[component["_target_"]].__name__, arguments=_checked(arguments, "The config"))

    def configured(self, description: Component, source: Path) -> Config:
        """The MONAI component for a description found in `source`. No other class can come of it."""
        name, targets = description.name, {kind.__name__: target for target, kind in self._kinds.items()}
        if name not in targets:
            raise InputError(f"{source} names {name!r}, which this release does not know. Upgrade it.")
        arguments = _checked(description.arguments, source) | self.supplied_to({"_target_": targets[name]})
        try:
            inspect.signature(self._kinds[targets[name]]).bind(**arguments)
        except TypeError as error:
            raise InputError(f"{source} does not fit this release's {name} ({error}). Upgrade it.") from None
        return {"_target_": targets[name], **arguments}


def _checked(arguments: Config, source: object) -> Config:
    for key, value in arguments.items():
        if key.startswith("_") or not is_plain(value):
            raise InputError(f"{source} sets {key} to {value!r}. Use a number, true, false or a list of them.")
    return as_json(arguments)
