"""A site: a folder with `cases.csv`, or a Decathlon or nnU-Net raw folder read as if it had one."""

import json
import re
from collections.abc import Mapping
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
        labelled, rows = "label" in self.required, []
        has_test_set = bool(self._files("labelsTs"))
        for part, split in (("Tr", {NEVER_TEST: "yes"} if has_test_set else {}), ("Ts", {"split": "test"})):
            labels = {stem(path): path for path in self._files(f"labels{part}")}
            images = self._images(f"images{part}", labels) if labels or part == "Tr" or not labelled else {}
            for name, paths in images.items():
                # The phases of one heart must not fall into different splits.
                cells = {"patient": _PHASE.sub("", name), **channel_cells(paths, self.root), **split}
                if labelled and name not in labels:
                    self.complain(
                        InputError(f"{paths[0]} has no label map in labels{part}. Add it, or move the image.")
                    )
                else:
                    rows.append(
                        Row(str(paths[0]), cells | ({"label": self._relative(labels[name])} if labelled else {}))
                    )
            for name in sorted(labels.keys() - images.keys()) if labelled else ():
                self.complain(
                    InputError(f"{labels[name]} has no image in images{part}. Add it, or move the label map.")
                )
        if not rows:
            raise InputError(f"{self.root / 'imagesTr'} holds no labelled images. Unpack them.")
        return rows

    def _relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def _files(self, folder: str) -> list[Path]:
        return [path for path in files_under(self.root / folder) if is_image(path)]

    def _images(self, folder: str, labels: Mapping[str, Path]) -> dict[str, list[Path]]:
        """In the Decathlon a case has one file, whose name may well end in four digits."""
        found: dict[str, list[Path]] = {}
        for path in self._files(folder):
            whole = stem(path) in labels or ("training" in self.description and "channel_names" not in self.description)
            named = CHANNEL.fullmatch(stem(path))
            is_channel = named and int(named[2]) < MAX_CHANNEL_FILES and (not whole or named[1] in labels)
            found.setdefault(named[1] if named and is_channel else stem(path), []).append(path)
        for name, paths in found.items():
            numbers = [named and int(named[2]) for named in map(CHANNEL.fullmatch, map(stem, paths))]
            if stem(paths[0]) != name and numbers != list(range(len(paths))):
                raise InputError(f"{paths[0].parent} has the channels {numbers} of {name}. Give each once, from 0.")
        return found
