"""Reading a model folder, and writing the next one."""

import hashlib
import io
import shutil
import uuid
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..data.files import checksum
from ..errors import InputError, reading
from .lineage import Lineage, library_versions

LINEAGE = "lineage.json"
WEIGHTS = "model.pt"


def locate(model_dir: str | Path) -> Path:
    """The model folder itself, also when given the `output_dir` that holds it."""
    path = Path(model_dir).expanduser()
    return path / "models" if (path / "models" / LINEAGE).is_file() else path


class ModelFolder:
    """A finished folder, checked against its lineage. It is never written to."""

    def __init__(self, model_dir: str | Path) -> None:
        self.path = locate(model_dir)
        if not (self.path / LINEAGE).is_file():
            raise InputError(f"{self.path} has no {LINEAGE}. Set model_dir to the models folder that `train` wrote.")
        self.lineage = Lineage.read(self.path / LINEAGE)
        for name, recorded in self.lineage.files.items():
            with reading(self.path / name, "part of a model"):
                if checksum(self.path / name) != recorded:
                    raise InputError(f"{self.path / name} is changed or cut off. Ask its sender for a fresh copy.")

    def require(self, model: str) -> None:
        if self.lineage.model != model:
            raise InputError(
                f"model_dir {self.path} holds a {self.lineage.model}, not a {model}. Use the bundle that trained it."
            )

    def tensors(self, name: str, device: torch.device | str = "cpu") -> dict[str, Tensor]:
        if name not in self.lineage.files:
            raise InputError(
                f"model_dir {self.path} has no {name}, which this method needs from the earlier sites. "
                "Use the method that trained the folder, or default or finetune, which need no stored state."
            )
        with reading(self.path / name, "tensors"):
            return torch.load(self.path / name, map_location=device, weights_only=True)

    def load(self, network: nn.Module, name: str = WEIGHTS) -> None:
        try:
            network.load_state_dict(self.tensors(name))
        except RuntimeError as error:
            raise InputError(
                f"{self.path / name} does not fit the configured network. Give network_def its original arguments."
            ) from error


class Draft:
    """The next model folder. It starts with all that its parent holds, so that no site's state is lost.

    Args:
        components: the description of each configured network and of the preprocessing, by role.
    """

    def __init__(self, model: str, components: Mapping[str, Any], parent: ModelFolder | None) -> None:
        self.parent, self._configured = parent, components
        self.lineage = deepcopy(parent.lineage) if parent else Lineage(model)
        self._new_files: dict[str, bytes] = {}
        self.describe("preprocessing")

    def describe(self, role: str) -> None:
        self.lineage.components[role] = self._configured[role]

    def put(self, name: str, tensors: Mapping[str, Tensor]) -> None:
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise InputError(f"Training diverged: {name} is not finite. Lower learning_rate, and run again.")
        buffer = io.BytesIO()
        # Cloning leaves behind whatever else shared a tensor's storage.
        plain = {key: t.detach().cpu().clone(memory_format=torch.contiguous_format) for key, t in tensors.items()}
        torch.save(plain, buffer)
        self._new_files[name] = buffer.getvalue()

    def write(self, path: Path, step: Mapping[str, Any]) -> None:
        """Add `step` to the lineage and write the folder, which appears whole or not at all."""
        checksums = {name: hashlib.sha256(content).hexdigest() for name, content in self._new_files.items()}
        files = {**self.lineage.files, **checksums}
        parent = self.parent.lineage.hash if self.parent else None
        self.lineage.steps.append({**step, "versions": library_versions(), "parent": parent, "files": files})
        staging = path.with_name(f".{path.name}-{uuid.uuid4().hex}")
        staging.mkdir(parents=True)
        try:
            for name in files:
                if name in self._new_files:
                    (staging / name).write_bytes(self._new_files[name])
                elif self.parent:
                    shutil.copyfile(self.parent.path / name, staging / name)
            (staging / LINEAGE).write_text(self.lineage.to_json(), encoding="utf-8")
            staging.rename(path)  # fails rather than replace a folder that holds anything
        finally:
            shutil.rmtree(staging, ignore_errors=True)
