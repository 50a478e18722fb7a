"""Which models a server offers."""

from pathlib import Path

from ..labelling import LabellingTask
from ..tasks.anatomy.labelling import AnatomyLabelling
from ..tasks.breast.labelling import BreastLabelling
from ..tasks.cardiac.labelling import CardiacLabelling
from .model_store import ModelStore

TASKS: dict[str, type[LabellingTask]] = {
    "cardiac-segmentation": CardiacLabelling,
    "breast-density": BreastLabelling,
    "segmentation": AnatomyLabelling,
}


def every_store(workspace: Path) -> dict[str, ModelStore]:
    return {name: ModelStore(workspace / "model", task()) for name, task in TASKS.items()}


def offered(stores: dict[str, ModelStore]) -> dict[str, ModelStore]:
    """A model of a group's own anatomy reads the same kinds of file as the starter models, so it is served alone."""
    own = {name: store for name, store in stores.items() if not store.task.starter and store.names}
    return own or {name: store for name, store in stores.items() if store.task.starter}
