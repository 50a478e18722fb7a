"""Runs one peer on the job in a JSON file, and writes its figures beside it."""

import json
import sys
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    job = Path(sys.argv[2])
    figures = import_module(f".{sys.argv[1]}", __package__).run(json.loads(job.read_bytes()))
    job.with_name("figures.json").write_text(json.dumps(figures))
