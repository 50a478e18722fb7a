"""Picking a study's short-axis cine from among its other series. Geometry and time decide, never a file's name."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from .....errors import InputError
from .....io.dicom_stacks.index import DicomStudy, Image, Series

SAME_PLACE_MM = 1.0
_PARALLEL = np.cos(np.radians(2))
_LEAST_SLICES = 3
_LEAST_PHASES_OF_A_REPEAT = 8
_LONGEST_HEARTBEAT_MS = 2500
# Base to apex in a typical patient: to the left, forwards and down.
_LONG_AXIS = np.array([0.67, -0.55, -0.5])
_SHORT_AXIS_WORDS = re.compile(r"(?i)(?<![a-z])(sax?|sak)(?![a-z])|short|kurz")
_OTHER_VIEWS = re.compile(
    r"(?i)(?<![a-z])((?<!\d)[234][ _-]?(ch(?!an)|cv|c(?![a-z]))|([hv]la|lax)(?![a-z])|long[ _-]?ax|[lr]vot)"
)
_OTHER_SEQUENCES = re.compile(
    r"(?i)(?<![a-z])(scout|locali[sz]|survey|perf(?!or)|lge|psir|(sh)?molli|t[12]\*?[ _-]?map"
    r"|flow(?![ _-]?comp)|tagg|grid)"
)


@dataclass(frozen=True)
class Run:
    """One slice through one heartbeat, in the order of time."""

    images: Sequence[Image]

    @property
    def first(self) -> Image:
        return self.images[0]

    def depth(self, normal: np.ndarray) -> float:
        return float(normal @ self.first.plane.position)


@dataclass
class Stack:
    """Parallel runs, one for each place, in the order of their depth."""

    runs: list[Run]
    notes: list[str] = field(default_factory=list)
    others: list[Image] = field(default_factory=list)
    """The images that were considered beside its own."""

    @property
    def series(self) -> list[Series]:
        return list(dict.fromkeys(run.first.series for run in self.runs))

    def __str__(self) -> str:
        return f"{', '.join(map(str, self.series))} with {len(self.runs)} slices"

    def described_as(self, words: re.Pattern) -> bool:
        return any(words.search(series.description) for series in self.series)

    @property
    def described_as_other(self) -> bool:
        """A coil or a plan may be named in the description of a stack that says, and is, short-axis."""
        short_axis = self.described_as(_SHORT_AXIS_WORDS) and self.lies_in_short_axis
        return self.described_as(_OTHER_SEQUENCES) or (self.described_as(_OTHER_VIEWS) and not short_axis)

    @property
    def lies_in_short_axis(self) -> bool:
        return self.long_axis_cosine > 0.72

    @property
    def long_axis_cosine(self) -> float:
        """Near 1 for a short-axis stack, 0.5 for an axial one, and near 0 for a long-axis one."""
        return abs(float(self.runs[0].first.plane.normal @ _LONG_AXIS))


def choose_stack(study: DicomStudy, wanted: Sequence[str] = ()) -> Stack:
    """The short-axis cine, from the `wanted` series if the study has any. Its notes say what was passed over."""
    chosen = [image for image in study.images if image.series.is_among(wanted)]
    images = chosen or study.images
    reasons = dict.fromkeys((image.series for image in study.images), "not chosen" if chosen else "not a cine")
    reasons |= {image.series: image.other_kind for image in images if image.other_kind}
    cines = [image for image in images if not image.other_kind]
    stacks = _joined([stack for family in _families(cines) for stack in _stacks(family)])

    def narrow(keep: Callable[[Stack], bool], reason: str, unless_none_left: bool) -> None:
        kept = [stack for stack in stacks if keep(stack)]
        if kept or not unless_none_left:
            reasons.update({series: reason for stack in stacks if not keep(stack) for series in stack.series})
            stacks[:] = kept

    narrow(lambda stack: len(stack.runs) >= _LEAST_SLICES, f"fewer than {_LEAST_SLICES} parallel slices", False)
    if not chosen:
        narrow(lambda s: not s.described_as_other, "described as another view or sequence", False)
        narrow(lambda s: s.described_as(_SHORT_AXIS_WORDS) or s.lies_in_short_axis, "not short-axis", True)
    most = max((len(stack.runs) for stack in stacks), default=0)
    narrow(lambda stack: len(stack.runs) >= 0.75 * most, "fewer slices than another stack", True)
    used = [series for stack in stacks for series in stack.series]
    passed_over = [*(f"{series}: {why}" for series, why in reasons.items() if series not in used), *study.passed_over]
    if not stacks:
        raise InputError(
            f"Study {study.uid} of {study.patient} has no short-axis cine stack ({'; '.join(passed_over)}). "
            "Export the cine, or name it with --series."
        )
    if len(stacks) > 1:
        raise InputError(
            f"Study {study.uid} of {study.patient} has stacks that fit equally: {'; '.join(map(str, stacks))}. "
            "Choose one with --series NUMBER."
        )
    stacks[0].notes[:0] = [f"used {stacks[0]}", *(f"passed over {what}" for what in passed_over)]
    own = {image for run in stacks[0].runs for image in run.images}
    stacks[0].others = [image for image in images if image not in own]
    return stacks[0]


def _clusters[Item](items: Iterable[Item], belong_together: Callable[[Item, Item], bool]) -> list[list[Item]]:
    clusters: list[list[Item]] = []
    for item in items:
        home = next((cluster for cluster in reversed(clusters) if belong_together(cluster[0], item)), None)
        clusters.append([item]) if home is None else home.append(item)
    return clusters


def _families(images: Sequence[Image]) -> list[list[Image]]:
    """Images that could be stacked as they are: parallel, on the same grid, and of the same contrast."""
    ordered = sorted(images, key=lambda image: (image.acquired, image.uid, image.frame or 0))
    return _clusters(ordered, lambda one, other: one.contrast == other.contrast and _on_one_grid(one, other))


def _on_one_grid(one: Image, other: Image) -> bool:
    same_pixels = np.abs(np.subtract(one.plane.pixel_mm, other.plane.pixel_mm)).max() < 0.01
    parallel = np.dot(one.plane.orientation, other.plane.orientation) > 2 * _PARALLEL
    return one.plane.shape == other.plane.shape and same_pixels and parallel


def _by_place[Item](items: Sequence[Item], depth: Callable[[Item], float]) -> list[list[Item]]:
    places = _clusters(items, lambda one, other: abs(depth(one) - depth(other)) < SAME_PLACE_MM)
    return sorted(places, key=lambda place: depth(place[0]))


def _stacks(family: list[Image]) -> list[Stack]:
    """Usually one. Two series that each cover the same places are rivals; any other overlap is a repeated slice."""
    normal = family[0].plane.normal
    by_series: dict[Series, list[Run]] = {}
    for place in _by_place(family, lambda image: float(normal @ image.plane.position)):
        for images in _clusters(place, lambda one, other: one.series == other.series):
            by_series.setdefault(images[0].series, []).extend(filter(_is_cine, _runs(images)))
    spans = {series: [run.depth(normal) for run in runs] for series, runs in by_series.items() if runs}
    whole = [series for series, depths in spans.items() if len(depths) >= _LEAST_SLICES]
    rivals = [one for one in whole if any(one != other and _overlap(spans[one], spans[other]) > 0.7 for other in whole)]
    common = [run for series, runs in by_series.items() if series not in rivals for run in runs]
    candidates = [common + by_series[series] for series in rivals] or [common]
    return [_latest_at_each_place(runs, normal) for runs in candidates if runs]


def _joined(stacks: list[Stack]) -> list[Stack]:
    """Slices that were acquired on another grid join the larger stack that they continue."""
    joined: list[Stack] = []
    for stack in sorted(stacks, key=lambda stack: -len(stack.runs)):
        if home := next((larger for larger in joined if _continues(larger, stack)), None):
            whole = _latest_at_each_place([*home.runs, *stack.runs], home.runs[0].first.plane.normal)
            home.runs, home.notes = whole.runs, [*home.notes, *stack.notes, *whole.notes]
        else:
            joined.append(stack)
    return joined


def _continues(larger: Stack, stack: Stack) -> bool:
    one, other = larger.runs[0].first, stack.runs[0].first
    if len(larger.runs) < 2 or one.contrast != other.contrast or abs(one.plane.normal @ other.plane.normal) < _PARALLEL:
        return False
    if larger.described_as_other != stack.described_as_other or _on_one_grid(one, other):
        return False
    own, added = (np.array([run.depth(one.plane.normal) for run in each.runs]) for each in (larger, stack))
    step = np.abs(np.diff(own)).min()
    on_lattice = np.abs((added - own[0] + step / 2) % step - step / 2).max() < 2 * SAME_PLACE_MM
    new = np.abs(added[:, None] - own).min(1) > step / 2
    return bool(on_lattice and new.mean() >= 0.5)


def _overlap(one: Sequence[float], other: Sequence[float]) -> float:
    return (min(max(one), max(other)) - max(min(one), min(other))) / (np.ptp([*one, *other]) or 1)


def _latest_at_each_place(runs: list[Run], normal: np.ndarray) -> Stack:
    stack = Stack([])
    for number, place in enumerate(_by_place(runs, lambda run: run.depth(normal)), start=1):
        stack.runs.append(max(place, key=lambda run: min(image.acquired for image in run.images)))
        if len(place) > 1:
            stack.notes.append(f"slice {number} was repeated; took the later one, in {stack.runs[-1].first.series}")
    return stack


def _moment(image: Image) -> tuple[float, float]:
    return image.trigger_ms or 0.0, image.temporal_index


def _runs(images: list[Image]) -> list[Run]:
    """One series' images at one place, given in the order of acquisition. A repeat starts its clock again."""
    moments = [_moment(image) for image in images]
    if len(set(moments)) == 1:
        # With no times at all, the instance numbers are all that is left. With one time, it is not a cine.
        return [Run(sorted(images, key=lambda image: image.acquired[-1]))] if images[0].trigger_ms is None else []
    starts = [0, *(n for n in range(1, len(images)) if moments[n] <= moments[n - 1]), len(images)]
    passes = [(moments[start], moments[end - 1], images[start:end]) for start, end in pairwise(starts)]
    even = min(len(run) for *_, run in passes) >= max(_LEAST_PHASES_OF_A_REPEAT, len(images) / len(passes) / 2)
    numbered = len({image.acquired for image in images}) == len(images)
    if even and numbered and max(first for first, _, _ in passes) < min(last for _, last, _ in passes):
        return [Run(run) for *_, run in passes]
    by_moment = _clusters(images, lambda one, other: _moment(one) == _moment(other))
    by_moment.sort(key=lambda repeats: _moment(repeats[0]))
    count = max(map(len, by_moment))
    return [Run([repeats[max(-back, -len(repeats))] for repeats in by_moment]) for back in range(count, 0, -1)]


def _is_cine(run: Run) -> bool:
    one_echo = np.ptp([image.echo_ms for image in run.images]) < 0.5
    return len(run.images) > 1 and bool(one_echo) and _moment(run.images[-1])[0] < _LONGEST_HEARTBEAT_MS
