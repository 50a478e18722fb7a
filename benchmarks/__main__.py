"""Runs the benchmarks on an idle machine, and writes a result file for each. `taskset` chooses the cores."""

import argparse
import json
import re
from collections.abc import Callable
from pathlib import Path

import torch

from common import command_line
from common.engine.hardware import Hardware
from common.io.results import write_bytes

from . import (
    anatomy,
    breast_peers,
    cardiac_peers,
    clinical,
    density,
    forgetting,
    gpu,
    interfaces,
    papers,
    pipelines,
    sequences,
    steps,
    stored_state,
)
from .measuring import DEVICE, RESULTS, Bench, cores

SPEED = [
    cardiac_peers.time_to_accuracy,
    cardiac_peers.segmenting,
    breast_peers.ewc_costs,
    breast_peers.breast_training,
    breast_peers.grading,
    steps.steps,
    interfaces.interfaces,
    interfaces.breast_interfaces,
    interfaces.scaling,
    interfaces.memory,
    pipelines.pipelines,
    *([gpu.throughput, gpu.paper_sequence] if DEVICE == "cuda" else []),
]
ACCURACY = [
    sequences.starter,
    sequences.density_starter,
    sequences.generator,
    density.density,
    stored_state.stored_state,
    sequences.breast,
    sequences.breast_folds,
    sequences.layer_importance,
    breast_peers.same_grade,
]
CLINICAL = [clinical.sunnybrook, clinical.acdc_function, clinical.undrawn_rv, clinical.batches]


def _machine() -> dict[str, object]:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1]
    device = torch.cuda.get_device_name() if DEVICE == "cuda" else "".join(processor)
    return {"device": device, "cores": cores(), "precision": Hardware(DEVICE).precision}


def main() -> None:
    named = (*SPEED, *ACCURACY, *CLINICAL, *anatomy.PARTS, *papers.PARTS)
    parts: dict[str, Callable] = {**{part.__name__: part for part in named}, **forgetting.PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}; by default all")
    for name, meaning in {"data": "the real sites", "work": "for models", "peers": "their Python"}.items():
        parser.add_argument(f"--{name}", type=Path, required=True, help=meaning)
    parser.add_argument("--methods", nargs="+", default=(), choices=forgetting.SEEDS, help="in forgetting_*")
    parser.add_argument("--seeds", nargs="+", default=(), type=int, help="in forgetting_*")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    command_line.tune_process()
    folders = arguments.data.resolve(), arguments.work.resolve(), arguments.peers.absolute()
    bench = Bench(*folders, arguments.methods, arguments.seeds)
    bench.work.mkdir(parents=True, exist_ok=True)
    for name in arguments.parts or parts:
        found = parts[name](bench)
        for figures in [found] if isinstance(found, dict) else found:  # a long part gives them as it goes
            text = json.dumps({"machine": _machine(), **figures})
            rounded = json.loads(text, parse_float=lambda number: round(float(number), 5))
            write_bytes(RESULTS / DEVICE / f"{name}.json", (json.dumps(rounded) + "\n").encode())


if __name__ == "__main__":
    main()
