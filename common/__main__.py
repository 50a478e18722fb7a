"""The bundles that this package carries."""

import argparse
import shutil
import sys
from pathlib import Path

from .shipped import BUNDLES, NAMES


def _copy(folder: Path) -> None:
    if taken := [folder / name for name in NAMES if (folder / name).exists()]:
        sys.exit(f"Error: {taken[0]} already exists, and is never overwritten. Choose another folder.")
    for name in NAMES:
        print(shutil.copytree(BUNDLES / name, folder / name))


def _phantoms(folder: Path) -> None:
    from .tasks.anatomy.phantom import write_picture_sites
    from .tasks.breast.phantom import write_breast_sites
    from .tasks.cardiac.phantom import write_cardiac_sites  # the other commands need no libraries

    if folder.exists():
        sys.exit(f"Error: {folder} already exists, and is never overwritten. Choose another folder.")
    for name, write in (
        ("cardiac", write_cardiac_sites),
        ("breast", write_breast_sites),
        ("discs", write_picture_sites),
    ):
        print(*write(folder / name), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser("continual-bundles", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("where", help="print the folder that holds them")
    for name, action, meaning in (
        ("copy", _copy, "copy them into a folder"),
        ("phantoms", _phantoms, "write synthetic sites to try them on"),
    ):
        (command := commands.add_parser(name, help=meaning)).add_argument("folder", type=Path)
        command.set_defaults(action=action)
    arguments = parser.parse_args()
    try:
        print(BUNDLES) if arguments.command == "where" else arguments.action(arguments.folder.expanduser())
    except OSError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
