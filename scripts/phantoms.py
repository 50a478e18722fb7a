"""The phantom sites and settings that the demo and the GPU check share."""

from pathlib import Path
from typing import Any

from monai.bundle import create_workflow

from common.shipped import ANATOMY, BREAST, BUNDLES, CARDIAC
from common.tasks.anatomy.phantom import write_picture_sites
from common.tasks.breast.phantom import write_breast_sites
from common.tasks.cardiac.phantom import write_cardiac_sites

WRITE_SITES = {CARDIAC: write_cardiac_sites, BREAST: write_breast_sites, ANATOMY: write_picture_sites}
# A small ResNet, for every breast method but the default. Phantoms need no ImageNet weights.
SETTINGS: dict[str, dict[str, Any]] = {
    CARDIAC: {},
    ANATOMY: {"steps_per_epoch": 30, "batch_size": 4, "generator_steps_per_epoch": 10},
    BREAST: {
        "pretrained": "none",
        "network_def": {
            "_target_": "common.tasks.breast.resnet.DensityResNet",
            "depth": 10,
            "widen_factor": 0.25,
            "ordinal": True,
        },
        "preprocessing": {"_target_": "common.tasks.breast.reading.preprocessing.MammogramPreprocessing", "size": 96},
        "first_epochs": 16,
        "first_learning_rate": 0.002,
        "update_learning_rate": 0.0005,
    },
}


def run_bundle(bundle: str, workflow: str, *presets: str | Path, **keys: Any) -> Any:
    """What `python -m monai.bundle run` does, in this process and with the workflow's result."""
    files = [str(BUNDLES / bundle / "configs" / name) for name in (f"{workflow}.json", *presets)]
    return create_workflow(config_file=files, **keys).run()[-1]


def run_quick(bundle: str, workflow: str, **keys: Any) -> Any:
    return run_bundle(bundle, workflow, "quick.yaml", **keys)
