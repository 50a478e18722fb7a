"""What the headers show to be missing from a stack."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from .....flags import Flag
from .....io.dicom_stacks.index import Image
from ...flags import Fault
from .stacks import SAME_PLACE_MM, Run, Stack

_GAP = 1.5  # of the usual step, in time or between slices
_SHORTEST_HEARTBEAT_MS = 400
# Prospective gating leaves out the last tenth or two.
_LEAST_SHARE_OF_HEARTBEAT = 0.7
_NEARLY_PARALLEL = np.cos(np.radians(20))
_NAMED = 3


def some_of(names: Iterable[object]) -> str:
    listed = list(map(str, names))
    return ", ".join(listed[:_NAMED]) + (f" and {len(listed) - _NAMED} more" if len(listed) > _NAMED else "")


def _usual(steps: np.ndarray) -> float:
    """Their lower quartile, since what is missing only ever makes steps longer."""
    return float(np.quantile(steps, 0.25, method="lower"))


def holes_in_time(times_ms: Sequence[float], heartbeat_ms: float = 0, counted: bool = False) -> str:
    """What shows that these trigger times do not fill a heartbeat, if anything. A header may have `counted` them."""
    steps = np.diff(times_ms)
    step = _usual(steps)
    covered = times_ms[-1] - times_ms[0] + step
    if not counted and steps.max() > _GAP * step:
        return f"there is none for {steps.max():.0f} ms after {times_ms[int(steps.argmax())]:.0f} ms"
    if not counted and times_ms[0] > _GAP * step:
        return f"the first is at {times_ms[0]:.0f} ms"
    if covered < (_LEAST_SHARE_OF_HEARTBEAT * heartbeat_ms or _SHORTEST_HEARTBEAT_MS):
        return f"they cover only {covered:.0f} ms" + (f" of a heartbeat of {heartbeat_ms:.0f}" if heartbeat_ms else "")
    return ""


def _is_coarser(run: Run, fullest: Run) -> bool:
    """Whether `run` spans the same heartbeat in fewer, longer steps."""
    own, other = ([image.trigger_ms or 0 for image in each.images] for each in (run, fullest))
    step, usual = _usual(np.diff(own)), _usual(np.diff(other))
    return step > 1.02 * usual and step * len(own) > 0.9 * usual * len(other)


def _lost_phases(run: Run, fullest: Run, slices: int) -> str:
    count, stated = len(run.images), max(image.stated_phases for image in run.images)
    # Some scanners count the whole stack there.
    if count < stated != count * slices:
        return f"{count} of {stated} are there"
    if count != stated and count < len(fullest.images) and not _is_coarser(run, fullest):
        return f"{count} of {len(fullest.images)} are there"
    times = [image.trigger_ms for image in run.images if image.trigger_ms is not None]
    if len(set(times)) == count:
        return holes_in_time(times, run.first.heartbeat_ms, counted=count == stated)
    indices = [image.temporal_index for image in run.images]
    return f"{count} of {indices[-1]:.0f} are there" if len(set(indices)) == count < indices[-1] else ""


def missing_images(stack: Stack, depths: np.ndarray) -> list[Flag]:
    """Between the stack's ends. `depths` are those of its runs."""
    return [*_missing_phases(stack), *_missing_slices(stack, depths)] or _unused_numbers(stack)


def _missing_phases(stack: Stack) -> list[Flag]:
    fullest = max(stack.runs, key=lambda run: len(run.images))
    found = {place: why for place, run in enumerate(stack.runs) if (why := _lost_phases(run, fullest, len(stack.runs)))}
    if not found:
        return []
    place, why = next(iter(found.items()))
    slices = "every slice" if len(found) == len(stack.runs) else f"slice {some_of(place + 1 for place in found)}"
    return [Fault.PHASES_MISSING(f" from {slices}: beside {stack.runs[place].first.path.name}, {why}")]


def _missing_slices(stack: Stack, depths: np.ndarray) -> list[Flag]:
    usual = _usual(gaps := np.diff(depths))
    names = [run.first.path.name for run in stack.runs]
    return [
        Fault.SLICES_MISSING(f": {names[n]} and {names[n + 1]} are {gaps[n]:.1f} mm apart, and others {usual:.1f}")
        for n in np.flatnonzero(gaps > _GAP * usual)[:_NAMED]
    ]


