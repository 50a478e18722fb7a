"""The one operation: a model folder (optional) and one site's data give a new model folder and a report."""

import time
from collections.abc import Sequence
from itertools import count

from .. import log, ranks
from ..engine.checkpoints import Checkpoints
from ..errors import Diverged, InputError
from ..folder.lineage import Counts, Lineage, same_site
from ..folder.model_folder import FolderBuilder, ModelFolder
from ..folder.output import claimed, new_model_path
from ..folder.training_record import TRAINING_RECORD, Trained
from ..io.files import digest_of
from ..io.results import write_json
from ..io.sites import Site
from ..methods.base import Step
from ..methods.learner import Learner
from ..reports.page import Section, notice, write_report
from ..reports.training import training_sections
from ..task import Task
from .startup import StepRecord

_CHECKPOINTS = ".resume"
_RESULTS = (TRAINING_RECORD, "report.html", "logs/report.html")


def train(
    task: Task,
    learner: Learner,
    record: StepRecord,
    site_name: str | None,
    model_dir: str | None,
    from_scratch: bool,
    output_dir: str | None,
    checkpoint_seconds: float = 20,
    license: str | None = None,
) -> Trained:
    """`license` has the terms that this site's data puts on the model."""
    started, site = time.perf_counter(), learner.dataset.site
    parent = _parent(task, model_dir, from_scratch)
    site.require("train")
    with claimed(output_dir, model_dir, apart_from=site, writes=_RESULTS) as output:
        # Checkpoints beside a finished model mean that the run was killed in its very last moment.
        if not (output / _CHECKPOINTS).exists():
            new_model_path(output)
        rows = [dict(case.row.cells) for case in site.split(["train", "val"])]
        fingerprint = digest_of([record.settings, parent and parent.lineage.hash, rows, learner.content()])[:32]
        checkpoints = Checkpoints(output / _CHECKPOINTS, fingerprint, checkpoint_seconds)
        if not ((earlier := Trained.found_in(output)) and earlier.run == fingerprint):
            destination = new_model_path(output)
            draft = FolderBuilder(task.model, task.classes, record.components, parent)
            step = Step(str(site_name or "") or _unused_name(draft.lineage), draft, output / "logs", checkpoints)
            if record.fallback:
                log.warning("The default method falls back to %s", record.fallback)
            try:
                sections = learner.learn(step)
            except Diverged:
                checkpoints.discard()  # resuming would only diverge again
                raise
            ranks.gathered(None)  # no rank needs the cache or the checkpoints any more
            if ranks.is_first():
                stated = {key: getattr(record, key) for key in ("method", "seed", "recipe", "fallback")}
                stated |= {"license": license and str(license), "counts": _counts(site), **step.remarks}
                draft.close(site=step.site_name, trained=task.model, **stated)
                planned = [Section("The plan", table=[["Chosen from the data"], *zip(record.plan)])] * bool(record.plan)
                _report(task, step, site, [*planned, *sections], time.perf_counter() - started)
                draft.write(destination)  # last: once it exists, the run is whole
        if ranks.is_first():
            learner.dataset.cache.discard()
        checkpoints.discard()
        trained = ranks.from_first(Trained.found_in(output))
    assert trained is not None
    for name, progress in trained.trainers.items():
        if progress.history:
            log.info("The %s trained at %.0f images per second", name, progress.images_per_second)
    log.info("Took %.0f s. Model: %s. Report: %s", trained.seconds, trained.model_dir, output / "report.html")
    return trained


def _parent(task: Task, model_dir: str | None, from_scratch: bool) -> ModelFolder | None:
    """Training must be told which it is, so that a forgotten flag never loses a site."""
    if model_dir and from_scratch:
        raise InputError("Both model_dir and from_scratch are set. Keep one: continue that model, or start anew.")
    if not model_dir and not from_scratch:
        raise InputError("Pass --model_dir FOLDER to continue a model, or --from_scratch True to start a new one.")
    if parent := task.open(model_dir) if model_dir else None:
        log.info("Continuing: %s", parent.lineage.summary)
    return parent


def _unused_name(lineage: Lineage) -> str:
    """A site that takes an earlier one's name replaces its state."""
    taken = {same_site(step.site) for step in lineage.steps}
    return next(name for number in count(len(lineage.steps) + 1) if (name := f"site-{number}") not in taken)


def _counts(site: Site) -> dict[str, Counts]:
    splits = {split: site.split(split) for split in ("train", "val")}
    return {name: Counts(patients=len({c.patient for c in own}), images=len(own)) for name, own in splits.items()}


def _report(task: Task, step: Step, site: Site, sections: Sequence[Section], seconds: float) -> None:
    overview = training_sections(step.draft.lineage, step.progress, step.findings, task.finding_titles)
    for folder in (output := step.log_dir.parent, step.log_dir):  # a later workflow replaces the first
        write_report(folder, f"Training at {step.site_name}", [*overview, *sections], notice(site.synthetic))
    trained = Trained(run=step.checkpoints.fingerprint, seconds=seconds, findings=step.findings, trainers=step.progress)
    write_json(output / TRAINING_RECORD, trained)
