"""Starts MONAI Label with this app, on loopback only."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from monailabel.config import settings
from monailabel.main import Main

from .. import command_line
from ..errors import InputError
from ..io.results import write_bytes
from .models import TASKS, every_store, offered

_MAIN = f"from {__package__}.app import ContinualApp\n"  # MONAI Label looks for the class in main.py


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=Path, required=True, help="the images; labels are saved in it")
    parser.add_argument("--workspace", type=Path, required=True, help="for the model folders and the log")
    for task in TASKS.values():
        parser.add_argument(f"--{task.name}_model", type=Path, help="a model folder; by default any starter model")
    parser.add_argument("--backbone", default="", help="DINOv2's model.safetensors, where the hub cannot be reached")
    parser.add_argument("--site_name", default="", help="this site's name in the lineage")
    parser.add_argument("--port", type=int, default=8000)
    return parser.parse_args()


def _add_models(workspace: Path, arguments: argparse.Namespace) -> None:
    stores = every_store(workspace)
    given = {name: folder for name, store in stores.items() if (folder := vars(arguments)[f"{store.task.name}_model"])}
    used = [store.task for name, store in stores.items() if name in given or store.names]
    if any(task.starter for task in used) and not all(task.starter for task in used):
        raise InputError(
            f"An anatomy model is served alone, and {workspace} would hold others. Give it a new workspace."
        )
    for name, folder in given.items():
        stores[name].add(folder)
    for store in offered(stores).values():
        if not store.names and store.task.starter:
            store.add(store.task.starter)


def main() -> None:
    arguments = _arguments()
    command_line.tune_process()
    workspace = arguments.workspace.expanduser().resolve()
    try:
        _add_models(workspace, arguments)
        if not (main_file := workspace / "main.py").exists():
            write_bytes(main_file, _MAIN.encode())
        elif "ContinualApp" not in main_file.read_text():
            raise InputError(f"{main_file} belongs to something else. Choose another workspace.")
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
    server = Main()
    flags = {"app": workspace, "studies": arguments.studies.expanduser(), "host": "127.0.0.1", "port": arguments.port}
    command = ["start_server", *(f"--{key}={value}" for key, value in flags.items())]
    command += [f"--uvicorn_app={__package__}.web:app", "--conf", "site_name", arguments.site_name]
    command += ["--conf", "backbone", arguments.backbone and str(Path(arguments.backbone).expanduser().resolve())]
    settings.MONAI_LABEL_SESSION_PATH = str(workspace / "sessions")
    # Uploads pass through temporary files, and MONAI Label leaves behind those that it refuses.
    with tempfile.TemporaryDirectory(prefix=".uploads-", dir=workspace) as uploads:
        tempfile.tempdir = os.environ["TMPDIR"] = uploads
        server.action_start_server(server.args_parser().parse_args(command))


if __name__ == "__main__":
    main()
