"""The images that cardiac inference is pointed at: a table's rows, a folder, or one file."""

import logging
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from ..errors import InputError
from .cardiac import Scan, read_image
from .files import Failed, files_under, loose_case
from .sites import Case, Site
from .volumes import SUFFIXES, Volume, stem

log = logging.getLogger(__name__)


def is_volume(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def is_label_name(path: Path) -> bool:
    return bool(re.search(r"[_.-](gt|seg|label|mask)$", stem(path), re.IGNORECASE))


class CardiacInputs:
    """
    Args:
        output_dir: never searched, so that a second run does not take the first one's results for input.
    """

    def __init__(self, site: Site, output_dir: str | None = None) -> None:
        self.site, self.output_dir = site, output_dir

    @cached_property
    def cases(self) -> list[Case]:
        if self.site.has_table:
            return self.site.cases
        root, cases = self.site.root, []
        for path in filter(is_volume, files_under(root, skip=self.output_dir)):
            if is_label_name(path) and path != root:
                log.info("Passed over %s: it is named like a label map", path)
            else:
                cases.append(loose_case(path, root, stem(path)))
        if not cases:
            raise InputError(f"dataset_dir {root} holds no cardiac images. Give a folder with cases.csv or NIfTI.")
        return cases

    def __len__(self) -> int:
        return len(self.cases)

    def __iter__(self) -> Iterator[Scan | Failed]:
        for case in self.cases:
            try:
                volume = Volume.open(case.path("image"))
                yield Scan(case, volume, read_image(volume))
            except InputError as error:
                yield Failed(case, str(error))
