"""Every flag of an image: its code, and its words. See docs/any-anatomy.md."""

from ...flags import FlagTable


class Fault(FlagTable):
    """Why the image supports no number."""

    WITHHELD = "numbers withheld, since {causes}"
    VOXEL_SIZES = "the voxel size is {} in the affine but {} in pixdim"
    SPACING_LOST = "the header has no position and says 1 mm in every direction, so its spacing was probably lost"


class Doubt(FlagTable):
    """Why to look before trusting the numbers."""

    NO_STRUCTURE = "no {} found, though nearly every training image had it"
    AT_EDGE = "the {} reaches the image's edge, so some of it may lie outside"
    PIECES_REMOVED = "{:.0%} of what the network found lay apart from the main piece, and was removed"
    UNCERTAIN = "uncertain {} (confidence {:.2f})"
