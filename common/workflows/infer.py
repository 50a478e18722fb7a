"""Running a model folder over new images."""

import logging

from ..errors import IncompleteBatch, InputError
from ..state.folder import ModelFolder
from ..training.evaluator import CaseEvaluator
from . import paths

log = logging.getLogger(__name__)


def infer(model: str, evaluator: CaseEvaluator, model_dir: str, output_dir: str | None) -> None:
    folder = ModelFolder(model_dir)
    folder.require(model)
    folder.load(evaluator.network)
    log.info("Inputs found: %d", len(evaluator.dataset))
    output, writer, site = paths.output_folder(output_dir, model_dir), evaluator.recorder, evaluator.dataset.site
    writer.open(output, folder.lineage.hash, site.has_table and site.synthetic)
    evaluator.run()
    writer.close()
    log.info("Results: %s", output)
    report_failures(writer.failures, writer.done)


def report_failures(failures: list[str], done: int) -> None:
    if failures and done:
        raise IncompleteBatch(
            f"{len(failures)} of {len(failures) + done} inputs failed, and the rest are written. First: {failures[0]}"
        )
    if failures:
        raise InputError(failures[0] if len(failures) == 1 else f"All {len(failures)} inputs failed. {failures[0]}")
