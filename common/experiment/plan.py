"""From an experiment's keys to its columns and variants."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from ..errors import InputError
from ..folder.components import Config
from ..io.tables import listed

REFERENCES = ("joint", "joint_once", "joint_update", "individual", "first_site_only")
"""Variants that are no continual methods, and that only an experiment may run."""
JOINT, JOINT_ONCE, JOINT_UPDATE, INDIVIDUAL, FIRST_ONLY = REFERENCES


@dataclass(frozen=True)
class Column:
    """A site, or several that make one compound step."""

    name: str
    dataset_dir: object


@dataclass(frozen=True)
class Variant:
    """A method with `keys` of `train` of its own, the swept ones included. The points of a sweep share a `family`."""

    name: str
    method: str
    family: str
    keys: Config = field(default_factory=dict)
    swept: Config = field(default_factory=dict)
    reverse: bool = False

    @property
    def reference(self) -> str | None:
        first = self.method.partition("+")[0].strip()
        return first if first in REFERENCES else None

    @property
    def trained_with(self) -> str:
        """A reference uses no method, unless one is joined to it, as in `joint+default`."""
        return (self.method.partition("+")[2] or "finetune") if self.reference else self.method


def _site_name(site: object) -> str:
    if isinstance(site, list | tuple):
        return " + ".join(map(_site_name, site))
    if isinstance(site, Mapping):
        chosen = [str(value) for value in (site.get("where") or {}).values()]
        return str(site.get("name") or " ".join([_site_name(site.get("dataset_dir")), *chosen]))
    return Path(str(site)).resolve().name


def pooled(columns: Sequence[Column]) -> Column:
    return Column(" + ".join(column.name for column in columns), [column.dataset_dir for column in columns])


def columns_of(entries: Sequence[object]) -> list[Column]:
    names = [_site_name(entry) for entry in entries]
    names = [f"{name} ({number})" if names.count(name) > 1 else name for number, name in enumerate(names, start=1)]
    return [Column(name, entry) for name, entry in zip(names, entries, strict=True)]


def _points(entry: object, sweep: Mapping[str, object]) -> Iterator[Variant]:
    keys: Config = dict(entry) if isinstance(entry, Mapping) else {"method": entry}
    if not isinstance(method := keys.pop("method", None), str):
        raise InputError(f"methods: {entry} names no method. Give a name, or a mapping with the key method.")
    name, sweep = keys.pop("name", None), {**sweep, **keys.pop("sweep", {})}
    family = str(name or ", ".join([method, *(f"{key}={value}" for key, value in keys.items())]))
    for values in product(*map(listed, sweep.values())):
        swept = dict(zip(sweep, values, strict=True))
        own = {**keys, **swept}
        if not isinstance(reverse := own.pop("reverse", False), bool):
            raise InputError(f"reverse is {reverse!r}. Use True or False.")
        title = ", ".join([family, *(f"{key}={value}" for key, value in swept.items())])
        yield Variant(title, method.strip().lower(), family, own, swept, reverse)


def variants_of(methods: Sequence[object], sweep: object) -> list[Variant]:
    """A variant for each method and each combination of the swept values."""
    if not isinstance(sweep, Mapping):
        raise InputError("""sweep maps each key to its values, as in --sweep "{'ewc_lambda':[1,100]}".""")
    variants = [variant for entry in methods for variant in _points(entry, sweep)]
    names = [variant.name for variant in variants]
    if not variants or (twice := [name for name in names if names.count(name) > 1]):
        raise InputError(f"methods lists {twice[0]} twice." if variants else "sweep has a key without values.")
    return variants
