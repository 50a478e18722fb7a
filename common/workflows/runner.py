"""Runs a bundle's `train` and `evaluate` for an experiment."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from pydoc import locate
from typing import Any

from ..data.sites import Site
from ..errors import InputError
from . import settings
from .evaluate import Evaluated
from .startup import run_sibling, running_workflow, shipped_configs
from .turn import Trained

log = logging.getLogger(__name__)

_EXPERIMENT_ONLY = ("_meta_", "imports", "initialize", "run", "sites", "unseen", "methods", "seeds", "individual")


@dataclass(frozen=True)
class Column:
    """A site, or several that make one compound step."""

    name: str
    dataset_dir: Any


class Runner:
    """Runs the bundle's own workflows, with the presets and overrides that the experiment was given."""

    def __init__(self, output: Path, split: str) -> None:
        config = running_workflow().parser.get()
        self.output, self.split, self.bundle_root = output, split, Path(config["bundle_root"])
        self.overrides = {key: value for key, value in config.items() if key not in _EXPERIMENT_ONLY}
        self.nested_overrides = {key.replace("#", "::"): v for key, v in self.overrides.pop("train_overrides").items()}
        if "method" in self.overrides:
            raise InputError("An experiment takes a list in `methods`, not `method`.")
        self.start = self.overrides.pop("model_dir")
        for key in ("output_dir", "split"):
            del self.overrides[key]
        self.train_config = {**shipped_configs(self.bundle_root)["train"], **self.overrides}
        self._evaluated: dict[Path, Evaluated] = {}
        self._trained: dict[Path, Trained] = {}

    def site(self, column: Column) -> Site:
        options: dict[str, Any] = {key: self.train_config.get(key) for key in ("table", "columns", "where")}
        return Site(column.dataset_dir, self.train_config["site"]["required"], **options)

    def parts(self, method: Any) -> list[str]:
        return settings.method_parts(method, self.train_config["method_presets"], self.train_config["method_library"])

    def idle_at_first_site(self, parts: Sequence[str]) -> bool:
        classes = [locate(self.train_config["method_library"][part]["_target_"]) for part in parts]
        return self.start is None and all(getattr(method, "idle_at_first_site", False) for method in classes)

    def train(self, column: Column, parent: Path | None, parts: Sequence[str], seed: int, label: str) -> Trained:
        """A step that this or an earlier run finished with the same settings and data is not trained again."""
        folder = self.output / "steps" / f"seed-{seed}" / label
        if folder not in self._trained:
            keys = {**self.overrides, **self.nested_overrides, "method": "+".join(parts) or "finetune", "seed": seed}
            keys |= {"dataset_dir": column.dataset_dir, "model_dir": parent, "from_scratch": parent is None}
            log.info("Training %s with %s, seed %d", column.name, keys["method"], seed)
            self._trained[folder] = run_sibling("train", {**keys, "output_dir": folder, "reuse_finished": True})
        return self._trained[folder]

    def evaluate(self, step: Trained, column: Column, number: int) -> Evaluated:
        folder = step.model_dir.parent / f"{self.split}-site-{number}"
        if folder not in self._evaluated:
            keys = {"dataset_dir": column.dataset_dir, "model_dir": step.model_dir, "split": self.split}
            self._evaluated[folder] = run_sibling("evaluate", {**self.overrides, **keys, "output_dir": folder})
        return self._evaluated[folder]
