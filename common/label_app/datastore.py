"""MONAI Label's folder of images and labels, which here takes in only what can be trained on."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from monailabel.datastore.local import LocalDatastore
from monailabel.interfaces.datastore import DefaultLabelTag

from ..engine.scorer import Cells
from ..errors import InputError
from ..io.files import safe_name
from ..io.volumes import is_label_name
from ..labelling import LabellingTask

_REPLACED = "replaced-"


def task_of(tasks: Sequence[LabellingTask], image: Path) -> LabellingTask:
    for task in tasks:
        if task.reads(image):
            return task
    endings = ", ".join(suffix for task in tasks for suffix in task.suffixes)
    raise InputError(f"{image.name} is no image of any model. The server reads {endings}.")


class CheckedDatastore(LocalDatastore):
    def __init__(self, studies: str, auto_reload: bool, tasks: Sequence[LabellingTask]) -> None:
        self._tasks = tasks
        endings = [suffix for task in tasks for suffix in task.suffixes]
        patterns = [f"*{form}" for suffix in endings for form in (suffix, suffix.upper())]
        super().__init__(studies, extensions=patterns, auto_reload=auto_reload)

    def _list_files(self, path: str, patterns: list[str]) -> dict[str, str]:
        """A site's folder also has label maps among its images."""
        files = super()._list_files(path, patterns)
        return {name: file for name, file in files.items() if not is_label_name(Path(name))}

    def path(self, image_id: str) -> Path:
        if not (uri := self.get_image_uri(image_id)):
            raise InputError(f"The server has no image {image_id!r}. Upload it, or ask for the next case.")
        return Path(uri)

    def images_of(self, task: LabellingTask, labelled: bool) -> list[str]:
        images = self.get_labeled_images() if labelled else self.get_unlabeled_images()
        return sorted(image for image in images if task.reads(self.path(image)))

    def final_label(self, image_id: str) -> Path:
        return Path(self.get_label_uri(image_id, DefaultLabelTag.FINAL))

    def add_image(self, image_id: str, image_filename: str, image_info: Cells) -> str:
        _require_plain(image_id)
        if self.get_image_uri(image_id):  # the stock store would replace the image, and forget its label
            raise InputError(f"The server already has an image {image_id!r}. Choose another name, or remove that one.")
        task_of(self._tasks, upload := Path(image_filename)).require_readable(upload)
        return super().add_image(image_id, image_filename, image_info)

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: Cells) -> str:
        tag, image = str(getattr(label_tag, "value", label_tag)), self.path(image_id)
        _require_plain(tag)
        if tag != DefaultLabelTag.FINAL:
            return super().save_label(image_id, label_filename, tag, label_info)
        with tempfile.TemporaryDirectory() as scratch:
            label = task_of(self._tasks, image).accepted_label(
                image, Path(label_filename), label_info, Path(scratch, "label")
            )
            if (earlier := self.final_label(image_id)).is_file() and earlier.read_bytes() != label.read_bytes():
                number = sum(name.startswith(_REPLACED) for name in self.get_labels_by_image_id(image_id)) + 1
                super().save_label(image_id, str(earlier), f"{_REPLACED}{number}", {})
            # What is kept has the standard numbering, whatever the viewer's was.
            kept = {key: value for key, value in label_info.items() if key != "label_info"}
            return super().save_label(image_id, str(label), tag, kept)


def _require_plain(name: str) -> None:
    if safe_name(name) != name:
        raise InputError(f"{name!r} cannot be a file's name. Use letters, digits, dashes and underscores.")
