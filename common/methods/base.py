"""What a continual-learning method may do, and what it is told."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from torch import Tensor, nn

from .. import log
from ..batch import Batch
from ..engine.checkpoints import Checkpoints
from ..engine.hardware import Hardware
from ..engine.loader import Batches
from ..engine.scorer import Scorer
from ..folder.model_folder import FolderBuilder, ModelFolder
from ..folder.training_record import Progress


@dataclass
class Step:
    """One site's update."""

    site_name: str
    draft: FolderBuilder
    """The next model folder. It takes the state that the next site needs."""
    log_dir: Path
    checkpoints: Checkpoints
    progress: dict[str, Progress] = field(default_factory=dict)
    """Of every trainer that ran, for the report."""
    findings: dict[str, float] = field(default_factory=dict)
    """Figures about the step, for the report, by a short code."""
    remarks: dict[str, object] = field(default_factory=dict)
    """Entries for the step in the lineage. They leave the site."""

    @property
    def parent(self) -> ModelFolder | None:
        """The folder that this step continues; None at the first site."""
        return self.draft.parent

    def record_scores(self, scorer: Scorer, when: Literal["before", "after"]) -> None:
        for name, value in scorer.curve_scores().items() if scorer.rows else ():
            self.findings[f"val_{when}.{name}"] = value
            log.info("Val %s %s this step: %.4f", name, when, value)


@dataclass(kw_only=True)
class NetworkStep(Step):
    """A step that trains the task's network."""

    batches: Batches
    network: nn.Module
    hardware: Hardware
    methods: Sequence["Method"]
    exact_importance: bool = False
    """Whether an importance for each weight may leave the site."""
    until_trained: ExitStack = field(default_factory=ExitStack)
    """Closed when training ends: the place for a module hook's handle."""

    @property
    def number(self) -> int:
        """How many steps have trained the network, this one included."""
        return 1 + len(self.draft.lineage.trainings)


class Method:
    """Does nothing, which is fine-tuning. A method overrides the hooks that it needs; they run in this order."""

    idle_at_first_site = False
    """True if the method does nothing at the first site until `hand_over`. An experiment then trains that site once."""

    def prepare(self, step: NetworkStep) -> None:
        """`step.network` is the parent's, untouched by any method: the time to copy or measure it."""

    def before_training(self, step: NetworkStep) -> None:
        """Add hooks to the network, or freeze parts of it."""

    def extra_batches(self, batch: Batch) -> list[Batch]:
        """More to learn from beside `batch`, in the same forward pass."""
        return []

    def training_logits(self, logits: Tensor) -> Tensor:
        """The logits as the supervised loss should see them."""
        return logits

    def extra_loss(self, images: Tensor, logits: Tensor) -> Tensor | None:
        return None

    def after_backward(self) -> None:
        """Read the loss's own gradients."""

    def before_update(self) -> None:
        """Change the gradients."""

    def after_update(self) -> None:
        """The optimiser has moved the weights."""

    def state_dict(self) -> dict:
        """What the method gathers during training, for a checkpoint. All before training is run again on resuming."""
        return {}

    def load_state_dict(self, state: dict) -> None:
        """Take back what `state_dict` gave."""

    def after_training(self, step: NetworkStep) -> None:
        """Change the weights for the last time."""

    def stored_network(self, step: NetworkStep, trained: nn.Module) -> nn.Module:
        """What goes into `model.pt`, and is validated. `step.network` stays as it is."""
        return trained

    def hand_over(self, step: NetworkStep) -> None:
        """The weights are final. Put state into `step.draft`."""
