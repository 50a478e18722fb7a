"""The sections that show one model's scores on one site."""

from functools import singledispatch

from ..data.label_order import STRUCTURES
from ..evaluation.segmentation import SegmentationScorer
from . import figures
from .page import Picture, Section


@singledispatch
def score_sections(scorer: object, subject: str) -> list[Section]:
    """`subject` says who was scored."""
    raise TypeError(f"No report is registered for {type(scorer).__name__}.")


@score_sections.register
def _segmentation(scorer: SegmentationScorer, subject: str) -> list[Section]:
    summary = scorer.summary()
    table = [["Score", "Mean", *(name.upper() for name in STRUCTURES)]]
    for score, title in (("dice", "Dice"), ("hd95_mm", "HD95 (mm)")):
        if score in summary:
            table.append([title, summary[score], *(summary[f"{score}_{name}"] for name in STRUCTURES)])
    text = (
        f"{summary['volumes']} volumes of {summary['patients']} patients, scored in 3-D from whole images. "
        f"Missed structures: {summary['missed_structures']}. Each counts as Dice 0, with the volume's diagonal as HD95."
    )
    ranked = sorted(range(len(scorer.rows)), key=lambda index: -scorer.rows[index]["dice"])
    pictures = []
    for rank, index in (("Best", ranked[0]), ("Median", ranked[len(ranked) // 2]), ("Worst", ranked[-1])):
        row, preview = scorer.rows[index], scorer.previews[index]
        outlines = {"label": preview.true, "model": preview.predicted}
        grid = figures.image_grid(dict.fromkeys(outlines, preview.image), outlines, inches=1.1)
        pictures.append(Picture.of(grid, f"{rank}: {row['patient']} {row['phase']}, Dice {row['dice']:.3f}."))
    return [Section(f"Scores on {subject}", f"{text} {figures.CONTOUR_KEY}", table, pictures)]
