"""The breast default: one pass over a site's images, and a head from every site's share. See docs/density.md."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from tqdm import tqdm

from ... import log, ranks
from ...engine.hardware import Hardware
from ...errors import InputError, reading
from ...folder.lineage import WEIGHTS, same_site
from ...folder.model_folder import ModelFolder
from ...folder.shares import share_files, store_share
from ...folder.training_record import Progress
from ...io.cache import source_digest
from ...io.files import Failed
from ...io.read_ahead import read_ahead
from ...methods.base import Step
from ...methods.learner import Learner
from ...networks.weights import read_weights
from ...reports.page import Section
from .density.audited import audited_share
from .density.features import BASIS
from .density.head import Head, Share
from .density.network import FoundationGrader
from .density.shares import Embedded
from .inferer import StudyInferer
from .reading.studies import GradedStudies, Study
from .scorer import DensityScorer

_Row = tuple[str, Tensor, int, int]
"""A study's patient, embedding, grade and number of views."""


class _Pass:
    """How far the pass over the training studies has come, for a checkpoint."""

    def __init__(self) -> None:
        self.read, self.rows = 0, list[_Row]()

    def state_dict(self) -> dict:
        return vars(self)

    def load_state_dict(self, state: dict) -> None:
        vars(self).update(state)


@dataclass
class HeadFit(Learner):
    """It runs in place of the trainer, and has no hooks. It scores, and audits against, `val_cases` val studies."""

    network: FoundationGrader
    hardware: Hardware
    dataset: GradedStudies
    validation: GradedStudies
    scorer: DensityScorer
    val_cases: int | None = None

    def content(self) -> str:
        return source_digest(self.dataset.site.split(["train", "val"]), self.dataset.preprocessing)

    @torch.no_grad()
    def learn(self, step: Step) -> list[Section]:
        network, site = self.network.eval(), same_site(step.site_name)
        if step.parent:
            step.parent.load(network)
        else:
            network.projection.load_state_dict(read_weights(BASIS))
        shares = load_shares(step.parent) if step.parent else {}
        train, val = self._train_rows(step), self._val_studies()
        if step.parent:
            step.record_scores(self._scored(val), "before")

        rows = [*train, *(_row(*pair) for pair in val)]
        others = [share for name, share in shares.items() if name != site]
        is_train = torch.arange(len(rows)) < len(train)
        drawn = audited_share(_embedded(rows), is_train, others) if ranks.is_first() else (None, {})
        share, remarks = ranks.from_first(drawn)
        step.remarks |= remarks
        if "withheld" in remarks:
            log.warning("%s", remarks["withheld"])
        if getattr(remarks.get("membership"), "leaks", False):
            log.warning("An attack tells the train from the val patients. Do they differ in scanner? See the report.")
        if share:
            if site in shares:
                log.info("This replaces the earlier share of %s", step.site_name)
            shares[site], step.remarks["share"] = share, store_share(step.draft, step.site_name, vars(share))
        step.findings["share_patients"] = int(share.patients) if share else 0

        network.head = Head.of([shares[name] for name in sorted(shares)]).to(self.hardware.device)
        step.record_scores(self._scored(val), "after")
        step.draft.describe("classifier", sites=len(shares))
        step.draft.put(WEIGHTS, network.state_dict())
        return self.scorer.sections("val patients") if self.scorer.rows else []

    def _embed(self, readers: Sequence[Callable], dataset: GradedStudies) -> Iterator[tuple[Study, Tensor] | None]:
        studies = read_ahead(readers, dataset.needs_processes())
        for study in tqdm(studies, dataset.split, len(readers), unit="study", delay=5, mininterval=5):
            for reason in [study.reason] if isinstance(study, Failed) else study.left_out:
                log.warning("%s", reason)
            with self.hardware.autocast():
                found = isinstance(study, Study) and self.network.embed(study.image.to(self.hardware.device)).cpu()
            yield None if found is False else (study, found)

    def _train_rows(self, step: Step) -> list[_Row]:
        done, started = _Pass(), time.perf_counter()
        readers = self.dataset.readers[ranks.share(len(self.dataset))]
        states = {"pass": done} if ranks.count() == 1 else {}  # only the first rank writes checkpoints
        step.checkpoints.restore("embeddings", states)
        for pair in self._embed(readers[done.read :], self.dataset):
            done.read += 1
            done.rows += [_row(*pair)] if pair else []
            step.checkpoints.save("embeddings", states)
        if not (rows := [row for own in ranks.gathered(done.rows) for row in own]):
            raise InputError(f"No train row of {self.dataset.site.dataset_dir} is a mammogram. The log says why.")
        seconds, images = time.perf_counter() - started, sum(row[-1] for row in rows)
        step.progress["classifier"] = Progress([], seconds, images / seconds, finished=True)
        return rows

    def _val_studies(self) -> list[tuple[Study, Tensor]]:
        pairs = filter(None, self._embed(self.validation.own_readers(self.val_cases), self.validation))
        # The report shows a few first views, and needs no others.
        own = [(replace(study, image=study.image[:1, :1].clone()), embedding) for study, embedding in pairs]
        return [pair for part in ranks.gathered(own) for pair in part]

    def _scored(self, studies: Sequence[tuple[Study, Tensor]]) -> DensityScorer:
        self.scorer.reset()
        for study, embedding in studies:
            found = StudyInferer().of_embedding(embedding.to(self.hardware.device), len(study.views), self.network)
            self.scorer.add(study, found)
        return self.scorer


def _row(study: Study, embedding: Tensor) -> _Row:
    assert study.grade is not None
    return study.case.patient, embedding, study.grade, len(study.views)


def _embedded(rows: Sequence[_Row]) -> Embedded:
    patients, embeddings, grades, views = zip(*rows, strict=True)
    numbers = {patient: number for number, patient in enumerate(dict.fromkeys(patients))}
    return Embedded(torch.stack(embeddings), *map(torch.tensor, (grades, views, [numbers[p] for p in patients])))


def load_shares(folder: ModelFolder) -> dict[str, Share]:
    shares = {}
    for site, file in share_files(folder.lineage).items():
        with reading(folder.path / file, "a site's share"):
            shares[site] = Share.of(folder.tensors(file))
    return shares
