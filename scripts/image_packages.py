"""Puts what a cluster's image lacks for training and inference into a folder. The image itself is never changed."""

import argparse
import json
import subprocess
import sys
from importlib.metadata import distributions

# Without versions, so that whatever the image has will do.
NEEDED = (
    *("charset-normalizer", "filelock", "fire", "huggingface-hub", "jinja2", "loky", "matplotlib"),
    *("monai", "nibabel", "pillow", "pydicom", "pytorch-ignite", "pyyaml", "safetensors", "scikit-learn", "scipy"),
    *("opendp", "psutil", "pydantic", "tabulate", "tensorboard", "tqdm"),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="it must be on PYTHONPATH, now and whenever the packages are used")
    parser.add_argument("--wheels", help="a folder of wheels to take them from, where there is no network")
    arguments = parser.parse_args()
    present = {(package.name or "").lower().replace("_", "-") for package in distributions()}
    if not (missing := [name for name in NEEDED if name not in present]):
        return
    source = ["--no-index", "--find-links", arguments.wheels] if arguments.wheels else []
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--break-system-packages", *source]
    # With --target, pip disregards what is installed and would fetch another PyTorch. A dry run does not.
    plan = subprocess.run([*install, "--dry-run", "--report", "-", *missing], stdout=subprocess.PIPE, check=False)
    if plan.returncode:
        sys.exit(f"This Python lacks {', '.join(missing)}. Without a network, name a folder of their wheels in WHEELS.")
    pins = ["{name}=={version}".format(**package["metadata"]) for package in json.loads(plan.stdout)["install"]]
    subprocess.run([*install, "--no-deps", "--upgrade", "--target", arguments.folder, *pins], check=True)
    print(f"Added to {arguments.folder}: {' '.join(pins)}")


if __name__ == "__main__":
    main()
