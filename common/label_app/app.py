"""The app that MONAI Label loads."""

from pathlib import Path

from monailabel.config import settings
from monailabel.interfaces.app import MONAILabelApp
from monailabel.tasks.activelearning.random import Random

from .. import __version__
from ..engine.scorer import Cells
from ..errors import InputError
from .datastore import CheckedDatastore
from .inference import Inference
from .model_store import ModelStore
from .models import every_store, offered
from .next_case import MostUncertain
from .training import Update


class ContinualApp(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self._stores = offered(every_store(Path(app_dir)))
        self._tasks = [store.task for store in self._stores.values()]
        for store in self._stores.values():
            store.task.backbone = conf.get("backbone") or None
            if store.names:
                store.task.serve(store.path())
        labels = list(self._tasks[0].offer["labels"])
        about = "Models that keep learning. Research software, not a medical device."
        super().__init__(app_dir, studies, conf, "Continual bundles", about, __version__, labels)

    def init_datastore(self) -> CheckedDatastore:
        return CheckedDatastore(self.studies, settings.MONAI_LABEL_DATASTORE_AUTO_RELOAD, self._tasks)

    def init_infers(self) -> dict[str, Inference]:
        return {name: Inference(store, self._tasks) for name, store in self._stores.items()}

    def init_trainers(self) -> dict[str, Update]:
        site_name = self.conf.get("site_name", "")
        return {name: Update(store, Path(self.studies), site_name) for name, store in self._stores.items()}

    def init_strategies(self) -> dict[str, object]:
        uncertain = {f"{store.task.name}-uncertainty": MostUncertain(store) for store in self._stores.values()}
        return {**uncertain, "random": Random()}

    def store(self, model: str) -> ModelStore:
        if model not in self._stores:
            raise InputError(f"The server has no model {model!r}. Choose from {', '.join(self._stores)}.")
        return self._stores[model]

    def require_trainable(self, model: str, request: Cells) -> None:
        self.store(model).path()
        self._trainers[model].planned(request, self.datastore())
