"""The phantom sites and settings that the demo and the GPU check share."""

from pathlib import Path
from typing import Any

from monai.bundle import create_workflow

from common.data.cardiac_phantom import write_cardiac_sites
from common.data.mammogram_phantom import write_breast_sites

BUNDLES = Path(__file__).parents[1] / "bundles"
CARDIAC, GENERATOR, BREAST = (
    "cardiac-segmentation-incremental",
    "style-replay-generator",
    "breast-density-domain-expansion",
)

WRITE_SITES = {CARDIAC: write_cardiac_sites, BREAST: write_breast_sites}
# Phantoms need no ImageNet weights, so nothing is downloaded.
SETTINGS: dict[str, dict[str, Any]] = {
    CARDIAC: {},
    BREAST: {
        "pretrained": "none",
        "network_def": {
            "_target_": "common.networks.density_resnet.DensityResNet",
            "depth": 10,
            "widen_factor": 0.25,
            "ordinal": True,
        },
        "first_learning_rate": 0.002,
        "update_learning_rate": 0.0005,
    },
}


def run_quick(bundle: str, workflow: str, **keys: Any) -> Any:
    """What `python -m monai.bundle run` does with the preset quick.yaml, with the workflow's result."""
    configs = BUNDLES / bundle / "configs"
    files = [str(configs / f"{workflow}.json"), str(configs / "quick.yaml")]
    return create_workflow(config_file=files, **{**SETTINGS.get(bundle, {}), **keys}).run()[-1]
