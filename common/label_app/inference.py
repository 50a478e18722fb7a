"""A task's predictions, as MONAI Label asks for them."""

import tempfile
import uuid
from collections.abc import Sequence
from pathlib import Path

import SimpleITK
from monailabel.interfaces.tasks.infer_v2 import InferTask

from ..engine.scorer import Cells
from ..errors import InputError
from ..labelling import LabellingTask
from .datastore import task_of
from .model_store import ModelStore


class Inference(InferTask):
    def __init__(self, store: ModelStore, tasks: Sequence[LabellingTask]) -> None:
        super().__init__(*(store.task.offer[key] for key in ("type", "labels", "dimension", "description")))
        self.task, self.store, self._tasks = store.task, store, tasks

    def info(self) -> Cells:
        return {**self.task.offer, "config": {"model_folder": self.store.choices}}

    def is_valid(self) -> bool:
        return bool(self.store.names)

    def __call__(self, request: Cells) -> tuple[str | None, Cells]:
        folder = self.store.path(request.get("model_folder"))
        if not request["image"]:
            raise InputError("The server has no such image. Upload it, or ask for the next case.")
        if (other := task_of(self._tasks, image := Path(request["image"]))) is not self.task:
            raise InputError(f"{image.name} is a {other.name} image. Use the {other.name} model.")
        file, figures = self.task.predict(folder, image, Path(tempfile.gettempdir(), uuid.uuid4().hex))
        if file and file.suffix == ".gz" and request.get("result_extension") == ".nrrd":  # as 3D Slicer asks
            nifti, file = file, file.with_suffix("").with_suffix(".nrrd")
            SimpleITK.WriteImage(SimpleITK.ReadImage(nifti), file, useCompression=True)
            nifti.unlink()
        return str(file) if file else None, {**figures, "model_folder": folder.name}
