"""A site: a folder with `cases.csv`, or a Decathlon or nnU-Net raw folder read as if it had one."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ....errors import InputError, reading
from ....io.files import files_under
from ....io.sites import NEVER_TEST, Case, Site
from ....io.tables import Row
from ....io.volumes import is_volume, stem
from .pictures import is_picture

DESCRIPTION = "dataset.json"
MAX_CHANNEL_FILES = 9
CHANNEL = re.compile(r"(.+)_(\d{4})")
"""nnU-Net's names: the case, and the channel from 0."""

_PHASE = re.compile(r"(?i)_(frame\d+|ED|ES)$")


def is_image(path: Path) -> bool:
    return is_volume(path) or is_picture(path)


def image_paths(case: Case) -> list[Path]:
    """A file for each channel, or one for all."""
    return [case.path("image"), *(case.path(name) for name in case.file_columns if name not in ("image", "label"))]


def channel_columns() -> list[str]:
    return ["image", *(f"image{number}" for number in range(2, MAX_CHANNEL_FILES + 1))]


def channel_cells(paths: list[Path], root: Path) -> dict[str, str]:
    return {name: path.relative_to(root).as_posix() for name, path in zip(channel_columns(), paths, strict=False)}


@dataclass(frozen=True)
class AnatomySite(Site):
    """`classes` gives each class's value in this site's label maps, by its name."""

    classes: object = None
    numbering_key = "classes"

    @cached_property
    def description(self) -> dict[str, Any]:
        if not (path := self.root / DESCRIPTION).is_file():
            return {}
        with reading(path, "JSON"):
            return dict(json.loads(path.read_bytes()).items())

    @property
    def channel_names(self) -> list[str]:
        names = self.description.get("channel_names") or self.description.get("modality") or {}
        return [str(name) for name in (names.values() if isinstance(names, Mapping) else [names])]

    @property
    def has_table(self) -> bool:
        return super().has_table or (self.root / "imagesTr").is_dir() or (self.root / "imagesTs").is_dir()

    def rows_without_table(self) -> list[Row]:
        if not self.has_table:
            return super().rows_without_table()
        has_test_set = bool(self._labels("Ts"))
        rows = list(self._rows("Tr", {NEVER_TEST: "yes"} if has_test_set else {}))
        if has_test_set or "label" not in self.required:
            rows += self._rows("Ts", {"split": "test"})
        if not rows:
            raise InputError(f"{self.root / 'imagesTr'} holds no labelled images. Unpack them.")
        return rows

    def _rows(self, part: str, split: dict[str, str]) -> Iterator[Row]:
        labels, images, labelled = self._labels(part), self._images(part), "label" in self.required
        for name in sorted(labels.keys() ^ images.keys()) if labelled else ():
            alone, lacking = (labels[name], "images") if name in labels else (images[name][0], "labels")
            self.complain(InputError(f"{alone} has no partner in {lacking}{part}. Add it, or move this file away."))
        for name, paths in images.items():
            # The phases of one heart must not fall into different splits.
            cells = {"patient": _PHASE.sub("", name), **channel_cells(paths, self.root), **split}
            if name in labels:
                yield Row(str(paths[0]), {**cells, "label": labels[name].relative_to(self.root).as_posix()})
            elif not labelled:
                yield Row(str(paths[0]), cells)

    def _files(self, folder: str) -> list[Path]:
        return [path for path in files_under(self.root / folder) if is_image(path)]

    def _labels(self, part: str) -> dict[str, Path]:
        return {stem(path): path for path in self._files(f"labels{part}")}

    @cached_property
    def _has_a_file_a_case(self) -> bool:
        """As in the Decathlon. A case's name may then end in four digits without naming a channel."""
        labels, images = self._labels("Tr"), self._files("imagesTr")
        return any(stem(path) in labels for path in images)

    def _images(self, part: str) -> dict[str, list[Path]]:
        found: dict[str, dict[int, Path]] = {}
        for path in self._files(f"images{part}"):
            named = None if self._has_a_file_a_case else CHANNEL.fullmatch(stem(path))
            name, channel = (named[1], int(named[2])) if named else (stem(path), 0)
            if (other := found.setdefault(name, {}).setdefault(channel, path)) != path:
                raise InputError(f"{other} and {path} are the same channel of one case. Keep one.")
        for name, channels in found.items():
            if list(channels) != list(range(min(len(channels), MAX_CHANNEL_FILES))):
                raise InputError(
                    f"{self.root / f'images{part}'} has the channels {list(channels)} of {name}. "
                    f"Number up to {MAX_CHANNEL_FILES} from 0, without a gap."
                )
        return {name: list(channels.values()) for name, channels in found.items()}
