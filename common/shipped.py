"""Where the bundles and their shared configs are: inside the package in a wheel or a zip, and beside it in a clone."""

from pathlib import Path

PACKAGE = Path(__file__).parent
_HOME = PACKAGE if (PACKAGE / "configs").is_dir() else PACKAGE.parent
BUNDLES, SHARED_CONFIGS = _HOME / "bundles", _HOME / "configs"
CARDIAC, GENERATOR = "cardiac-segmentation-incremental", "style-replay-generator"
BREAST, ANATOMY = "breast-density-domain-expansion", "segmentation-incremental"
NAMES = CARDIAC, GENERATOR, BREAST, ANATOMY
STARTER = BUNDLES / CARDIAC / "models"
DENSITY_STARTER = BUNDLES / BREAST / "models"
