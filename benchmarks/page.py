"""Makes docs/results.md from the result files."""

import json
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from common.reports.experiment import mean_text, metric_text, score_table
from common.reports.export import markdown

HERE = Path(__file__).parent
RESULTS, PAGE = HERE / "results", HERE.parent / "docs/results.md"


def text() -> str:
    found = {file.stem: json.loads(file.read_bytes()) for file in RESULTS.glob("cpu/*.json")}
    gpu = {file.stem: json.loads(file.read_bytes()) for file in RESULTS.glob("cuda/*.json")}
    templates = Environment(loader=FileSystemLoader(HERE), undefined=StrictUndefined, trim_blocks=True)
    helpers = {helper.__name__: helper for helper in (markdown, mean_text, metric_text, score_table)}
    return templates.get_template("results.md.jinja").render(**found, gpu=gpu, **helpers) + "\n"


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
