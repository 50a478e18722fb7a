"""`lineage.json`: what a model folder holds, and how it came to be. See docs/model-folder.md."""

import json
from pathlib import Path
from typing import Annotated

from pydantic import Field, JsonValue, NonNegativeInt

from ..errors import InputError
from ..io.files import digest_of
from ..io.tables import normalised
from .records import Hash, Record

FORMAT_VERSION = 2
WEIGHTS = "model.pt"
CLASS_NAME = r"\w[\w .,()+'-]{0,63}"
"""Names go into configs, where MONAI would evaluate one that starts with $, @ or %."""

_ClassName = Annotated[str, Field(pattern=f"^{CLASS_NAME}$")]
_FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]


class Component(Record):
    """A network or a preprocessing: a name that its task knows, and plain arguments. Of a custom one, only its path."""

    name: str = ""
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    custom: str = ""


type Components = dict[str, Component]
"""By role."""


class Counts(Record):
    patients: NonNegativeInt
    images: NonNegativeInt


class Likeness(Record):
    """Of some slices to the nearest training slice."""

    median: float
    largest: float
    copy_share: float


class DiscriminatorTest(Record):
    auc: float
    p: float
    tells_patients: bool


class GeneratorAudit(Record):
    reference: str
    copy_threshold: float
    real: Likeness
    from_training_labels: Likeness
    from_held_out_labels: Likeness | None = None
    copies: bool
    discriminator: DiscriminatorTest | None


class MembershipAudit(Record):
    reference: str
    auc: float
    standard_error: float
    leaks: bool
    members: int
    non_members: int
    attacks: dict[str, float]


class PrivacyBound(Record):
    epsilon: float
    delta: float


class LineageStep(Record):
    site: str
    trained: str
    method: str
    seed: int | None = None
    recipe: dict[str, JsonValue] = Field(default_factory=dict)
    license: str = ""
    counts: dict[str, Counts] = Field(default_factory=dict)
    share: _FileName = ""
    withheld: str = ""
    privacy: PrivacyBound | None = None
    membership: MembershipAudit | None = None
    audit: GeneratorAudit | None = None
    generator_withheld: str = ""
    versions: dict[str, str] = Field(default_factory=dict)
    parent: Hash | None
    files: dict[_FileName, Hash]


class Lineage(Record):
    format_version: int = Field(default=FORMAT_VERSION, exclude=True)
    stated_hash: str = Field(default="", validation_alias="hash", exclude=True)
    model: str
    """What `model.pt` is, such as a segmenter."""
    classes: list[_ClassName] = Field(default_factory=list)
    """Format 1 names none, and has those of its task."""
    components: Components
    styles: dict[str, _FileName | None]
    """The style file of each site; None stands for the base generator."""
    steps: list[LineageStep]

    @property
    def files(self) -> dict[str, str]:
        """The SHA-256 of each file in the folder."""
        return self.steps[-1].files if self.steps else {}

    @property
    def trainings(self) -> list[LineageStep]:
        """The steps that trained `model.pt`; others only added a generator or a style."""
        return [step for step in self.steps if step.trained == self.model]

    @property
    def licenses(self) -> list[str]:
        """The terms that any step has put on the weights. They bind all its descendants."""
        return list(dict.fromkeys(step.license for step in self.steps if step.license))

    @property
    def summary(self) -> str:
        sites = ", ".join(dict.fromkeys(step.site for step in self.steps))
        return "; under ".join([f"Model {self.hash[:12]}, trained at {sites}", *self.licenses])

    @property
    def hash(self) -> str:
        """Identifies the whole folder, since the lineage holds the checksum of every other file."""
        return digest_of(self.model_dump(exclude_unset=True))

    def to_json(self) -> str:
        content = {"format_version": FORMAT_VERSION, "hash": self.hash, **self.model_dump(exclude_unset=True)}
        return json.dumps(content, indent=2) + "\n"


def read_lineage(path: Path) -> Lineage:
    lineage = Lineage.read(path, "a lineage", FORMAT_VERSION)
    if lineage.hash != lineage.stated_hash or WEIGHTS not in lineage.files:
        raise InputError(f"{path} was changed after it was written. Ask its sender for a fresh copy.")
    return lineage


def same_site(name: str) -> str:
    return normalised(name).casefold()
