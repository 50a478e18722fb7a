"""Runs a bundle's `train` and `evaluate` for an experiment. A step that several variants need is trained once."""

import inspect
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from pydoc import locate
from typing import Any

from filelock import FileLock
from monai.bundle import ConfigParser

from .. import log
from ..engine.scorer import Scorer
from ..errors import InputError
from ..folder.components import Config
from ..folder.training_record import Trained
from ..io.files import checksum, digest_of, safe_name
from ..io.sites import Fold, Site
from ..methods.base import Method
from ..task import Task
from ..workflows import settings
from ..workflows.bundle import Bundle
from ..workflows.method_choice import expand, reached
from .plan import FIRST_ONLY, INDIVIDUAL, JOINT, JOINT_ONCE, JOINT_UPDATE, Column, Variant, pooled


def _imported(method: Config) -> Any:
    if (found := locate(target := method["_target_"])) is None:
        raise InputError(f"own_methods: {target} cannot be imported. Run from its folder, or set PYTHONPATH.")
    return found


def _source_checksums(method: Config) -> list[str]:
    """Of the class's own file and those of its base classes."""
    modules = map(inspect.getmodule, getattr(found := _imported(method), "__mro__", [found]))
    return [checksum(Path(file)) for module in modules if (file := getattr(module, "__file__", None))]


