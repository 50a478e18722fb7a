"""Running each side of a benchmark as a user would, in a process of its own, with its time and peak memory."""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from common.shipped import BUNDLES
from common.workflows.accept import EXIT_CODES

RESULTS = Path(__file__).parent / "results"
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# A child's peak starts at its parent's, so a small process has to stand between this one and the measured one.
_PEAK_OF_CHILD = """
import pathlib, resource, subprocess, sys
status = subprocess.call(sys.argv[2:])
pathlib.Path(sys.argv[1]).write_text(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
sys.exit(status)
"""


def cores() -> int:
    return len(os.sched_getaffinity(0))


def rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def timed(arguments: Sequence[object]) -> dict[str, float]:
    environment = {**os.environ, "OMP_NUM_THREADS": str(cores())}
    with tempfile.NamedTemporaryFile("r") as peak:
        wrapped = [sys.executable, "-c", _PEAK_OF_CHILD, peak.name, *map(str, arguments)]
        started = time.perf_counter()
        status = subprocess.call(wrapped, env=environment, cwd=BUNDLES.parent)
        seconds = time.perf_counter() - started
        if status not in (0, *EXIT_CODES.values()):  # a verdict is no failure
            sys.exit(f"This failed: {' '.join(map(str, arguments))}")
        return {"seconds": round(seconds, 1), "peak_megabytes": round(int(peak.read()) / 1024)}


def command(bundle: str, workflow: str, output: Path, preset: str = "", **keys: Any) -> dict[str, float]:
    flags = [part for key, value in {**keys, "output_dir": output}.items() for part in (f"--{key}", value)]
    configs = [str(BUNDLES / bundle / "configs" / name) for name in (f"{workflow}.json", preset) if name]
    return timed([sys.executable, "-m", "monai.bundle", "run", "--config_file", configs, *flags])


@dataclass(frozen=True)
class Bench:
    """A training that is already in `work` keeps its figures, so a killed benchmark goes on where it stopped.

    Args:
        peers: the Python of the peers' environment.
        methods, seeds: for the parts on forgetting, if not all.
    """

    data: Path
    work: Path
    peers: Path
    methods: Sequence[str] = ()
    seeds: Sequence[int] = ()

    def train(self, bundle: str, name: str, **keys: Any) -> dict[str, float]:
        """The model ends up in `work / name`."""
        output = self.work / name
        if not (record := output / "measured.json").exists():
            measured = command(bundle, "train", output, **keys)
            trainer = next(iter(json.loads((output / "training.json").read_bytes())["trainers"].values()))
            record.write_text(json.dumps({**measured, "images_per_second": round(trainer["images_per_second"], 1)}))
        return json.loads(record.read_bytes())

    def peer(self, name: str, folder: str, again: bool = False, **job: Any) -> dict[str, Any]:
        work = self.work / folder
        record = work / "measured.json"
        if record.exists() and not again:
            return json.loads(record.read_bytes())
        work.mkdir(parents=True, exist_ok=True)
        job |= {"work": work, "device": DEVICE, "started": time.time()}
        (work / "job.json").write_text(json.dumps(job, default=str))
        measured = timed([self.peers, "-m", "benchmarks.peers", name, work / "job.json"])
        figures = {**measured, **json.loads((work / "figures.json").read_bytes())}
        if not again:
            record.write_text(json.dumps(figures))
        return figures
