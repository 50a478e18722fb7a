"""Sequences of sites that differ enough to be forgotten. Every method has the same first model and the same steps."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from common.folder.lineage import WEIGHTS
from common.folder.model_folder import ModelFolder
from common.shipped import ANATOMY, CARDIAC, STARTER

from .experiments import sharing_steps
from .measuring import DEVICE, RESULTS, Bench

JOINT = "joint_update"
SEEDS = {"default": 3, "finetune": 3, JOINT: 3, "ewc": 1, "lwf": 1, "paper": 1}
_RATES = (0.0005, 0.0015)
_PROSTATE = ("runmc", "bidmc", "hk", "ucl")
# A quarter of the default schedules, which would take two cores for two days.
_ANATOMY = {"first_epochs": 25, "update_epochs": 8}
_CARDIAC = {"update_epochs": 12, "first_model": str(STARTER)}


@dataclass(frozen=True)
class Sites:
    """`columns` are the scores whose mean counts. `unseen` sites are only scored."""

    name: str
    bundle: str
    trained: Sequence[str]
    keys: Mapping[str, Any]
    columns: Sequence[str] = ("dice",)
    unseen: Sequence[str] = ()

    def run(self, bench: Bench, method: str, seed: int, rate: float, split: str) -> dict[str, Any]:
        sites = {key: [str(bench.data / site) for site in getattr(self, key)] for key in ("trained", "unseen")}
        keys = {**self.keys, "sites": sites["trained"], "unseen": sites["unseen"] if split == "test" else []}
        keys |= {"methods": [{"method": method, "update_learning_rate": rate}], "seeds": [seed], "split": split}
        # Mirrored views are the bundles' default, but choosing a rate does not need them.
        keys |= {"val_interval": 100, **({"mirrors": 1} if split == "val" else {})}
        name = f"{method}-{seed}-{rate}-{split}"
        (run,) = sharing_steps(bench, self.bundle, self.name, name, **keys)["runs"]
        first = ModelFolder(bench.work / self.name / name / run["training"][0]["model"])
        return {
            "first_model": first.lineage.files[WEIGHTS],
            "matrix": [[fmean(cell[column] for column in self.columns) for cell in row] for row in run["scores"]],
            "megabytes": [sum(step["megabytes"].values()) for step in run["training"]],
            "seconds": [step["seconds"] for step in run["training"]],
        }

    def __call__(self, bench: Bench) -> Iterator[dict[str, Any]]:
        """Adds the runs that its result file lacks, and gives all the figures after each."""
        file = RESULTS / DEVICE / f"forgetting_{self.name}.json"
        earlier = json.loads(file.read_bytes()) if file.exists() else {}
        rates, runs = earlier.get("val", {}), earlier.get("runs", {})
        for seed in bench.seeds or range(max(SEEDS.values())):
            for method in (name for name in bench.methods or SEEDS if seed < SEEDS[name]):
                if str(seed) in runs.get(method, {}):
                    continue
                if method not in rates:
                    finals = {rate: self.run(bench, method, 0, rate, "val")["matrix"][-1] for rate in _RATES}
                    rates[method] = [[rate, fmean(final)] for rate, final in finals.items()]
                rate, _ = max(rates[method], key=lambda pair: pair[1])
                found = {"rate": rate, **self.run(bench, method, seed, rate, "test")}
                for own in runs.values():  # another machine trains another first model, and those runs are due again
                    if own.get(str(seed), found)["first_model"] != found["first_model"]:
                        del own[str(seed)]
                runs.setdefault(method, {})[str(seed)] = found
                yield {"sites": self.trained, "unseen": self.unseen, "val": rates, "runs": runs}


def _under(folder: str, *names: str) -> list[str]:
    return [f"{folder}/{name}" for name in names]


_FUNDUS = {**_ANATOMY, "regions": {"disc": [1, 2]}}
SEQUENCES = [
    Sites("cardiac", CARDIAC, _under("cardiac", "acdc", "lge", "philips-2"), _CARDIAC, unseen=["cardiac/siemens-1"]),
    Sites("prostate", ANATOMY, _under("prostate", *_PROSTATE), _ANATOMY),
    Sites("prostate_reversed", ANATOMY, _under("prostate", *reversed(_PROSTATE)), _ANATOMY),
    Sites("fundus", ANATOMY, _under("fundus", "refuge", "drishti", "origa"), _FUNDUS, ["dice_disc", "dice_class_2"]),
]
PARTS = {f"forgetting_{sequence.name}": sequence for sequence in SEQUENCES}
