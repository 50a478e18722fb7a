"""Does a generator copy its training slices, and does its discriminator know the training patients?"""

from collections.abc import Iterator

import torch
from scipy import stats
from torch import Tensor, nn
from torch.nn import functional

from ....batch import Batch
from ....engine.augmentation import RandomGeometry
from ....folder.lineage import DiscriminatorTest, GeneratorAudit, Likeness
from ....io.cache import LabelledCases
from ....networks.label_maps import masked_mean, one_hot
from ....networks.pix2pix import Pix2PixGenerator

_QUERIES, _CHUNK = 512, 64
# Unrelated slices of one scanner stay below this even when too few are held out to show it.
_LEAST_COPY_LIKENESS = 0.6
_TOLERATED_COPY_SHARE = 0.02
_MEMBERSHIP_P = 0.01


def signatures(batch: Batch) -> Tensor:
    """Unit vectors whose dot product is the likeness of two slices: their correlation beyond the label map.

    Any image painted from a training label map has that structure's outline. So each structure's mean grey level
    and the pixels along its edge are taken out first, and only what the label map cannot explain is compared.
    """
    classes, grey = one_hot(batch.label), batch.image.mean(1, keepdim=True)
    interior = -functional.max_pool2d(-classes, 5, 1, 2)
    residual = (interior * (grey - masked_mean(grey, interior))).sum(1, keepdim=True)
    return functional.normalize(functional.adaptive_avg_pool2d(residual, 48).flatten(1), eps=1e-3).cpu()


class _Slices:
    """A set's fully drawn slices, centred and without augmentation."""

    def __init__(self, slices: LabelledCases, device: torch.device, labelled: bool) -> None:
        self.slices, self.device, self.labelled = slices, device, labelled
        samples = slices.samples
        assert samples.patient is not None
        self.index = samples.fully_drawn() if labelled else torch.arange(len(samples))
        self.patients = samples.patient[self.index]
        self.queries = torch.randperm(len(self.index))[:_QUERIES]

    def chunks(self, chosen: Tensor | slice = slice(None)) -> Iterator[Batch]:
        centred = RandomGeometry(self.slices.preprocessing.size)
        batches = (centred(self.slices.samples.take(part).to(self.device)) for part in self.index[chosen].split(_CHUNK))
        return batches if self.labelled else map(Batch.unlabelled, batches)

    def signatures(self, chosen: Tensor | slice = slice(None)) -> Tensor:
        return torch.cat([signatures(batch) for batch in self.chunks(chosen)])

    def painted_signatures(self, generator: Pix2PixGenerator) -> Tensor:
        labels = (batch.label for batch in self.chunks(self.queries))
        return torch.cat([signatures(Batch(generator(generator.condition(label)), label)) for label in labels])

    def realness_by_patient(self, discriminator: nn.Module) -> list[float]:
        realness = torch.cat([discriminator(b.label, b.image).mean((1, 2, 3)).cpu() for b in self.chunks()])
        return [float(realness[self.patients == patient].mean()) for patient in self.patients.unique()]


def _figures(likeness: Tensor, threshold: float) -> Likeness:
    found = likeness.median(), likeness.max(), (likeness > threshold).float().mean()
    median, largest, copy_share = (round(float(value), 3) for value in found)
    return Likeness(median=median, largest=largest, copy_share=copy_share)


@torch.no_grad()
def audit(
    generator: Pix2PixGenerator,
    discriminator: nn.Module | None,
    training: LabelledCases,
    held_out: LabelledCases,
    labelled: bool = True,
) -> GeneratorAudit:
    """`discriminator` is None where it does not travel. Unless the generator is `labelled`, whole images count."""
    device = next(generator.parameters()).device
    trained = _Slices(training, device, labelled)
    unseen = _Slices(held_out, device, labelled) if len(held_out) else None
    unseen = unseen if unseen and len(unseen.index) else None
    library = trained.signatures()
    if unseen:
        reference = unseen.signatures(unseen.queries) @ library.T
    else:
        # Each training patient stands in for a held-out one, against the others. With one patient, all is 0.
        others = trained.patients[trained.queries, None] != trained.patients
        reference = (library[trained.queries] @ library.T) * others
    threshold = max(_LEAST_COPY_LIKENESS, float(reference.amax(1).quantile(0.99)))
    sources = {"from_training_labels": trained, **({"from_held_out_labels": unseen} if unseen else {})}
    likeness = {name: (source.painted_signatures(generator) @ library.T).amax(1) for name, source in sources.items()}
    painted = {name: _figures(values, threshold) for name, values in likeness.items()}
    result = GeneratorAudit(
        reference="val patients" if unseen else "other training patients",
        copy_threshold=round(threshold, 3),
        real=_figures(reference.amax(1), threshold),
        **painted,
        copies=any(found.copy_share > _TOLERATED_COPY_SHARE for found in painted.values()),
        discriminator=None,
    )
    if discriminator is not None and unseen:
        members, strangers = (source.realness_by_patient(discriminator) for source in (trained, unseen))
        test = stats.mannwhitneyu(members, strangers, alternative="greater")
        auc, p = float(test.statistic) / len(members) / len(strangers), float(test.pvalue)
        result.discriminator = DiscriminatorTest(auc=round(auc, 3), p=round(p, 4), tells_patients=p < _MEMBERSHIP_P)
    return result
