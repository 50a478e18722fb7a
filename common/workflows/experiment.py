"""`train` in a loop over sites, with `evaluate` on every site after each step. It trains nothing itself."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

from ..errors import InputError
from ..evaluation.agreement import wilcoxon_p
from ..evaluation.matrix import matrix_metrics
from ..reports import experiment as report
from ..reports.files import write_json
from ..reports.page import Section, notice, write_report
from ..reports.scores import score_sections
from . import paths
from .evaluate import Evaluated
from .runner import Column, Runner
from .settings import listed
from .turn import Trained


def _name(site: Any) -> str:
    if isinstance(site, list | tuple):
        return " + ".join(map(_name, site))
    if isinstance(site, Mapping):
        chosen = [str(value) for value in (site.get("where") or {}).values()]
        return str(site.get("name") or " ".join([_name(site.get("dataset_dir")), *chosen]))
    return Path(str(site)).resolve().name


def experiment(
    sites: Any, unseen: Any, methods: Any, seeds: Any, split: str, individual: bool, output_dir: str | None
) -> dict[str, Any]:
    """
    Args:
        individual: also train a model on each later site alone, which FTI needs.
    """
    entries, methods, seeds = listed(sites), listed(methods), listed(seeds)
    for key, values in (("sites", entries), ("methods", methods), ("seeds", seeds)):
        if not values:
            raise InputError(f"""{key} is empty. Give a list, such as --{key} "[first, second]".""")
    names = [_name(entry) for entry in [*entries, *listed(unseen)]]
    names = [f"{name} ({number})" if names.count(name) > 1 else name for number, name in enumerate(names, start=1)]
    columns = [Column(name, entry) for name, entry in zip(names, [*entries, *listed(unseen)], strict=True)]
    with paths.claimed(output_dir) as output:
        results, examples = _run_arms(Runner(output, split), columns, len(entries), methods, seeds, individual)
        write_json(output / "results.json", results)
        page = write_report(output, "Experiment", report.sections(results) + examples, notice(results["synthetic"]))
    print(report.as_text(results), f"Report: {page}", sep="\n")
    return results


def _run_arms(
    runner: Runner, columns: Sequence[Column], step_count: int, methods: list[Any], seeds: list[int], individual: bool
) -> tuple[dict[str, Any], list[Section]]:
    trained, split = columns[:step_count], runner.split
    arms = {str(method): runner.parts(method) for method in methods}
    for column in columns:
        for needed in ("train", split) if column in trained else (split,):
            runner.site(column).require(needed)

    runs, examples, comparisons = [], [], []
    for seed in seeds:
        alone, final = None, {}
        for method, parts in arms.items():
            steps = _train_arm(runner, trained, arms, parts, seed)
            cells = [[runner.evaluate(step, column, n) for n, column in enumerate(columns, 1)] for step in steps]
            if individual and alone is None:
                alone = [cells[0][0]] + [
                    runner.evaluate(runner.train(column, None, [], seed, f"individual/{n}"), column, n)
                    for n, column in enumerate(trained[1:], 2)
                ]
            runs.append({"method": method, "parts": parts, "seed": seed, **_summarise(steps, cells, alone)})
            final[method] = cells[-1]
            examples += _examples(method, columns, cells[-1]) if seed == seeds[0] else []
        comparisons += _compare(final, columns, seed)

    names = [column.name for column in columns]
    results: dict[str, Any] = {"sites": names[:step_count], "unseen": names[step_count:], "split": split}
    results["synthetic"] = any(runner.site(column).synthetic for column in columns)
    return {**results, "runs": runs, "comparisons": comparisons}, examples


def _train_arm(
    runner: Runner, columns: Sequence[Column], arms: Mapping[str, list[str]], parts: list[str], seed: int
) -> list[Trained]:
    steps: list[Trained] = []
    for number, column in enumerate(columns, start=1):
        used = parts
        if number == 1 and runner.idle_at_first_site(parts):
            # These arms would all find the same weights, so one step stores the state of them all.
            used = list(dict.fromkeys(p for arm in arms.values() if runner.idle_at_first_site(arm) for p in arm))
        label = "shared/1" if used is not parts else f"{'+'.join(parts) or 'finetune'}/{number}"
        steps.append(runner.train(column, steps[-1].model_dir if steps else runner.start, used, seed, label))
    return steps


def _summarise(
    steps: Sequence[Trained], cells: Sequence[Sequence[Evaluated]], alone: Sequence[Evaluated] | None
) -> dict[str, Any]:
    matrices, metrics = {}, {}
    for score, higher_is_better in cells[0][0].scorer.matrix_scores:
        matrices[score] = [[cell.scores[score] for cell in row] for row in cells]
        individual = [cell.scores[score] for cell in alone] if alone else None
        metrics[score] = asdict(
            matrix_metrics(matrices[score], higher_is_better=higher_is_better, individual=individual)
        )
    scores = [[cell.scores for cell in row] for row in cells]
    return {
        "matrices": matrices,
        "metrics": metrics,
        "scores": scores,
        "training": [{"seconds": step.seconds, "trainers": step.trainers} for step in steps],
    }


def _compare(final: Mapping[str, Sequence[Evaluated]], columns: Sequence[Column], seed: int) -> list[dict[str, Any]]:
    """Wilcoxon's test between each two methods' final models, on each site."""
    return [
        {
            "seed": seed,
            "site": column.name,
            "methods": [first, second],
            "paired_on": one.scorer.paired_column,
            "means": [fmean(cell.scorer.by_patient().values()) for cell in (one, other)],
            "wilcoxon_p": wilcoxon_p(one.scorer.by_patient(), other.scorer.by_patient()),
        }
        for first, second in combinations(final, 2)
        for column, one, other in zip(columns, final[first], final[second], strict=True)
    ]


def _examples(method: str, columns: Sequence[Column], cells: Sequence[Evaluated]) -> list[Section]:
    return [
        score_sections(cell.scorer, f"{column.name} at the end of {method}")[0]
        for column, cell in zip(columns, cells, strict=True)
    ]
