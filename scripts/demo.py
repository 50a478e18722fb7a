"""Draws three phantom sites, and compares fine-tuning with the default method on them."""

import argparse
import tempfile
from pathlib import Path

from common.shipped import BREAST, CARDIAC

from .phantoms import WRITE_SITES, run_quick


def main() -> None:
    bundles = {"cardiac": CARDIAC, "breast": BREAST}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=bundles)
    task = parser.parse_args().task
    Path("runs").mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"demo-{task}-", dir="runs"))
    sites = [str(site) for site in WRITE_SITES[bundles[task]](folder / "sites")]
    run_quick(bundles[task], "experiment", sites=sites, methods=["finetune", "default"], output_dir=str(folder))


if __name__ == "__main__":
    main()
