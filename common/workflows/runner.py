"""Runs a bundle's `train` and `evaluate` for an experiment."""

import hashlib
import json
import logging
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from pydoc import locate
from typing import Any

from monai.bundle import ConfigWorkflow

from ..data.sites import Site
from ..errors import InputError
from ..reports.files import write_json
from . import settings
from .evaluate import Evaluated
from .startup import running_workflow, shipped_configs

log = logging.getLogger(__name__)

_EXPERIMENT_ONLY = ("_meta_", "imports", "initialize", "run", "sites", "unseen", "methods", "seeds", "individual")


@dataclass(frozen=True)
class Column:
    """A site, or several that make one compound step."""

    name: str
    dataset_dir: Any


@dataclass(frozen=True)
class FinishedStep:
    folder: Path
    training: dict[str, Any]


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
        self._evaluated: dict[tuple[Path, str], Evaluated] = {}

    def site(self, column: Column) -> Site:
        options = {key: self.train_config.get(key) for key in ("table", "columns", "where")}
        return Site(column.dataset_dir, self.train_config["site"]["required"], **options)

    def parts(self, method: Any) -> list[str]:
        return settings.method_parts(method, self.train_config["method_presets"], self.train_config["method_library"])

    def idle_at_first_site(self, parts: Sequence[str]) -> bool:
        classes = [locate(self.train_config["method_library"][part]["_target_"]) for part in parts]
        return self.start is None and all(getattr(method, "idle_at_first_site", False) for method in classes)

    def _run(self, workflow: str, **keys: Any) -> Any:
        config_file = self.bundle_root / "configs" / f"{workflow}.json"
        running = ConfigWorkflow(str(config_file), workflow_type=None, **deepcopy(keys))
        running.initialize()
        return running.run()[-1]

    def train(self, column: Column, parent: Path | None, parts: Sequence[str], seed: int, label: str) -> FinishedStep:
        """A step that an earlier run finished with the same settings and cases is not trained again."""
        keys = {**self.overrides, **self.nested_overrides, "method": "+".join(parts) or "finetune", "seed": seed}
        keys |= {"dataset_dir": column.dataset_dir, "model_dir": parent, "from_scratch": parent is None}
        cases = [dict(case.row.cells) for case in self.site(column).cases]
        fingerprint = hashlib.sha256(json.dumps([keys, cases], default=str, sort_keys=True).encode()).hexdigest()
        folder = self.output / "steps" / f"seed-{seed}" / label
        record = folder / "step.json"
        if not record.exists():
            log.info("Training %s with %s, seed %d", column.name, keys["method"], seed)
            trained = self._run("train", **{**keys, "output_dir": folder})
            trainers = {
                name: {"seconds": t.seconds_in_steps, "images_per_second": t.samples_per_second, "history": t.history}
                for name, t in trained.trainers.items()
            }
            write_json(record, {"fingerprint": fingerprint, "seconds": trained.seconds, "trainers": trainers})
        training = json.loads(record.read_bytes())
        if training.pop("fingerprint") != fingerprint:
            raise InputError(f"{folder} was trained with other settings or cases. Choose another output_dir.")
        return FinishedStep(folder, training)

    def evaluate(self, step: FinishedStep, column: Column, number: int) -> Evaluated:
        if (step.folder, column.name) not in self._evaluated:
            keys = {**self.overrides, "dataset_dir": column.dataset_dir, "model_dir": step.folder / "models"}
            keys |= {"split": self.split, "output_dir": step.folder / f"{self.split}-site-{number}"}
            self._evaluated[step.folder, column.name] = self._run("evaluate", **keys)
        return self._evaluated[step.folder, column.name]
