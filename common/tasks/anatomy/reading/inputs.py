"""The images that inference is pointed at: a table's rows, a folder of pictures, volumes or DICOM, or one file."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from .... import log
from ....errors import InputError
from ....io.dicom import looks_like_dicom
from ....io.files import Failed, loose_case
from ....io.inputs import inputs_under
from ....io.read_ahead import CaseSource
from ....io.sites import Case, Site
from ....io.tables import Row, listed
from ....io.volumes import is_label_name, looks_like_labels, stem, stem_path
from ..plan import Plan
from .datasets import CHANNEL, channel_cells, image_paths, is_image
from .images import PictureSource, Source, open_source, source_of
from .labelled import Scan
from .series import DicomSeries, series_among

_LABEL_FOLDER = re.compile(r"(?i)(labels?|masks?|gt|ground.?truths?|segmentations?)(tr|ts)?")


def output_stem(case: Case, source: Source) -> str:
    """A series' folder has no ending to take off, though its name may have dots."""
    name = case.row["image"]
    return name.removesuffix(".dcm") if source.series else stem_path(name)


class AnatomyInputs(CaseSource[Scan | Failed]):
    """`output_dir` is never searched, so that a second run does not take the first one's results for input.

    `series` chooses among DICOM series by number, UID or description.
    """

    def __init__(self, site: Site, preprocessing: Plan, output_dir: str | None = None, series: object = None) -> None:
        self.site, self.plan, self.output_dir = site, preprocessing, output_dir
        self._wanted = list(map(str, listed(series)))
        self.series: dict[str, DicomSeries] = {}
        """Those that were found without a table, by the origin of their rows."""

    @cached_property
    def found(self) -> tuple[list[Case], dict[Path, str]]:
        """The cases, and the files that cannot be read."""
        if self.site.has_table:
            return self.site.cases, {}
        inputs = inputs_under(self.site.root, lambda p: is_image(p) or looks_like_dicom(p), skip=self.output_dir)
        series, index = series_among((path for path in inputs.files if not is_image(path)), inputs.unreadable)
        series = [own for own in series if not self._wanted or own.images[0].series.is_among(self._wanted)]
        if self._wanted and not series:
            raise InputError(f"series: nothing in {self.site.root} has the number, UID or description {self._wanted}.")
        cases = [*self._files([path for path in inputs.files if is_image(path)]), *self._series(series)]
        if not (cases or index.unreadable):
            raise InputError(f"dataset_dir {self.site.location} holds no picture, volume or DICOM series to segment.")
        return cases, index.unreadable

    def list_readers(self) -> list[Callable[[], Scan | Failed]]:
        (cases, unreadable), unlisted = self.found, not self.site.has_table and self.site.root.is_dir()
        failed = (partial(Failed, loose_case(path, self.site.root, ""), reason) for path, reason in unreadable.items())
        return [*(partial(self._read, case, unlisted) for case in cases), *failed]

    def _files(self, paths: Sequence[Path]) -> Iterator[Case]:
        root, groups = self.site.root, dict[Path, list[Path]]()
        for path in paths:
            folders = Path(loose_case(path, root, "").row["image"]).parts[:-1]
            if path != root and (is_label_name(path) or any(map(_LABEL_FOLDER.fullmatch, folders))):
                log.info("Passed over %s: it is named like a label map", path)
            else:
                groups.setdefault(self._first_channel(path), []).append(path)
        for first, *others in groups.values():
            case = loose_case(first, root, stem(first))
            yield loose_case(first, root, case.patient, **channel_cells([first, *others], case.root))

    def _first_channel(self, path: Path) -> Path:
        """X_0000 and X_0001 are one image if the model takes just so many channels."""
        if not (named := CHANNEL.fullmatch(stem(path))):
            return path
        *own, next_one = (
            path.with_name(path.name.replace(named[0], f"{named[1]}_{n:04}")) for n in range(self.plan.channels + 1)
        )
        return own[0] if path in own and all(map(Path.exists, own)) and not next_one.exists() else path

    def _series(self, found: Sequence[DicomSeries]) -> Iterator[Case]:
        """Each is called after its folder, and also after its number where that folder holds several."""
        root, shared = self.site.root, Counter(series.location for series in found)
        for series in found:
            place, about = series.location, series.images[0].series
            name = root.resolve().name if place == root else loose_case(place, root, "").row["image"]
            name += f"_series{about.number or about.uid}" * (shared[place] > 1)
            self.series[origin := f"{about.uid} in {place}"] = series
            yield Case(series.study.patient or series.study.uid, "", root, Row(origin, {"image": name}))

    def source(self, case: Case) -> Source:
        series = self.series.get(case.row.origin)
        return source_of([series.volume()], self.plan) if series else open_source(image_paths(case), self.plan)

    def _read(self, case: Case, unlisted: bool = False) -> Scan | Failed:
        """`unlisted` files were only found in a folder, and may turn out to be label maps."""
        source = None
        try:
            source = self.source(case)
            scan = Scan.of(case, source, self.plan)
        except InputError as error:
            # A picture's mask has one channel, whatever the model takes.
            if not (unlisted and isinstance(source, PictureSource) and _is_label_map(source)):
                return Failed(case, str(error))
        else:
            assert scan.original is not None
            if not (unlisted and looks_like_labels(scan.original.numpy())):
                return scan
        return Failed(case, f"Passed over {source.path}: it is a label map", passed_over=True)


def _is_label_map(source: PictureSource) -> bool:
    with suppress(InputError):
        return looks_like_labels(source.read())
    return False
