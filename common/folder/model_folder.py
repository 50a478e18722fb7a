"""Reading a model folder, and writing the next one."""

import hashlib
import io
import platform
import shutil
from collections.abc import Mapping, Sequence
from copy import deepcopy
from os import PathLike
from pathlib import Path
from zipfile import ZipFile

import monai.bundle
import numpy as np
import torch
from pydantic import JsonValue
from torch import Tensor, nn

from .. import __version__
from ..errors import Diverged, InputError, reading
from ..io.files import checksum
from ..io.results import write_bytes
from ..networks.site_blend import make_room
from .lineage import WEIGHTS, Components, Lineage, LineageStep, read_lineage

LINEAGE = "lineage.json"
FEATURE_MOMENTS = "feature_moments.pt"
"""Of format 1. It shows who was trained on, so no update passes it on."""


def locate(model_dir: str | Path) -> Path:
    """The model folder itself, also when given the `output_dir` that holds it."""
    if not isinstance(model_dir, str | PathLike):
        raise InputError(f"model_dir is {model_dir!r}. Give the path of one model folder.")
    path = Path(model_dir).expanduser()
    return path / "models" if (path / "models" / LINEAGE).is_file() else path


class ModelFolder:
    """A finished folder, checked against its lineage. It is never written to."""

    def __init__(self, model_dir: str | Path) -> None:
        self.path = locate(model_dir)
        if self.path.suffix.lower() == ".zip" and self.path.is_file():
            with reading(self.path, "a bundle's zip"), ZipFile(self.path) as archive:
                bundle = archive.namelist()[0].partition("/")[0]
            raise InputError(f"{self.path} is a zip of {bundle}. Unpack it, and use that bundle with its own models.")
        if not (self.path / LINEAGE).is_file():
            raise InputError(f"{self.path} has no {LINEAGE}. Set model_dir to the models folder that `train` wrote.")
        self.lineage = read_lineage(self.path / LINEAGE)
        for name, recorded in self.lineage.files.items():
            with reading(self.path / name, "part of a model"):
                if checksum(self.path / name) != recorded:
                    raise InputError(f"{self.path / name} is changed or cut off. Ask its sender for a fresh copy.")

    def contents(self) -> dict[str, bytes]:
        return {name: (self.path / name).read_bytes() for name in (*self.lineage.files, LINEAGE)}

    def always_used(self, method: str) -> bool:
        return all(method in step.method.split("+") for step in self.lineage.trainings)

    def tensors(self, name: str) -> dict[str, Tensor]:
        if name not in self.lineage.files:
            raise InputError(
                f"model_dir {self.path} has no {name}, which this method needs from the earlier sites. "
                "Use the method that trained the folder, or default or finetune, which can continue any folder."
            )
        with reading(self.path / name, "tensors"):
            return {key: t.detach() for key, t in torch.load(self.path / name, "cpu", weights_only=True).items()}

    def load(self, network: nn.Module, name: str = WEIGHTS) -> None:
        make_room(network, tensors := self.tensors(name))  # a custom network does not do it by itself
        try:
            network.load_state_dict(tensors)
        except RuntimeError as error:
            advice = "Give network_def its original arguments"
            raise InputError(f"{self.path / name} does not fit the configured network. {advice}.") from error


class FolderBuilder:
    """The next model folder. It starts with all that its parent holds, so that no site's state is lost."""

    def __init__(self, model: str, classes: Sequence[str], components: Components, parent: ModelFolder | None) -> None:
        self.parent, self._configured = parent, components
        self.lineage = deepcopy(parent.lineage) if parent else Lineage(model=model, components={}, styles={}, steps=[])
        self.lineage.classes = list(classes)
        self._new_files: dict[str, bytes] = {}
        self._dropped = {FEATURE_MOMENTS}
        self.describe("preprocessing")

    def describe(self, role: str, **changed: JsonValue) -> None:
        self.lineage.components[role] = described = deepcopy(self._configured[role])
        described.arguments.update(changed)

    def drop(self, name: str) -> None:
        """Leave one of the parent's files behind."""
        self._dropped.add(name)

    def put(self, name: str, tensors: Mapping[str, Tensor]) -> None:
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise Diverged(f"Training diverged: {name} is not finite. Lower learning_rate, and run again.")
        buffer = io.BytesIO()
        # Cloning leaves behind whatever else shared a tensor's storage.
        plain = {key: t.detach().cpu().clone(memory_format=torch.contiguous_format) for key, t in tensors.items()}
        torch.save(plain, buffer)
        self._new_files[name] = buffer.getvalue()

    def close(self, **entries: object) -> None:
        """Add a step with these entries, as far as they are given, and with the checksum of every file."""
        checksums = {name: hashlib.sha256(content).hexdigest() for name, content in self._new_files.items()}
        files = {name: digest for name, digest in self.lineage.files.items() if name not in self._dropped} | checksums
        parent = self.parent.lineage.hash if self.parent else None
        versions = {library.__name__: str(library.__version__) for library in (monai, torch, np)}
        versions = {"bundles": __version__, "python": platform.python_version(), **versions}
        step = {key: value for key, value in entries.items() if value is not None}
        step |= {"versions": versions, "parent": parent, "files": files}
        self.lineage.steps.append(LineageStep.model_validate(step))

    def write(self, path: Path) -> None:
        inherited = self.parent.contents() if self.parent else {}
        files = {name: self._new_files.get(name) or inherited[name] for name in self.lineage.files}
        write_folder(path, {**files, LINEAGE: self.lineage.to_json().encode()})


def write_folder(path: Path, contents: Mapping[str, bytes]) -> None:
    """The folder appears whole or not at all. The caller keeps other runs out of the folder above it."""
    staging = path.with_name(f".{path.name}-unfinished")
    shutil.rmtree(staging, ignore_errors=True)
    try:
        for name, content in contents.items():
            write_bytes(staging / name, content)
        staging.rename(path)  # fails rather than replace a folder that holds anything
    finally:
        shutil.rmtree(staging, ignore_errors=True)
