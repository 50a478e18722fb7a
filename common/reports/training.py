"""The sections of a training report that every bundle has."""

from collections.abc import Mapping, Sequence

from ..folder.lineage import Lineage, LineageStep
from ..folder.training_record import Progress
from . import figures
from .page import Picture, Section

_VALIDATION = {"val_before": "Val {} before this step", "val_after": "Val {} after this step"}

History = Sequence[Mapping[str, float]]


def finding_title(code: str, titles: Mapping[str, str]) -> str:
    """A code may end in a dot and a detail. A user's own method is shown by its code."""
    kind, _, detail = code.partition(".")
    return known[kind].format(detail) if kind in (known := {**_VALIDATION, **titles}) else code


def learning_curves(histories: Mapping[str, History]) -> list[Picture]:
    """A picture for each quantity, with a line for each history that has it. Single points make no curve."""
    quantities: dict[str, dict[str, figures.Curve]] = {}
    for name, history in histories.items():
        for quantity in dict.fromkeys(key for epoch in history for key in epoch if key != "epoch"):
            known = [epoch for epoch in history if quantity in epoch]
            curve = [epoch["epoch"] for epoch in known], [epoch[quantity] for epoch in known]
            quantities.setdefault(quantity.replace("_", " "), {})[name] = curve
    return [
        Picture.exportable(figures.curves(lines, "epoch", quantity), f"{quantity.capitalize()}: {', '.join(lines)}.")
        for quantity, lines in quantities.items()
        if any(len(epochs) > 1 for epochs, _ in lines.values())
    ]


def lineage_table(lineage: Lineage) -> list[list[object]]:
    steps: list[list[object]] = [["Step", "Site", "Trained", "Method", "Train patients", "Train images"]]
    for number, step in enumerate(lineage.steps, start=1):
        counts = (train.patients, train.images) if (train := step.counts.get("train")) else ("", "")
        steps.append([number, step.site, step.trained, step.method, *counts])
    return steps


def training_sections(
    lineage: Lineage, trainers: Mapping[str, Progress], findings: Mapping[str, float], titles: Mapping[str, str]
) -> list[Section]:
    speeds = [[f"Images per second, {name}", round(t.images_per_second)] for name, t in trainers.items() if t.history]
    found = [[finding_title(code, titles), value] for code, value in findings.items()]
    curves = learning_curves({name: trainer.history for name, trainer in trainers.items()})
    return [
        Section("Lineage", "; under ".join([f"Model {lineage.hash}", *lineage.licenses]), lineage_table(lineage)),
        Section("This step", table=[["Figure", "Value"], *found, *speeds]),
        *_audit(lineage.steps[-1]),
        *_membership(lineage.steps[-1]),
        *([Section("Learning curves", pictures=curves)] if curves else []),
    ]


def _audit(step: LineageStep) -> list[Section]:
    text = step.generator_withheld or "The generator goes into the model folder."
    if not (audit := step.audit):
        return [Section("Privacy audit", text)] if step.generator_withheld else []
    kinds = {
        f"Real: {audit.reference}": audit.real,
        "Painted from training label maps": audit.from_training_labels,
        "Painted from val label maps": audit.from_held_out_labels,
    }
    header = ["Slices", "Median likeness to the nearest training slice", "Largest", "Share of copies"]
    rows = [[title, found.median, found.largest, found.copy_share] for title, found in kinds.items() if found]
    if test := audit.discriminator:
        text += f" The discriminator tells training from val patients with an AUC of {test.auc} (p = {test.p})"
        text += ", so it stays on site." if test.tells_patients else "."
    return [Section("Privacy audit", text, [header, *rows])]


def _membership(step: LineageStep) -> list[Section]:
    sentences, table = [step.withheld] if step.withheld else [], list[list[object]]()
    if bound := step.privacy:
        sentences.append(f"The share is differentially private with epsilon {bound.epsilon} at delta {bound.delta}.")
    if audit := step.membership:
        sentences.append(
            f"Attacks tried to tell {audit.members} training patients from {audit.non_members} others "
            f"({audit.reference}). Guessing gives an AUC of 0.5, give or take {audit.standard_error}."
        )
        sentences += ["This model shows who was trained on."] if audit.leaks else []
        table = [["Attack", "AUC"], *([name.replace("_", " "), auc] for name, auc in audit.attacks.items())]
    return [Section("Privacy", " ".join(sentences), table)] if sentences else []
