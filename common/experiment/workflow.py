"""`train` in a loop over sites, with `evaluate` on every site after each step. It trains nothing itself."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from .. import log
from ..errors import InputError, reading
from ..evaluation.finished import Finished
from ..folder.model_folder import ModelFolder
from ..folder.output import claimed
from ..io.cache import source_digest
from ..io.files import digest_of
from ..io.results import require_replaceable, write_json
from ..io.sites import Fold, Site, split_name
from ..io.tables import listed
from ..reports.export import export
from ..reports.page import Section, notice, write_report
from ..task import Task
from ..workflows.bundle import Invocation
from ..workflows.startup import WITHOUT_EFFECT_ON_WEIGHTS
from .plan import Column, columns_of, variants_of
from .records import Results, RunResult
from .report import example_sections, result_sections, terminal_text
from .runner import Runner
from .runs import Run, spread
from .summary import add_metrics, comparisons, summaries


def _runner(task: Task, invocation: Invocation, output: Path, split: str) -> Runner:
    if "method" in invocation.config:
        raise InputError("An experiment takes a list in `methods`, not `method`.")
    own = invocation.bundle.workflows["experiment"].keys() - {"bundle_root", "task"}
    overrides = {key: value for key, value in invocation.overrides.items() if key not in own}
    if invocation.config["model_dir"] and invocation.config["first_model"]:
        raise InputError("Both model_dir and first_model are set. Keep first_model if it knows the first site already.")
    options = ("train_overrides", "update_keys", "model_dir", "watch_first_site", "first_model")
    return Runner(task, invocation.bundle, output, split, overrides, *(invocation.config[key] for key in options))


def _folds(count: object, split: str) -> list[Fold | None]:
    if count is None:
        return [None]
    if type(count) is not int or count < 2 or split not in ("val", "test"):
        raise InputError("folds is a whole number of 2 or more, with split val (train and val patients) or test (all).")
    return [(number, count, split == "test") for number in range(count)]


def _read(file: Path) -> RunResult:
    with reading(file, "an experiment's run"):
        return RunResult.model_validate(json.loads(file.read_bytes()))


def _register(output: Path, runs: Sequence[Run]) -> list[Path]:
    """Add `runs` to those that this folder was asked for before, and give the files of them all."""
    runner, columns = runs[0].runner, [*runs[0].trained, *runs[0].unseen]
    settings = {key: v for key, v in runner.overrides.items() if key not in (*WITHOUT_EFFECT_ON_WEIGHTS, "own_methods")}
    start: object = runner.start and ModelFolder(runner.start).lineage.hash
    start = start or (runner.first_model and [ModelFolder(runner.first_model).lineage.hash])
    data = {column.name: source_digest(runner.site(column).cases, None) for column in columns}
    shape = [len(runs[0].trained), list(data), runner.split, runs[0].folds]
    identity = digest_of([settings, runner.train_overrides, start, data, shape])
    path = output / "plan.json"
    plan: dict = {"identity": identity, "runs": {}}
    if path.exists():
        with reading(path, "an experiment's plan"):
            plan = json.loads(path.read_bytes())
    asked = {run.path.name: digest_of(asdict(run.variant)) for run in runs}
    if plan["identity"] != identity or any(
        plan["runs"].get(name, variant) != variant for name, variant in asked.items()
    ):
        raise InputError(
            f"{output} holds an experiment with other sites, data or settings. Only methods and seeds can be added: "
            "choose another output_dir."
        )
    write_json(path, {"identity": identity, "runs": (every := {**plan["runs"], **asked})})
    files = [runs[0].path.with_name(name) for name in every]
    for file in filter(Path.exists, files):
        done = _read(file)
        now = runner.own_code(done.methods, done.variant.keys)
        if changed := [method for method, digest in now.items() if digest != done.own_code.get(method)]:
            log.info("%s has changed, so %s no longer counts", changed[0], file.name)
            require_replaceable(file)
            file.unlink()
    return files


def experiment(
    task: Task,
    invocation: Invocation,
    sites: object,
    unseen: object,
    seeds: object,
    split: str,
    folds: int | None,
    devices: object,
    compare_with: object,
    figures: Sequence[Callable[[Finished], Section]],
    output_dir: str | None,
) -> Results:
    """See docs/experiments.md."""
    # As written: a variant may set a whole component, which is for `train` to build.
    methods, sweep = invocation.config["methods"], invocation.config["sweep"]
    for key, values in (("sites", sites), ("methods", methods), ("seeds", seeds)):
        if not listed(values):
            raise InputError(f"""{key} is empty. Give a list, such as --{key} "[first, second]".""")
    columns, split = columns_of([*listed(sites), *listed(unseen)]), split_name(split)
    trained, untrained = columns[: len(listed(sites))], columns[len(listed(sites)) :]
    variants, held_out = variants_of(listed(methods), sweep), _folds(folds, split)
    every_site = Site([column.dataset_dir for column in columns])
    with claimed(output_dir, apart_from=every_site, writes=["plan.json", "results.json", "report.html"]) as output:
        runner = _runner(task, invocation, output, split)
        for variant in variants:
            runner.methods(variant)
        for column in untrained:
            runner.site(column).require(split)
        for column in trained:
            for fold in held_out:
                for needed in ("train", "test" if fold else split):
                    replace(runner, fold=fold).site(column).require(needed)
        # Seeds change fastest, since runs with different seeds never wait for each other's first step.
        runners = [replace(runner, seed=seed) for seed in listed(seeds)]
        runs = [Run(each, variant, trained, untrained, held_out) for variant in variants for each in runners]
        files = _register(output, runs)
        spread([run for run in runs if not run.path.exists()], [str(device) for device in listed(devices)])

        done = [_read(file) for file in files if file.exists()]
        add_metrics(done, task.scores)
        results = Results(
            sites=[column.name for column in trained],
            unseen=(names := [column.name for column in untrained]),
            split=split,
            folds=folds,
            synthetic=any(runner.site(column).synthetic for column in columns),
            runs=done,
            summaries=summaries(done, names),
            comparisons=list(comparisons(done, listed(compare_with))),
        )
        without_pictures = results.model_dump(mode="json", exclude={"runs": {"__all__": {"examples"}}})
        write_json(output / "results.json", without_pictures)
        finished = _finished(replace(runner, fold=held_out[0]), columns, done)
        export(output, sections := [*result_sections(results, task), *(figure(finished) for figure in figures)])
        page = write_report(output, "Experiment", [*sections, *example_sections(results)], notice(results.synthetic))
    print(terminal_text(results, task.scores[0]), f"Report: {page}", sep="\n")
    return results


def _finished(runner: Runner, columns: Sequence[Column], runs: Sequence[RunResult]) -> Finished:
    models, families = dict[str, Path](), dict[str, Path]()
    for run in (run for run in runs if not run.variant.reverse):
        families.setdefault(run.variant.family, models.setdefault(run.method, runner.output / run.training[-1].model))
    split = "test" if runner.fold else runner.split
    return Finished(models, families, [(column.name, runner.site(column), split) for column in columns])
