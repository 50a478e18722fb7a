"""Which class each value in a site's label maps stands for."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from ....errors import InputError
from ....folder.lineage import CLASS_NAME
from ....io.sites import Case
from ....io.tables import normalised, simplified
from .datasets import DESCRIPTION, AnatomySite
from .images import Segments

BACKGROUND = "background"
MAX_CLASSES, MAX_VALUE = 255, 65_535

type Classes = dict[str, int]
"""Label values by name, with the background's first."""

_BINARY = {1, 255}
_MOST_UNNAMED = 32
_BLEND_ADVICE = "Export it without anti-aliasing or lossy compression, or name every value in classes."


def unnamed(value: int) -> str:
    return f"class {value}"


def class_name(text: object) -> str:
    """As a model folder may hold it."""
    name = normalised(re.sub(r"[^\w .,()+'-]", " ", normalised(text))).lstrip(" .,()+'-")[:64]
    if not re.fullmatch(CLASS_NAME, name):
        raise InputError(f"{text!r} cannot be a class's name. Use letters or digits.")
    return name


def column_name(name: str) -> str:
    return re.sub(r"\W+", "_", name).strip("_").lower()


def _whole(value: object, source: str) -> int:
    if not str(value).isdecimal() or int(str(value)) > MAX_VALUE:
        raise InputError(f"{source} has the label value {value!r}. Use whole numbers from 0 to {MAX_VALUE}.")
    return int(str(value))


def _checked(pairs: Iterable[tuple[object, object]], source: str) -> Classes:
    named = [(class_name(name), _whole(value, source)) for name, value in pairs]
    if not any(simplified(name) == BACKGROUND for name, _ in named):
        # Whatever a dataset calls its 0, that is the background.
        named = [(BACKGROUND, 0), *((name, value) for name, value in named if value)]
    named.sort(key=lambda pair: (simplified(pair[0]) != BACKGROUND, pair[1]))
    if any(len(set(column)) < len(named) for column in ([simplified(n) for n, _ in named], [v for _, v in named])):
        raise InputError(f"{source} has a name or a value twice. Give each class one name and one value.")
    if not 2 <= len(named) <= MAX_CLASSES:
        raise InputError(f"{source} has {len(named) - 1} structures. Give from 1 to {MAX_CLASSES - 1}.")
    return {BACKGROUND: named[0][1], **dict(named[1:])}


def stated_classes(site: AnatomySite) -> Classes | None:
    """From `classes`, or else from `dataset.json`."""
    if site.classes is not None:
        if not isinstance(site.classes, Mapping):
            raise InputError(
                f"""classes is {site.classes!r}. Give names and values, as in --classes "{{'gland':1}}"."""
            )
        return _checked(site.classes.items(), "classes")
    if not isinstance(labels := site.description.get("labels"), Mapping):
        return None
    source = str(site.root / DESCRIPTION)
    if "ignore" in labels:
        raise InputError(f"{source} has nnU-Net's ignore label, which is not supported. Give fully drawn label maps.")
    if all(str(key).isdecimal() and not str(name).isdecimal() for key, name in labels.items()):
        return _checked(((name, value) for value, name in labels.items()), source)
    # nnU-Net's regions join values. Each value is a class, under the name of a region that holds it alone.
    regions = {name: own if isinstance(own, list) else [own] for name, own in labels.items()}
    names = {value: unnamed(value) for own in regions.values() for value in own}
    names |= {own[0]: name for name, own in regions.items() if len(own) == 1}
    return _checked(((name, value) for value, name in names.items()), source)


def values_in(stored: np.ndarray, path: Path) -> list[int]:
    if stored.min() < 0 or stored.max() > MAX_VALUE:
        raise InputError(f"{path} has values outside 0 to {MAX_VALUE}, so it is no label map. Check the label column.")
    if not np.allclose(stored, whole := stored.round(), rtol=0, atol=1e-3):
        raise InputError(f"{path} has values that are no whole numbers. Resample label maps by the nearest neighbour.")
    present = np.zeros(MAX_VALUE + 1, bool)
    present[whole.astype(np.uint16)] = True
    return np.flatnonzero(present).tolist()


def require_unblended(stored: np.ndarray, values: Sequence[int], path: Path) -> None:
    """Blending leaves many values, or some that only ever lie between a lower and a higher one."""
    if len(values) > 2 and values[-1] > 2 * _MOST_UNNAMED:
        box = ndimage.find_objects((stored != stored.flat[0]).astype(np.uint8))[0]
        near = stored[tuple(slice(max(part.start - 1, 0), part.stop + 1) for part in box)]
        between = (ndimage.minimum_filter(near, 3) < near) & (near < ndimage.maximum_filter(near, 3))
        if any(between[near.round() == value].mean() > 0.95 for value in values[1:-1]):
            shown = f"{len(values)} values from {values[0]} to {values[-1]}"
            raise InputError(f"{path} has {shown}, some only along edges. {_BLEND_ADVICE}")


