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


def main() -> None:
    parser = argparse.ArgumentParser("continual-bundles", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("where", help="print the folder that holds them")
    commands.add_parser("copy", help="copy them into a folder").add_argument("folder", type=Path)
    arguments = parser.parse_args()
    try:
        _copy(arguments.folder.expanduser()) if arguments.command == "copy" else print(BUNDLES)
    except OSError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
