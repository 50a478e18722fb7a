"""The sections of a training report that every bundle has."""

from collections.abc import Mapping, Sequence

import torch

from ..state.lineage import Lineage
from ..training.engine import SeededTrainer
from ..training.generator_trainer import GeneratorTrainer
from . import figures
from .page import Picture, Section

History = Sequence[Mapping[str, float]]


def learning_curves(histories: Mapping[str, History]) -> list[Picture]:
    """A picture for each quantity, with a line for each history that has it."""
    quantities: dict[str, dict[str, figures.Curve]] = {}
    for name, history in histories.items():
        for quantity in dict.fromkeys(key for epoch in history for key in epoch if key != "epoch"):
            known = [epoch for epoch in history if quantity in epoch]
            curve = [epoch["epoch"] for epoch in known], [epoch[quantity] for epoch in known]
            quantities.setdefault(quantity.replace("_", " "), {})[name] = curve
    return [
        Picture.of(figures.curves(lines, "epoch", quantity), f"{quantity.capitalize()}: {', '.join(lines)}.")
        for quantity, lines in quantities.items()
    ]


def sections(lineage: Lineage, trainers: Mapping[str, SeededTrainer], findings: Mapping[str, float]) -> list[Section]:
    steps = [
        [number, step["site"], step["trained"], step["method"], *step["counts"]["train"].values()]
        for number, step in enumerate(lineage.steps, start=1)
    ]
    header = ["Step", "Site", "Trained", "Method", "Train patients", "Train images"]
    speeds = [[f"Images per second, {name}", round(trainer.samples_per_second)] for name, trainer in trainers.items()]
    return [
        Section("Lineage", f"Model {lineage.hash}", [header, *steps]),
        Section("This step", table=[["Figure", "Value"], *findings.items(), *speeds]),
        Section("Learning curves", pictures=learning_curves({name: t.history for name, t in trainers.items()})),
    ]


@torch.no_grad()
def painted_samples(trainer: GeneratorTrainer) -> Section:
    batch = next(trainer.batches.plain(limit=8))
    first, second = (trainer.generator(trainer.generator.condition(batch.label)) for _ in range(2))
    rows = {"real": batch.image, "synthetic": first, "again": second}
    grid = figures.image_grid({title: images[:, 0].cpu().numpy() for title, images in rows.items()})
    return Section("The generator", pictures=[Picture.of(grid, "Training slices, and their label maps painted twice.")])
