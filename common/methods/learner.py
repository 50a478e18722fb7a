"""What turns one site's data into the next model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import nn

from .. import log
from ..engine.evaluator import CaseEvaluator
from ..engine.scorer import Scorer
from ..engine.trainer import ContinualTrainer
from ..errors import InputError
from ..evaluation.membership import membership_audit
from ..folder.lineage import WEIGHTS
from ..folder.model_folder import ModelFolder
from ..folder.training_record import Progress, Trained
from ..io.cache import LabelledCases
from ..networks.site_blend import settle, sites_of
from ..reports.page import Section
from .base import Method, NetworkStep, Step
from .importance import coarsen_inherited

_AUDITED_CASES = 60


class Learner(ABC):
    dataset: LabelledCases

    def content(self) -> str:
        """A digest of the training images, by which a killed run is known again."""
        log.info("Training on %d images", len(self.dataset.samples))
        return self.dataset.samples.digest

    @abstractmethod
    def learn(self, step: Step) -> list[Section]:
        """Fill `step.draft`, and give sections for the report."""


@dataclass
class NetworkLearner(Learner):
    """Trains the network by gradient steps, with every hook of its methods.

    Args:
        first_weights: fills the network at the first site, for instance from ImageNet.
        val_cases: the most cases to validate on, which are held in memory.
        same_as: a model that was trained on this first site already. Only the methods' state is added to its weights.
        exact_importance: store an importance for each weight, as the papers do, though that shows who was trained on.
    """

    trainer: ContinualTrainer[Method]
    validator: CaseEvaluator[Scorer]
    first_weights: Callable[[nn.Module], None] | None = None
    val_cases: int | None = None
    same_as: Path | None = None
    exact_importance: bool = False

    def __post_init__(self) -> None:
        self.dataset = self.trainer.batches.dataset

    def learn(self, begun: Step) -> list[Section]:
        trainer, model = self.trainer, begun.draft.lineage.model
        network, methods, hardware = trainer.network, trainer.methods, trainer.hardware
        step = NetworkStep(**vars(begun), batches=trainer.batches, network=network, hardware=hardware, methods=methods)
        step.exact_importance, step.progress[model] = self.exact_importance, trainer.progress
        self.validator.keep_in_memory(self.val_cases)
        if step.parent:
            step.parent.load(network)
            self.validator.run()
            step.record_scores(self.validator.recorder, "before")
        elif self.same_as:
            self._take_over(step, ModelFolder(self.same_as))
        elif self.first_weights:
            self.first_weights(network)
        blended = settle(network)
        with step.until_trained:
            for method in methods:
                method.prepare(step)
            for method in methods:
                method.before_training(step)
            trainer.fit(model, step.log_dir, step.checkpoints)
        for method in methods:
            method.after_training(step)
        for method in methods:
            network = self.validator.network = method.stored_network(step, network)
        self.validator.run()
        step.record_scores(scorer := self.validator.recorder, "after")
        step.draft.describe(model)
        described = step.draft.lineage.components[model]
        if ((sites := sites_of(network)) or blended) and not described.custom:
            described.arguments["sites"] = len(sites.centres) if sites else 0
        step.draft.put(WEIGHTS, network.state_dict())
        if not self.exact_importance:
            coarsen_inherited(step.draft)
        for method in methods:
            method.hand_over(step)
        if scorer.certainties():
            self._audit_outputs(step, scorer)
        return scorer.sections("val patients") if scorer.rows else []

    def _take_over(self, step: NetworkStep, same: ModelFolder) -> None:
        same.load(step.network)
        if same.lineage.components["preprocessing"] != step.draft.lineage.components["preprocessing"]:
            raise InputError(f"{same.path} has another preprocessing. Give the preset and the site that it came from.")
        done = Trained.found_in(same.path.parent)
        progress = done.trainers[same.lineage.model] if done else Progress(finished=True)
        self.trainer.progress.load_state_dict(progress.state_dict())
        if same.lineage.licenses:
            step.remarks["license"] = "; ".join(same.lineage.licenses)

    def _audit_outputs(self, step: Step, strangers: Scorer) -> None:
        """Is the network surer of its training patients than of the val patients?"""
        (evaluator := self.validator.over(self.dataset)).keep_in_memory(_AUDITED_CASES)
        evaluator.run()
        both = strangers.pooled([evaluator.recorder, strangers])
        is_member = np.arange(len(both.rows)) < len(evaluator.recorder.rows)
        patients = [row["patient"] for row in both.rows]
        audit = membership_audit({"outputs": both.certainties()}, patients, is_member, "val patients")
        step.remarks["membership"] = audit
        if audit.leaks:
            log.warning("This network's outputs show who was trained on (AUC %s). See docs/privacy.md.", audit.auc)
