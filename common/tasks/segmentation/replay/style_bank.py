"""The generator and its styles in a model folder."""

from collections.abc import Sequence
from copy import deepcopy

from ....errors import InputError
from ....folder.lineage import WEIGHTS, LineageStep
from ....folder.model_folder import FolderBuilder, ModelFolder
from ....networks.modulation import Style, styled
from ....networks.site_blend import Weights
from ....networks.sketching import Generator

GENERATOR = "generator.pt"
DISCRIMINATOR = "discriminator.pt"


def load_styles(folder: ModelFolder, generator: Generator, sites: Sequence[str] | None = None) -> dict[str, Generator]:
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


def store_base(draft: FolderBuilder, site: str, generator: Weights, discriminator: Weights | None) -> None:
    for role, name, weights in (("generator", GENERATOR, generator), ("discriminator", DISCRIMINATOR, discriminator)):
        draft.describe(role)
        if weights:
            draft.put(name, weights)
    if draft.lineage.model == "generator":
        draft.put(WEIGHTS, generator)
    draft.lineage.styles[site] = None


def take_base(draft: FolderBuilder, site: str, same: ModelFolder) -> LineageStep | None:
    """Store the base generator of `same`, if it is of the configured kind and alone. Gives the step that made it."""
    theirs, roles = same.lineage, ("generator", "discriminator")
    if list(theirs.styles.values()) != [None] or any(theirs.components[r] != draft.configured[r] for r in roles):
        return None
    discriminator = same.tensors(DISCRIMINATOR) if DISCRIMINATOR in theirs.files else None
    store_base(draft, site, same.tensors(GENERATOR), discriminator)
    return next(step for step in theirs.steps if GENERATOR in step.files)


def store_style(draft: FolderBuilder, site: str, style: Style) -> None:
    """A returning site replaces its own style. Files are numbered, since a site's name is free text."""
    name = draft.lineage.styles.get(site) or f"style-{len(draft.lineage.steps) + 1}.pt"
    draft.put(name, style)
    draft.lineage.styles[site] = name
