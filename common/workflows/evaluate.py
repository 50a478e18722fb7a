"""Scoring a model folder on one site."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..reports.files import write_csv, write_json
from ..reports.page import Section, write_report
from ..reports.scores import score_sections
from ..state.folder import ModelFolder
from ..training.evaluator import CaseEvaluator
from . import paths

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluated:
    scores: dict[str, Any]
    scorer: Any
    synthetic: bool


def evaluate(model: str, evaluator: CaseEvaluator, split: str, model_dir: str, output_dir: str | None) -> Evaluated:
    folder = ModelFolder(model_dir)
    folder.require(model)
    site = evaluator.dataset.site
    site.require(split)
    output = paths.output_folder(output_dir, model_dir)
    folder.load(evaluator.network)
    evaluator.run()
    scorer = evaluator.recorder
    scores = {"model": folder.lineage.hash, "split": split, **scorer.summary()}
    write_evaluation(output, scores, scorer.rows, score_sections(scorer, f"{split} patients"), site.synthetic)
    log.info("; ".join(f"{name}: {scores[name]}" for name, _ in scorer.matrix_scores))
    return Evaluated(scores, scorer, site.synthetic)


def write_evaluation(
    output: Path, scores: dict[str, Any], rows: list[dict[str, Any]], sections: list[Section], synthetic: bool
) -> None:
    write_json(output / "scores.json", scores)
    write_csv(output / "per_case.csv", rows)
    log.info("Report: %s", write_report(output, f"Evaluation of model {scores['model'][:12]}", sections, synthetic))
