"""All that the shared code knows about a problem. See docs/architecture.md."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from monai.bundle import ConfigParser
from torch import nn

from . import log
from .engine.hardware import Hardware
from .engine.scorer import Scorer
from .engine.writer import Writer
from .errors import InputError
from .evaluation.scores import Score
from .folder.components import Config, Registry
from .folder.experts import predictor
from .folder.model_folder import LINEAGE, ModelFolder
from .io.cache import LabelledCases
from .io.read_ahead import CaseSource
from .io.site_check import SiteCheck
from .io.sites import Site

type ImageSource = str | Path | np.ndarray


class Task:
    """One that only trains and evaluates needs no `inputs` or `writer`. One without `classes` is given them once."""

    model: ClassVar[str]
    """What `model.pt` is, such as a segmenter."""
    also_continues: ClassVar[tuple[str, ...]] = ()
    """Other models whose folders it takes."""
    classes: Sequence[str] = ()
    registry: ClassVar[Registry]
    roles: ClassVar[Mapping[str, str]] = {}
    """Config keys that a folder describes beside `network_def` and `preprocessing`, and their roles there."""

    columns: ClassVar[tuple[str, ...]] = ("patient", "image", "label")
    """Of a site that can be trained on."""
    site: ClassVar[type[Site]] = Site
    labelled: ClassVar[type[LabelledCases]]
    inputs: ClassVar[type[CaseSource]]
    inferer: ClassVar[type]
    """Its instances are called with a case and the network."""
    scorer: ClassVar[type[Scorer]]
    writer: ClassVar[type[Writer]]

    scores: ClassVar[Sequence[Score]]
    """The first decides whether an update is accepted."""
    gain_titles: ClassVar[Mapping[str, str]]
    """For each of the scorer's paired gains."""
    finding_titles: ClassVar[Mapping[str, str]] = {}

    def __init__(self, classes: Sequence[str] | None = None) -> None:
        self.classes = list(classes or self.classes)

    @property
    def described(self) -> dict[str, str]:
        return {"network_def": self.model, "preprocessing": "preprocessing", **self.roles}

    def takes(self, folder: ModelFolder) -> bool:
        return folder.lineage.model in (self.model, *self.also_continues)

    def open(self, model_dir: str | Path) -> ModelFolder:
        folder = ModelFolder(model_dir)
        if not self.takes(folder):
            held = folder.lineage.model
            held += " of another bundle or a later release" if held == self.model else f", not a {self.model}"
            raise InputError(f"model_dir {folder.path} holds a {held}. Use the bundle and release that trained it.")
        self.classes = self.classes or folder.lineage.classes
        if folder.lineage.classes not in ([], self.classes):
            raise InputError(f"model_dir {folder.path} has the classes {folder.lineage.classes}, not {self.classes}.")
        return folder

    def build(self, folder: ModelFolder, role: str, **keys: object) -> Any:
        """The network, without its weights, or the preprocessing that the folder describes."""
        if (description := folder.lineage.components[role]).custom:
            raise InputError(f"{folder.path} has a custom {role}, which only a config that names it can build.")
        component = self.registry.configured(description, folder.path / LINEAGE)
        return ConfigParser({"task": self, role: component, **keys}).get_parsed_content(role)

    def load(self, model_dir: str | Path, network: nn.Module | None = None) -> tuple[ModelFolder, nn.Module]:
        """The folder, and what it predicts with. By default the network is the one that it describes."""
        folder = self.open(model_dir)
        log.info("%s", folder.lineage.summary)
        return folder, predictor(folder, self.build(folder, self.model) if network is None else network).eval()

    def check(self, site: Site, found: SiteCheck, preprocessing: Any) -> None:
        """Open every case, and note what is wrong."""
        for read in self.labelled(site, "all", preprocessing).readers:
            with found.noting():
                read()

    def plan(self, workflow: str, parser: ConfigParser, parent: ModelFolder | None) -> Sequence[str]:
        """Fill in what the config leaves to the data, and say what was chosen."""
        return ()

    def obstacle(self, methods: Sequence[str], config: Config, defaults: Config, parent: ModelFolder | None) -> str:
        """Why a method that has a fallback cannot be used, if so."""
        return ""

    def configure(self, methods: Sequence[str], config: Config, parent: ModelFolder | None) -> Sequence[str]:
        """Fit `train`'s config to the chosen methods, and give them as the lineage records them."""
        return methods

    def adopt(self, network: nn.Module, label_map: object) -> None:
        """Bring the outputs of a network from elsewhere into the order of `classes`."""

    def channels(self, preprocessing: Any) -> Sequence[str]:
        """What each channel of the network's input holds, if that depends on the preprocessing."""
        return ()

    def patch(self, preprocessing: Any) -> Sequence[int]:
        """The shape of what the network trains on."""
        return [preprocessing.size] * 2

    def exported(self, network: nn.Module) -> tuple[nn.Module, int | None]:
        """The network for ONNX; and, if it takes images of any size, what their sides must be multiples of."""
        return network, None


class LoadedModel:
    """A model folder's network, ready on its device, for the Python API."""

    def __init__(self, task: Task, model_dir: str | Path, device: str | None, precision: str, **keys: object) -> None:
        folder, self._hardware = task.open(model_dir), Hardware(device, precision)
        self.model_hash, self.licenses = folder.lineage.hash, folder.lineage.licenses
        self._preprocessing = task.build(folder, "preprocessing")
        _, self._network = task.load(model_dir, self._hardware.place(task.build(folder, task.model, **keys)))

    @contextmanager
    def _predicting(self) -> Iterator[nn.Module]:
        with torch.no_grad(), self._hardware.autocast():
            yield self._network
