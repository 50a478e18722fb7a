"""Writes each bundle's zip and the wheel, with their checksums."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from common.shipped import BUNDLES, NAMES
from common.workflows.pack import write_checksum

from .phantoms import run_bundle


def release(folder: Path) -> None:
    """Files of the same names are replaced, and any others in `folder` stay."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as staging:
        for name in NAMES:
            run_bundle(name, "pack", output_dir=staging)
        wheel = [
            sys.executable,
            "-m",
            "pip",
            "wheel",
            "--quiet",
            "--no-deps",
            "--wheel-dir",
            staging,
            str(BUNDLES.parent),
        ]
        subprocess.run(wheel, check=True)
        write_checksum(*Path(staging).glob("*.whl"))
        for file in sorted(Path(staging).glob("[!.]*")):
            print(shutil.copyfile(file, folder / file.name))


if __name__ == "__main__":
    release(Path(sys.argv[1]))