def found_classes(labels: Iterable[tuple[Path, np.ndarray, Segments]]) -> Classes:
    """Of a site that states none. The background is 0, unless another value lies around nearly all images."""
    seen, segments, border = set[int](), dict[str, str](), Counter[int]()
    most_in_one_map = 0
    for path, stored, names in labels:
        if names:
            segments |= {simplified(name): name for name in names.values()}
            continue
        require_unblended(stored, values := values_in(stored, path), path)
        seen, most_in_one_map = seen | set(values), max(most_in_one_map, len(values))
        edges = (stored.take([0, -1], axis).round().ravel() for axis in range(3) if stored.shape[axis] > 1)
        border.update(dict(zip(*np.unique_counts(np.concatenate(list(edges)).astype(int)), strict=True)))
        if len(seen) > MAX_CLASSES or (len(seen) > _MOST_UNNAMED and max(seen) > 2 * len(seen)):
            raise InputError(f"With {path}, the label maps have {len(seen)} values. {_BLEND_ADVICE}")
    if segments and seen - {0}:
        raise InputError("Some label maps name their segments and some do not. Give each name's value in classes.")
    if segments:
        return _checked(zip(sorted(segments.values()), range(1, len(segments) + 1), strict=True), "The label maps")
    around = int(max(border, key=border.__getitem__))
    background = 0 if 0 in seen and border[0] > 0.01 * border.total() else around
    if not (structures := seen - {background}):
        raise InputError("Nothing is drawn in any label map. Check the label column.")
    # One structure that some programs saved as 1 and others as 255.
    structures = {1} if structures == _BINARY and most_in_one_map == 2 else structures
    return _checked([(BACKGROUND, background), *((unnamed(value), value) for value in structures)], "The label maps")


def joined(sites: Sequence[Classes]) -> Classes:
    """The classes of sites that are trained on at once, with the values of the first that has each."""
    whole = dict(sites[0])
    for own in sites[1:]:
        for name, value in list(own.items())[1:]:
            if _place(name, value, whole) is None:
                whole[name] = value if value not in whole.values() else max(whole.values()) + 1
    return whole


def _place(name: str, value: int, model: Classes) -> int | None:
    """Of a site's class among the model's: by its name or, where either side has none, by its value."""
    for number, known in enumerate(model):
        if simplified(known) == simplified(name):
            return number
    for number, (known, own) in enumerate(model.items()):
        alike = own == value or (len(model) == 2 and {own, value} == _BINARY)
        if number and alike and (name == unnamed(value) or known == unnamed(own)):
            return number
    return None


@dataclass(frozen=True)
class Numbering:
    """From one site's label values to the model's classes."""

    model: Classes
    places: Mapping[int, int]
    stated: bool

    @classmethod
    def of(cls, site: AnatomySite, model: Classes) -> "Numbering":
        if (stated := stated_classes(site)) is None:
            return model_numbering(model)
        places = {value: cls._required(name, value, model, site.root) for name, value in stated.items()}
        if len(set(places.values())) < len(places):
            raise InputError(f"Two classes of {site.root} stand for one of the model's. Name them as in {model}.")
        return cls(model, places, stated=True)

    @staticmethod
    def _required(name: str, value: int, model: Classes, source: Path) -> int:
        if (place := _place(name, value, model)) is None:
            raise InputError(
                f"{source} has the class {name!r}, and the model has {', '.join(list(model)[1:])}. A model keeps its "
                "first site's classes: use those names in classes, or start another model."
            )
        return place

    def apply(self, stored: np.ndarray, segments: Segments, path: Path) -> np.ndarray:
        places = self.places
        if segments:
            places = {0: 0} | {
                v: self._required(class_name(name), -1, self.model, path) for v, name in segments.items()
            }
        values = values_in(stored, path)
        if unknown := [value for value in values if value not in places]:
            require_unblended(stored, values, path)
            known = "classes names" if self.stated else "the model knows"
            raise InputError(
                f"{path} has the label value {unknown[0]}, and {known} only {sorted(places)}. "
                "Correct the label map, or give this site's value for each class in classes."
            )
        if len({places[value] for value in values}) < len(values) and not segments:
            raise InputError(f"{path} has the values {values}, and the model has one structure. Keep one of them.")
        table = np.zeros(MAX_VALUE + 1, np.uint8)
        table[list(places)] = list(places.values())
        return table[stored.round().astype(np.uint16)]

    def drawn_in_row(self, case: Case) -> set[int] | None:
        """The classes that a `structures` cell names, if it is filled in."""
        if not (cell := case.row["structures"]):
            return None
        known = {simplified(name): number for number, name in enumerate(self.model)}
        parts = (part for part in re.split("[,;]", cell) if part.strip())
        names = [name for part in parts for name in ([part] if simplified(part) in known else part.split())]
        if unknown := [name for name in names if simplified(name) not in known]:
            raise case.row.error(f"structures has {unknown[0]!r}. Use some of {', '.join(list(self.model)[1:])}.")
        return {0, *(known[simplified(name)] for name in names)}


def model_numbering(model: Classes) -> Numbering:
    """For label maps with the first site's values. A single structure may be 1 in some and 255 in others."""
    places = {value: number for number, value in enumerate(model.values())}
    binary = len(model) == 2 and model[BACKGROUND] == 0 and set(places) - {0} <= _BINARY
    return Numbering(model, places | (dict.fromkeys(_BINARY, 1) if binary else {}), stated=False)
