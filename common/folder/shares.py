"""Files that each hold what one site adds, and that the site replaces when it returns."""

from collections.abc import Mapping

from torch import Tensor

from ..io.files import digest_of
from .lineage import Lineage, same_site
from .model_folder import FolderBuilder


def share_files(lineage: Lineage) -> dict[str, str]:
    """By `same_site`, in an order that does not depend on the sites' own."""
    return dict(sorted({same_site(s.site): s.share for s in lineage.steps if s.share in lineage.files}.items()))


def store_share(draft: FolderBuilder, site: str, share: Mapping[str, Tensor]) -> str:
    """The file's name. It is a digest, since a site's name is free text."""
    if earlier := share_files(draft.lineage).get(same_site(site)):
        draft.drop(earlier)
    name = f"share-{digest_of([same_site(site), share['centre'].tolist()])[:12]}.pt"
    draft.put(name, share)
    return name