def _numbering(stack: Stack) -> list[range] | None:
    """Each run's instance numbers, where the stack counts its images through in a regular way."""
    numbers = [[image.instance for image in run.images] for run in stack.runs]
    ranges = [range(own[0], own[-1] + 1, max(1, own[1] - own[0])) for own in numbers]
    regular = all(list(span) == own for span, own in zip(ranges, numbers, strict=True))
    distinct = len({span.start for span in ranges}) == len(ranges)
    return ranges if regular and distinct else None


def _other_numbers(stack: Stack) -> set[int]:
    return {image.instance for image in stack.others if image.series in stack.series}


def _unused_numbers(stack: Stack) -> list[Flag]:
    """Images that were dropped evenly leave a stack that is regular in space and time, but not in its numbers."""
    ranges, others = _numbering(stack), _other_numbers(stack)
    if not ranges or len(stack.series) > 1 or ranges[0].step != 1:
        return []
    if stack.runs[0].first.stated_images == sum(map(len, ranges)):
        return []
    ordered = sorted(ranges, key=lambda span: span.start)
    # Some exports number a slice's images from 101, the next one's from 201, and so on.
    gaps = [a.stop for a, b in pairwise(ordered) if a.stop < b.start and (b.start - a.start) % 100]
    holes = [number for number in gaps if number not in others]
    if len(holes) < len(ranges) - 1:
        return []
    return [Fault.IMAGES_MISSING(stack.series[0], some_of(holes))]


def lost_ends(stack: Stack, depths: np.ndarray, unreadable: Sequence[Path]) -> dict[int, str]:
    """For the first (0) and the last (-1) slice, what shows that the acquisition went on beyond it."""
    first, phases = stack.runs[0].first, len(stack.runs[0].images)
    count = sum(len(run.images) for run in stack.runs) + len(_other_numbers(stack))
    ranges, lost = _numbering(stack), {}
    if len(unreadable) >= phases and first.stated_images != count:
        lost = dict.fromkeys((0, -1), "a whole slice may be unreadable")
    if first.stated_images > count and first.stated_images % phases == 0:
        lost = dict.fromkeys((0, -1), f"only {count} of the {first.stated_images} images that were acquired are there")
    if ranges and ranges[0].step == 1 and first.stated_images != count:
        low, high = (0, -1) if ranges[0].start < ranges[-1].start else (-1, 0)
        before = min(span.start for span in ranges) - 1
        # Several series may be numbered through with the rest of their study.
        used = _other_numbers(stack) if len(stack.series) == 1 else {image.instance for image in stack.others}
        if before > 0 and before % phases == 0 and before % 100 and before not in used:
            lost[low] = f"{stack.runs[low].first.series} has no images 1 to {before}"
        if before == 0 and len(stack.series) == 1:
            lost.pop(low, None)
        if ranges[high][-1] == first.stated_images:
            lost.pop(high, None)
    elif ranges and ranges[0].step > len(ranges) and not _other_numbers(stack):
        lost = dict.fromkeys((0, -1), f"{first.series} is numbered for {ranges[0].step} slices")
    return lost | _first_breath_holds(stack) | _left_beyond(stack, depths)


def _first_breath_holds(stack: Stack) -> dict[int, str]:
    """Siemens ends the description of each slice's series with _b1, _b2 and so on."""
    numbers = [int(n[1]) for run in stack.runs if (n := re.search(r"_b(\d+)$", run.first.series.description))]
    if len(set(numbers)) < len(stack.runs) or min(numbers) <= 1 or min(numbers) not in (numbers[0], numbers[-1]):
        return {}
    return {0 if numbers[0] < numbers[-1] else -1: f"the series begin at _b{min(numbers)}"}


def _left_beyond(stack: Stack, depths: np.ndarray) -> dict[int, str]:
    """Images that continue the stack and could not join it, such as tilted slices."""
    first, own = stack.runs[0].first, stack.series
    normal, reach = first.plane.normal, 2.5 * np.diff(depths).min()

    def depth(image: Image) -> float:
        return float(normal @ image.plane.to_patient(np.array(image.plane.shape[::-1]) / 2))

    parallel = (image for image in stack.others if abs(image.plane.normal @ normal) > _NEARLY_PARALLEL)
    alike = [(image, depth(image)) for image in parallel if image.contrast == first.contrast]
    low, high = depths[0] - SAME_PLACE_MM, depths[-1] + SAME_PLACE_MM
    rivals = {image.series for image, at in alike if low < at < high}
    return {
        0 if at < low else -1: f"{image.path.name} of {image.series} lies beyond it, and does not fit the stack"
        for image, at in alike
        if (image.series in own or (image.trigger_ms and image.series not in rivals))
        and (low - reach < at < low or high < at < high + reach)
    }
