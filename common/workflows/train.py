"""The one operation: a model folder (optional) and one site's data give a new model folder and a report."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from ..data.sites import Site
from ..methods.base import Step
from ..reports import training as training_report
from ..reports.page import write_report
from ..reports.scores import score_sections
from ..state.folder import WEIGHTS, Draft
from ..training.engine import SeededTrainer
from ..training.evaluator import CaseEvaluator
from ..training.generator_trainer import GeneratorTrainer
from ..training.trainer import ContinualTrainer
from . import paths

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    model_dir: Path
    seconds: float
    trainers: Mapping[str, SeededTrainer]


class Turn:
    """One site's turn with a model: where it comes from, where it goes, and what the lineage says of it."""

    def __init__(
        self,
        model: str,
        site: Site,
        site_name: str | None,
        model_dir: str | None,
        from_scratch: bool,
        output_dir: str | None,
        record: Mapping[str, Any],
    ) -> None:
        self._started = time.perf_counter()
        self.model, self.site, self._record = model, site, dict(record)
        self.parent = paths.parent_folder(model_dir, from_scratch)
        # A generator can also be added to a segmenter's folder.
        if self.parent and (model, self.parent.lineage.model) != ("generator", "segmenter"):
            self.parent.require(model)
        site.require("train")
        self.output = paths.output_folder(output_dir, model_dir)
        self._destination = paths.new_model_path(self.output)
        self.draft = Draft(model, self._record.pop("components"), self.parent)
        self.site_name = str(site_name or "") or f"site-{len(self.draft.lineage.steps) + 1}"

    def finish(self, trainers: Mapping[str, SeededTrainer], findings: Mapping[str, float], sections: list) -> Trained:
        counts = {
            split: {"patients": len({case.patient for case in cases}), "images": len(cases)}
            for split in ("train", "val")
            for cases in [self.site.split(split)]
        }
        step = {"site": self.site_name, "trained": self.model, **self._record, "counts": counts}
        self.draft.write(self._destination, step)
        trained = Trained(self._destination, time.perf_counter() - self._started, trainers)
        overview = training_report.sections(self.draft.lineage, trainers, findings)
        report = write_report(self.output, f"Training at {self.site_name}", overview + sections, self.site.synthetic)
        for name, trainer in trainers.items():
            log.info("The %s trained at %.0f images per second", name, trainer.samples_per_second)
        log.info("Finished in %.0f s. Model: %s. Report: %s", trained.seconds, trained.model_dir, report)
        return trained


def train(
    turn: Turn,
    trainer: ContinualTrainer,
    validator: CaseEvaluator,
    first_weights: Callable[[nn.Module], None] | None = None,
) -> Trained:
    """
    Args:
        first_weights: fills the network at the first site, for instance from ImageNet.
    """
    network, methods = trainer.network, trainer.methods
    if turn.parent:
        turn.parent.load(network)
    elif first_weights:
        first_weights(network)
    log.info("Training on %d images", len(trainer.batches.samples))
    validator.keep_in_memory()
    step = Step(
        turn.site_name,
        network,
        trainer.batches,
        trainer.hardware,
        turn.parent,
        turn.draft,
        turn.output / "logs",
        methods,
    )
    step.trainers[turn.model] = trainer
    with step.until_trained:
        if turn.parent:
            _validate(validator, step, "before")
        for method in methods:
            method.prepare(step)
        for method in methods:
            method.before_training(step)
        trainer.fit(turn.model, step.log_dir / turn.model)
    for method in methods:
        method.after_training(step)
    _validate(validator, step, "after")
    turn.draft.describe(turn.model)
    turn.draft.put(WEIGHTS, network.state_dict())
    for method in methods:
        method.hand_over(step)
    scorer = validator.recorder
    return turn.finish(step.trainers, step.findings, score_sections(scorer, "val patients") if scorer.rows else [])


def train_generator(turn: Turn, trainer: GeneratorTrainer) -> Trained:
    trainer.learn_site(turn.draft, turn.site_name, turn.output / "logs")
    return turn.finish({"generator": trainer}, {}, [training_report.painted_samples(trainer)])


def _validate(validator: CaseEvaluator, step: Step, when: str) -> None:
    validator.run()
    for name, value in validator.recorder.curve_scores().items() if validator.recorder.rows else ():
        step.findings[f"Val {name} {when} this step"] = value
        log.info("Val %s %s this step: %.4f", name, when, value)
