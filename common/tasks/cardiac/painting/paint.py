"""The generator bundle's task, and painting label maps in the stored styles."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from monai.inferers import Inferer
from torch import Tensor

from .... import log
from ....engine.hardware import Hardware
from ....errors import InputError
from ....folder.components import Config
from ....folder.model_folder import ModelFolder
from ....folder.output import claimed
from ....io.files import OutputNames, loose_case, safe_name
from ....io.inputs import inputs_under
from ....io.sites import ListedSite, Site
from ....io.tables import listed
from ....io.volumes import is_label_name, is_volume, stem, stem_path
from ....networks.pix2pix import Pix2PixGenerator
from ...segmentation.replay.style_bank import load_styles
from ..preprocessing import CardiacPreprocessing
from ..reading.scans import LabelMaps
from ..task import Cardiac


class Painting(Cardiac):
    model, also_continues = "generator", ("segmenter",)
    roles: ClassVar = {f"{role}_def": role for role in ("discriminator", "segmenter")}
    roles["segmenter_preprocessing"] = "preprocessing"

    def configure(self, methods: Sequence[str], config: Config, parent: ModelFolder | None) -> Sequence[str]:
        config["adds_style"] = bool(parent and parent.lineage.styles)
        return ["style_modulation" if config["adds_style"] else "base_generator"]


@dataclass(frozen=True)
class Painter:
    """Paints whole label maps in `tiles` of the training size, which share one noise field."""

    preprocessing: CardiacPreprocessing
    tiles: Inferer
    postprocessing: Callable[[Tensor, Sequence[int]], Tensor]
    hardware: Hardware

    @torch.no_grad()
    def __call__(self, label: Tensor, spacing: tuple[float, float], generator: Pix2PixGenerator) -> Tensor:
        """An image in 0 to 1 on the grid of `label` (frames, slices, rows, columns)."""
        slices = label.flatten(0, 1).unsqueeze(1).to(self.hardware.device)
        condition = generator.condition(self.preprocessing.resample_label(slices, spacing))
        with self.hardware.autocast():
            painted = self.tiles(condition, generator)
        return self.postprocessing(painted, label.shape[-2:]).view(label.shape).cpu()


@dataclass
class StyleSource:
    """The styles of a model folder that a run asks for: all of them, or those of the named sites."""

    model_dir: str
    generator: Pix2PixGenerator
    styles: object
    painter: Painter
    seed: int

    def open(self) -> ModelFolder:
        folder = ModelFolder(self.model_dir)
        self.generators = load_styles(folder, self.generator, [str(name) for name in listed(self.styles)])
        torch.manual_seed(self.seed)
        return folder

    def paint(self, label: Tensor, spacing: Sequence[float]) -> dict[str, Tensor]:
        return {name: self.painter(label, (spacing[1], spacing[2]), style) for name, style in self.generators.items()}


def _label_site(site: Site, output_dir: str | None) -> Site:
    if site.has_table:
        return site
    inputs = inputs_under(site.root, is_volume, skip=output_dir)
    if inputs.unreadable:
        raise InputError(next(iter(inputs.unreadable.values())))
    volumes = list(filter(is_volume, inputs.files))
    labels = list(filter(is_label_name, volumes)) or volumes
    if not labels:
        raise InputError(f"dataset_dir {site.root} holds no label maps. Give a folder with cases.csv or NIfTI.")
    cases = [loose_case(path, site.root, stem(path)) for path in labels]
    cases = [replace(case, row=replace(case.row, cells={"label": case.row["image"]})) for case in cases]
    return ListedSite(site.dataset_dir, label_map=site.label_map, listed=cases)


@dataclass(frozen=True)
class PaintingRun:
    """Writes one synthetic volume for each label map and style."""

    source: StyleSource
    site: Site
    output_dir: str | None

    def run(self) -> None:
        self.source.open()
        site = _label_site(self.site, self.output_dir)
        labels, names = LabelMaps(site, "all"), OutputNames()
        with claimed(self.output_dir, self.source.model_dir, apart_from=site) as output:
            for case in site.cases:
                volume, label = labels.read(case)
                for style, image in self.source.paint(label, volume.spacing).items():
                    name = names.claim(f"{stem_path(case.row['label'])}_{safe_name(style)}")
                    volume.save_like(image.numpy(), output / f"{name}.nii.gz")
        log.info("Painted %d label maps in %d styles: %s", len(site.cases), len(self.source.generators), output)
