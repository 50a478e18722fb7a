"""The generator and its styles in a model folder."""

from collections.abc import Sequence
from copy import deepcopy

from torch import nn

from ....errors import InputError
from ....folder.lineage import WEIGHTS
from ....folder.model_folder import FolderBuilder, ModelFolder
from ....networks.modulation import Style, styled
from ....networks.pix2pix import Pix2PixGenerator

GENERATOR = "generator.pt"
DISCRIMINATOR = "discriminator.pt"


def load_styles(
    folder: ModelFolder, generator: Pix2PixGenerator, sites: Sequence[str] | None = None
) -> dict[str, Pix2PixGenerator]:
    """A frozen generator for each stored site, or for those named. `generator` gives the shape and the device."""
    stored = folder.lineage.styles
    if not stored:
        raise InputError(
            f"model_dir {folder.path} has no {GENERATOR}. Train the earlier sites with --method paper or with "
            "style-replay-generator. Without one, default and finetune can still continue from it."
        )
    if unknown := [site for site in sites or () if site not in stored]:
        raise InputError(f"styles: {folder.path} has no style {unknown[0]!r}. Choose from {', '.join(stored)}.")
    base = deepcopy(generator).requires_grad_(False)
    folder.load(base, GENERATOR)
    files = {site: stored[site] for site in sites or stored}
    return {site: styled(base, folder.tensors(file)) if file else base for site, file in files.items()}


def store_base(draft: FolderBuilder, site: str, generator: nn.Module, discriminator: nn.Module | None) -> None:
    for role, name, network in (("generator", GENERATOR, generator), ("discriminator", DISCRIMINATOR, discriminator)):
        draft.describe(role)
        if network is not None:
            draft.put(name, network.state_dict())
    if draft.lineage.model == "generator":
        draft.put(WEIGHTS, generator.state_dict())
    draft.lineage.styles[site] = None


def store_style(draft: FolderBuilder, site: str, style: Style) -> None:
    """A returning site replaces its own style. Files are numbered, since a site's name is free text."""
    name = draft.lineage.styles.get(site) or f"style-{len(draft.lineage.steps) + 1}.pt"
    draft.put(name, style)
    draft.lineage.styles[site] = name
