"""Running a workflow as a user would, in a process of its own, with its time and peak memory."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from common.reports.files import write_json
from scripts.phantoms import BUNDLES

RESULTS = Path(__file__).parent / "results"


def command(bundle: str, workflow: str, output: Path, **keys: Any) -> dict[str, float]:
    flags = [part for key, value in {**keys, "output_dir": output}.items() for part in (f"--{key}", str(value))]
    config = str(BUNDLES / bundle / "configs" / f"{workflow}.json")
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "monai.bundle", "run", "--config_file", config, *flags])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{workflow} failed for {output}.")
    return {"seconds": round(time.perf_counter() - started, 1), "peak_megabytes": round(usage.ru_maxrss / 1024)}


def save(name: str, figures: Any) -> None:
    write_json(RESULTS / f"{name}.json", figures)
