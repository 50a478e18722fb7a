"""The task for any anatomy."""

from collections.abc import Sequence

from monai.bundle import ConfigParser
from torch import nn

from ... import log
from ...errors import InputError
from ...folder.components import Config
from ...folder.model_folder import ModelFolder
from ...io.site_check import SiteCheck
from ...io.sites import Site
from ..segmentation.scorer import DICE, HD95
from ..segmentation.task import Segmentation, segmentation_registry
from .checking import check_site
from .inferer import WindowInferer
from .network import PlannedUNet
from .plan import Plan
from .planning.config import fill_network, fill_plan
from .reading.datasets import AnatomySite
from .reading.inputs import AnatomyInputs
from .reading.labelled import LabelledScans
from .scorer import SURFACE_DICE, AnatomyScorer
from .writer import AnatomyWriter

_PAINTING = ("style_replay", "whitening", "generative_replay")
_PAINTED_SIDE = 16


class Anatomy(Segmentation):
    registry = segmentation_registry(Plan, PlannedUNet)
    site, labelled, inputs = AnatomySite, LabelledScans, AnatomyInputs
    inferer, scorer, writer = WindowInferer, AnatomyScorer, AnatomyWriter
    scores = (DICE, HD95, SURFACE_DICE)

    def plan(self, workflow: str, parser: ConfigParser, parent: ModelFolder | None) -> Sequence[str]:
        if workflow in ("accept", "experiment", "pack"):
            return ()
        config = parser.get()
        if workflow == "adopt" and not config["dataset_dir"]:
            raise InputError("dataset_dir is not set. Give a labelled site, from which the plan and the classes come.")
        trains = workflow == "train" and (parent or config["from_scratch"]) and config["dataset_dir"]
        reasons = fill_plan(parser, from_data=bool(trains) or workflow == "adopt", inherited=bool(parent))
        if workflow in ("train", "adopt"):
            # MONAI's tools build a trainer without any data.
            config["task"].setdefault("classes", ["background", "structure"])
            reasons += fill_network(parser)
        if reasons:
            log.info("The plan:\n  %s", "\n  ".join(reasons))
        return reasons

    def configure(self, methods: Sequence[str], config: Config, parent: ModelFolder | None) -> Sequence[str]:
        plan = config["preprocessing"]
        if painting := ", ".join(name for name in methods if name in _PAINTING):
            if plan["dimensions"] == 3:
                raise InputError(
                    f"method {config['method']}: {painting} cannot serve a 3-D plan, as the generator paints slices. "
                    "Use default, or start the model with --preprocessing#dimensions 2."
                )
            if plan["size"] % _PAINTED_SIDE:
                raise InputError(f"method: {painting} cannot serve a patch that is no multiple of {_PAINTED_SIDE}.")
        return methods

    def check(self, site: Site, found: SiteCheck, preprocessing: Plan) -> None:
        assert isinstance(site, AnatomySite)
        check_site(site, found, self.classes, preprocessing)

    def channels(self, preprocessing: Plan) -> Sequence[str]:
        offsets = range(-preprocessing.neighbours, preprocessing.neighbours + 1)
        places = [f" of the slice at {offset:+}" if offset else "" for offset in offsets]
        own = [f"channel {number}{place}" for place in places for number in range(preprocessing.channels)]
        return [*own, *(f"the side along axis {axis}" for axis in preprocessing.side_axes)]

    def patch(self, preprocessing: Plan) -> Sequence[int]:
        return preprocessing.patch

    def exported(self, network: nn.Module) -> tuple[nn.Module, int | None]:
        flat = isinstance(network, PlannedUNet) and network.spatial_dims == 2
        return network, network.total_stride if flat else None  # type: ignore[return-value]
