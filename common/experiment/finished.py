"""A finished experiment's models and sites, for the figures that look inside them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..data.sites import Site
from ..errors import InputError
from ..state.folder import ModelFolder
from .plan import Column
from .runner import Runner


@dataclass(frozen=True)
class Finished:
    """Of a cross-validation, `runner` has the first fold."""

    runner: Runner
    columns: Sequence[Column]
    results: Mapping[str, Any]

    def models(self, names: Sequence[str] | None = None) -> dict[str, ModelFolder]:
        """The last model of the first run of each named arm, or of all that take the sites in their given order."""
        runs = {run["method"]: run for run in reversed(self.results["runs"]) if not run["arm"]["reverse"]}
        by_family = {run["arm"]["family"]: run for run in runs.values()}
        if unknown := [name for name in names or () if name not in {**by_family, **runs}]:
            raise InputError(f"figures: this experiment has no arm {unknown[0]}. Choose from {', '.join(runs)}.")
        chosen = {name: {**by_family, **runs}[name] for name in names or reversed(runs)}
        return {name: ModelFolder(self.runner.output / run["training"][-1]["model"]) for name, run in chosen.items()}

    def sites(self) -> Iterator[tuple[str, Site, str]]:
        """Each column's name and site, with the split that was scored there."""
        for column in self.columns:
            site = self.runner.site(column)
            yield column.name, site, "test" if site.fold else self.runner.split
