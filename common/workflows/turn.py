"""One site's turn with a model: where it comes from, where it goes, and how a killed run goes on."""

import hashlib
import json
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..data.loader import Batches
from ..errors import Diverged, reading
from ..methods.base import Step
from ..reports import training as training_report
from ..reports.files import write_json
from ..reports.page import Section, notice, write_report
from ..state.folder import LINEAGE, Draft, ModelFolder
from ..training.checkpoints import Checkpoints
from . import paths

log = logging.getLogger(__name__)

_RECORD, _CHECKPOINTS = "training.json", ".resume"


@dataclass(frozen=True)
class Trained:
    model_dir: Path
    seconds: float
    trainers: Mapping[str, Mapping[str, Any]]
    """The `Progress` of each trainer that ran."""


@dataclass(frozen=True)
class Turn:
    """
    Args:
        record: what the lineage says of the settings, the configured components, and a hash of the whole config.
        reuse_finished: where this very run has already finished, give its result instead of an error.
    """

    model: str
    site_name: str | None
    model_dir: str | None
    from_scratch: bool
    output_dir: str | None
    record: Mapping[str, Any]
    checkpoint_seconds: float = 20
    reuse_finished: bool = False

    def take(self, batches: Batches, work: Callable[[Step], Sequence[Section]]) -> Trained:
        """Have `work` fill the step's draft and give its sections of the report; then write both."""
        started, site = time.perf_counter(), batches.dataset.site
        parent = paths.parent_folder(self.model_dir, self.from_scratch)
        # A generator can also be added to a segmenter's folder.
        if parent and (self.model, parent.lineage.model) != ("generator", "segmenter"):
            parent.require(self.model)
        site.require("train")
        with paths.claimed(self.output_dir, self.model_dir) as output:
            # Checkpoints beside a finished model mean that the run was killed in its very last moment.
            if not (self.reuse_finished or (output / _CHECKPOINTS).exists()):
                paths.new_model_path(output)
            checkpoints = Checkpoints(
                output / _CHECKPOINTS, self._fingerprint(parent, batches), self.checkpoint_seconds
            )
            if not _is_finished(output, checkpoints.fingerprint):
                destination = paths.new_model_path(output)
                draft = Draft(self.model, self.record["components"], parent)
                name = str(self.site_name or "") or f"site-{len(draft.lineage.steps) + 1}"
                step = Step(name, batches, draft, output / "logs", checkpoints)
                log.info("Training on %d images", len(batches.samples))
                try:
                    sections = work(step)
                    self._conclude(step, sections, output, time.perf_counter() - started)
                except Diverged:
                    checkpoints.discard()  # resuming would only diverge again
                    raise
                draft.write(destination)
            checkpoints.discard()
            record = json.loads((output / _RECORD).read_bytes())
        for name, progress in record["trainers"].items():
            log.info("The %s trained at %.0f images per second", name, progress["images_per_second"])
        log.info("Took %.0f s. Model: %s. Report: %s", record["seconds"], output / "models", output / "report.html")
        return Trained(output / "models", record["seconds"], record["trainers"])

    def _fingerprint(self, parent: ModelFolder | None, batches: Batches) -> str:
        rows = [dict(case.row.cells) for case in batches.dataset.site.split(["train", "val"])]
        digest = hashlib.sha256(json.dumps([self.record["settings"], parent and parent.lineage.hash, rows]).encode())
        for tensor in (batches.dataset.samples.image, batches.dataset.samples.label):
            digest.update(tensor.contiguous().numpy().data)
        return digest.hexdigest()[:32]

    def _conclude(self, step: Step, sections: Sequence[Section], output: Path, seconds: float) -> None:
        """All but the model folder, which comes last: once it exists, the run is whole."""
        site = step.batches.dataset.site
        counts = {
            split: {"patients": len({case.patient for case in site.split(split)}), "images": len(site.split(split))}
            for split in ("train", "val")
        }
        stated = {key: self.record[key] for key in ("method", "seed", "recipe")}
        step.draft.close({"site": step.site_name, "trained": self.model, **stated, "counts": counts, **step.remarks})
        overview = training_report.sections(step.draft.lineage, step.progress, step.findings)
        write_report(output, f"Training at {step.site_name}", [*overview, *sections], notice(site.synthetic))
        trainers = {name: progress.state_dict() for name, progress in step.progress.items()}
        write_json(output / _RECORD, {"run": step.checkpoints.fingerprint, "seconds": seconds, "trainers": trainers})


def _is_finished(output: Path, fingerprint: str) -> bool:
    if not ((output / "models" / LINEAGE).exists() and (output / _RECORD).exists()):
        return False
    with reading(output / _RECORD, "a training record"):
        return json.loads((output / _RECORD).read_bytes())["run"] == fingerprint
