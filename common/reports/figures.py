"""The plots that several reports use."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

CLASS_COLOURS = ("#ff5252", "#5ee65e", "#40a9ff", "#ffd740", "#e040fb", "#18ffff")
"""Of the classes after the background."""

type Names = Sequence[str]
type Limits = tuple[float, float] | None
type Images = Sequence[np.ndarray] | np.ndarray
type Curve = tuple[Sequence[float], Sequence[float]]


def plot(width: float = 4.6, height: float = 3.2) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots()


def literal(text: str) -> str:
    """Users' text, which matplotlib would otherwise read as mathematics."""
    return text.replace("$", r"\$")


def heat_map(
    values: ArrayLike,
    rows: Names,
    columns: Names,
    axis_titles: Names,
    number_format: str,
    limits: Limits = None,
    higher_is_better: bool = True,
) -> Figure:
    cells = np.array(values, dtype=float)
    figure, axes = plot(1.6 + 0.85 * len(columns), 1.3 + 0.55 * len(rows))
    low, high = limits or (None, None)
    image = axes.imshow(cells, cmap="Blues" if higher_is_better else "Blues_r", vmin=low, vmax=high, aspect="auto")
    for (row, column), value in np.ndenumerate(cells):
        dark = np.isfinite(value) and sum(image.to_rgba(np.array([value]))[0, :3]) < 1.7
        text = format(value, number_format) if np.isfinite(value) else "n/a"
        axes.text(column, row, text, ha="center", va="center", color="white" if dark else "black")
    axes.set_xticks(range(len(columns)), map(literal, columns), rotation=20, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(rows)), map(literal, rows))
    axes.set(ylabel=axis_titles[0], xlabel=axis_titles[1])
    return figure


def curves(lines: Mapping[str, Curve], x_title: str, y_title: str, colours: Sequence[str] = ()) -> Figure:
    figure = Figure(figsize=(4.6, 3.2))  # with fixed margins, since fitting them takes longer than the drawing
    axes = figure.subplots(gridspec_kw={"left": 0.18, "right": 0.97, "bottom": 0.15, "top": 0.94})
    if colours:
        axes.set_prop_cycle(color=colours)
    handles = [axes.plot(x, y, marker="." if len(x) < 30 else None)[0] for x, y in lines.values()]
    axes.set(xlabel=x_title, ylabel=y_title)
    axes.grid(alpha=0.3)
    if len(lines) > 1:
        axes.legend(handles, map(literal, lines), fontsize="small")
    return figure


def histograms(counts: Mapping[str, np.ndarray]) -> Figure:
    """Of intensities from 0 to 1, in bins of equal width."""
    lines = {name: ((np.arange(len(own)) + 0.5) / len(own), own / own.sum()) for name, own in counts.items()}
    figure = curves(lines, "intensity", "share of pixels")  # type: ignore[arg-type]
    figure.axes[0].set_yscale("log")
    return figure


def bland_altman(panels: Mapping[str, tuple[np.ndarray, float, Sequence[float]]]) -> Figure:
    """For each title: pairs of measurements, their bias, and the limits of agreement."""
    figure = Figure(figsize=(11, 2.3 * -(-len(panels) // 5)))
    figure.subplots_adjust(left=0.04, right=0.99, top=0.92, bottom=0.1, wspace=0.3, hspace=0.4)
    for number, (title, (pairs, bias, limits)) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(-(-len(panels) // 5), 5, number)
        axes.scatter(pairs.mean(1), pairs[:, 0] - pairs[:, 1], s=12)
        axes.set_title(title, fontsize="medium", y=1)
        axes.locator_params(nbins=4)
        for level, style in ((bias, "-"), *((limit, "--") for limit in limits)):
            axes.axhline(level, color="grey", linestyle=style, linewidth=1)
    return figure


def image_grid(
    rows: Mapping[str, Images], outlines: Mapping[str, Images] | None = None, inches: float = 1.15
) -> Figure:
    """Titled rows of grey images, with the contours of the masks in `outlines` under the same titles."""
    columns = max(map(len, rows.values()))
    figure = Figure(figsize=(0.25 + inches * columns, inches * len(rows)))
    left = 0.25 / figure.get_figwidth()
    layout = {"left": left, "right": 1, "bottom": 0, "top": 1, "wspace": 0.02, "hspace": 0.02}
    grid = figure.subplots(len(rows), columns, squeeze=False, gridspec_kw=layout)
    for line, (title, images) in zip(grid, rows.items(), strict=True):
        white = np.percentile(np.concatenate([image.ravel() for image in images]), 99.5)
        line[0].text(-0.03, 0.5, literal(title), transform=line[0].transAxes, rotation=90, ha="right", va="center")
        for column, axes in enumerate(line):
            axes.axis("off")
            if column < len(images):
                axes.imshow(images[column], cmap="gray", vmin=0, vmax=white or 1)
            if outlines and title in outlines:
                _outline(axes, outlines[title][column])
    return figure


def _outline(axes: Axes, mask: np.ndarray) -> None:
    for value in np.unique(mask[mask > 0])[::-1]:
        colour = CLASS_COLOURS[(value - 1) % len(CLASS_COLOURS)]
        axes.contour(mask == value, levels=[0.5], colors=colour, linewidths=0.9)
