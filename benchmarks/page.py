"""Makes docs/results.md from the result files."""

import json
import re
from functools import partial
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from common.reports.export import markdown, svg

from . import forgetting_tables, tables
from .measuring import RESULTS
from .plots import PLOTS

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs/results.md"


def _found(device: str) -> dict[str, Any]:
    return {file.stem: json.loads(file.read_bytes()) for file in RESULTS.glob(f"{device}/*.json")}


def text() -> str:
    templates = Environment(loader=FileSystemLoader(HERE / "templates"), undefined=StrictUndefined, trim_blocks=True)
    found, names = _found("cpu"), ("finals", "matrices", "whitening", "sweep", "breast_targets", "gain")
    templates.globals |= {name: getattr(tables, name) for name in names} | {"claims": partial(tables.claims, found)}
    templates.globals |= {
        "sequence_table": forgetting_tables.sequence_table,
        "forgetting_targets": forgetting_tables.targets,
    }
    found["sequences"] = forgetting_tables.measured(found)
    page = templates.get_template("results.md.jinja").render(**found, gpu=_found("cuda"))
    return re.sub(r"\n{3,}", "\n\n", page).rstrip() + "\n"


def headline_table() -> str:
    return forgetting_tables.headline_table(_found("cpu"))


def starter_table() -> str:
    """For the cardiac bundle's card."""
    sites, columns = _found("cpu")["starter"]["sites"], ("dice", "dice_lv", "dice_myo", "dice_rv")
    rows = [
        [site, scores["patients"], *(f"{100 * scores[column]:.1f}" for column in columns), f"{scores['hd95_mm']:.1f}"]
        for site, scores in sorted(sites.items())
    ]
    return markdown([["Site", "Patients", "Mean", "LV cavity", "Myocardium", "RV cavity", "HD95 (mm)"], *rows])


def density_starter_table() -> str:
    """For the breast bundle's card."""
    rows = [
        [
            site,
            s["patients"],
            "{:.2f} ({:.2f} to {:.2f})".format(s["kappa"], *s["kappa_interval"]),
            f"{s['bias_grades']:+.2f}",
            f"{100 * s['flagged_share']:.0f}",
        ]
        for site, s in _found("cpu")["density_starter"]["sites"].items()
    ]
    return markdown([["Site", "Patients", "Kappa (95 % interval)", "Bias in grades", "Flagged (%)"], *rows])


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
    for name, plot in PLOTS.items():
        PAGE.with_name(name).write_bytes(svg(plot(_found("cpu"))))