@dataclass(frozen=True)
class Runner:
    """
    Args:
        overrides: the presets and keys that the experiment was given, for both workflows.
        train_overrides: keys for `train` alone, which may be nested.
        update_keys: patterns of the keys that cannot change a first site's step.
        start: a model folder for the first step to continue.
        watch_first_site: during updates, also follow the first site's val scores.
        first_model: a model folder that was trained on the first site already, and stands for that step.
    """

    task: Task
    bundle: Bundle
    output: Path
    split: str
    overrides: Config
    train_overrides: Config
    update_keys: Sequence[str]
    start: str | None = None
    watch_first_site: bool = False
    first_model: str | None = None
    seed: int = 0
    fold: Fold | None = None
    _evaluated: dict[Path, Scorer] = field(default_factory=dict, repr=False)

    @cached_property
    def _config(self) -> Config:
        config = self.bundle.complete({**self.bundle.workflows["train"], **self.overrides})
        return {**config, "method_library": {**config["method_library"], **config["own_methods"]}}

    def site(self, column: Column) -> Site:
        config = {key: self._config[key] for key in reached(self._config, ["site"])} | {"dataset_dir": None}
        site = ConfigParser(deepcopy(config)).get_parsed_content("site")
        return replace(site, dataset_dir=column.dataset_dir, fold=self.fold)

    def methods(self, variant: Variant) -> list[str]:
        """It refuses what `train` would, before anything is trained."""
        known = {key for config in (*self.bundle.workflows.values(), self._config) for key in config}
        settings.refuse_unknown_keys({key.partition("#")[0]: None for key in variant.keys}, known)
        return expand(variant.trained_with, self._config["method_presets"], self._config["method_library"])

    def steps(self, variant: Variant, columns: Sequence[Column]) -> list[Trained]:
        """The variant's model after each of `columns`."""
        if variant.reference == JOINT_ONCE:
            return [self._first(variant, pooled(columns))] * len(columns)
        steps = [self._first(variant, columns[0], self.first_model)]
        if variant.reference == JOINT_UPDATE and (updates := len(columns) - 1):
            settings = {**self._config, **variant.keys}
            epochs = "max_epochs" if isinstance(settings["max_epochs"], int) else "update_epochs"
            keys = {**variant.keys, epochs: updates * settings[epochs]}
            return steps + [self._train(pooled(columns), steps[0].model_dir, [variant.trained_with], keys)] * updates
        for number, column in enumerate(columns[1:], start=2):
            if variant.reference == FIRST_ONLY:
                steps.append(steps[0])
            elif variant.reference in (JOINT, INDIVIDUAL):
                steps.append(self._first(variant, pooled(columns[:number]) if variant.reference == JOINT else column))
            else:
                watched = {"first_site": columns[0].dataset_dir} if self.watch_first_site else {}
                steps.append(self._train(column, steps[-1].model_dir, [variant.method], {**variant.keys, **watched}))
        return steps

    def own_code(self, methods: Sequence[str], keys: Config) -> dict[str, str]:
        """For each of `methods` that is in `own_methods`, a hash of its arguments and of the files that define it."""
        own = {**self._config["own_methods"], **keys.get("own_methods", {})}
        return {name: digest_of([own[name], _source_checksums(own[name])]) for name in methods if name in own}

    def _first(self, variant: Variant, column: Column, given: str | None = None) -> Trained:
        kinds = {name: _imported(self._config["method_library"][name]) for name in self.methods(variant)}
        if self.start or not all(hasattr(kind, "hand_over") for kind in kinds.values()):
            start = Path(self.start) if self.start else None
            return self._train(column, start, [variant.trained_with] if kinds else [], variant.keys)
        keys = {key: value for key, value in variant.keys.items() if not any(fnmatch(key, p) for p in self.update_keys)}
        active = [name for name, kind in kinds.items() if not kind.idle_at_first_site]
        storing = [name for name, kind in kinds.items() if name in active or kind.hand_over is not Method.hand_over]
        if given:
            if active or variant.reverse:
                raise InputError(f"{variant.name} has to train its own first site. Drop it, or first_model.")
            return self._train(column, None, storing, {**keys, "same_as": Path(given)})
        if active or not storing:  # a method that acts during training cannot borrow another variant's
            return self._train(column, None, storing, keys)
        plain = self._train(column, None, [], keys)
        stored = self._train(column, None, storing, {**keys, "same_as": plain.model_dir.parent})
        return stored.model_copy(update={"seconds": plain.seconds + stored.seconds})

    def _train(self, column: Column, parent: Path | None, methods: Sequence[str], own: Config) -> Trained:
        method = "+".join(methods) or "finetune"
        keys = {key.replace("#", "::"): value for key, value in {**self.train_overrides, **own}.items()}
        identity = [column.name, parent and parent.parent.name, method, {**own, "same_as": None}]
        identity += self.own_code(self.methods(Variant("", method, "")), own).values()
        folder = self.output / "steps" / f"seed-{self.seed}" / (f"fold-{self.fold[0]}" if self.fold else "")
        folder /= f"{safe_name(column.name)[:40]}-{safe_name(method)[:40]}-{digest_of(identity)[:8]}"
        with self._locked(folder):
            if finished := Trained.found_in(folder):
                return finished
            log.info("Training %s with %s, seed %d", column.name, method, self.seed)
            keys |= {"method": method, "seed": self.seed, "model_dir": parent, "from_scratch": parent is None}
            keys |= {"strict_keys": False} if "strict_keys" in self._config else {}  # the variants share their keys
            return self._run("train", column, folder, keys)

    def evaluate(self, step: Trained, column: Column, variant: Variant) -> Scorer:
        own = {key: value for key, value in variant.keys.items() if key in self.bundle.workflows["evaluate"]}
        split = "test" if self.site(column).fold else self.split
        name = f"{self.split}-{safe_name(column.name)[:40]}-{digest_of([column.name, own])[:8]}"
        folder = step.model_dir.parent / name
        if folder not in self._evaluated:
            with self._locked(folder):
                keys = {**own, "model_dir": step.model_dir, "split": split}
                self._evaluated[folder] = self._run("evaluate", column, folder, keys).scorer
        return self._evaluated[folder]

    def _run(self, workflow: str, column: Column, folder: Path, keys: Config) -> Any:
        places = {"dataset_dir": column.dataset_dir, "output_dir": folder, "fold": self.fold}
        return self.bundle.run(workflow, {**self.overrides, **keys, **places})

    @staticmethod
    def _locked(folder: Path) -> FileLock:
        """Another device's run that needs the same step waits here, and then finds it finished."""
        return FileLock(folder.with_name(f".{folder.name}.lock"))
