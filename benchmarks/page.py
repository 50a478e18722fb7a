"""Makes docs/results.md from the result files."""

import json
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from common.reports import figures
from common.reports.experiment import mean_text, metric_text
from common.reports.export import svg

from .measuring import RESULTS

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs/results.md"


def _found(device: str) -> dict[str, Any]:
    return {file.stem: json.loads(file.read_bytes()) for file in RESULTS.glob(f"{device}/*.json")}


def text() -> str:
    templates = Environment(loader=FileSystemLoader(HERE), undefined=StrictUndefined, trim_blocks=True)
    helpers = {"mean_text": mean_text, "metric_text": metric_text}
    return templates.get_template("results.md.jinja").render(**_found("cpu"), gpu=_found("cuda"), **helpers)


def curve() -> bytes:
    points, titles = (
        _found("cpu")["time_to_accuracy"],
        {"ours": "ours", "stock_monai": "stock MONAI", "nnunet": "nnU-Net 2d"},
    )
    lines = {
        title: ([p["seconds"] / 60 for p in points[side]], [100 * p["dice"] for p in points[side]])
        for side, title in titles.items()
    }
    return svg(figures.curves(lines, "minutes", "Dice (%)"))


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
    PAGE.with_name("time-to-accuracy.svg").write_bytes(curve())
