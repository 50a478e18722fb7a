"""A site: its cases, and which patients train, validate and test."""

import hashlib
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

from ..errors import Complain, InputError, refuse
from .archives import is_zip, unpacked
from .patients import patient_names
from .tables import Row, comparable, listed, normalised, read_table, simplified

_SPLIT_NAMES = {"train": "train", "val": "val", "test": "test"}
_SPLIT_NAMES |= {"training": "train", "valid": "val", "validation": "val", "testing": "test"}
NEVER_TEST = "officialtraining"
"""A cell that keeps a patient out of the test split, where a challenge has a test set of its own."""

Fold = tuple[int, int, bool]
"""Of a cross-validation: its number from 0, the number of folds, and whether the test patients take part."""


def split_name(text: object) -> str:
    if (name := {**_SPLIT_NAMES, "all": "all"}.get(simplified(text))) is None:
        raise InputError(f"split is {text!r}. Use train, val, test or all.")
    return name


def _hashed(patient: str) -> int:
    return int.from_bytes(hashlib.sha256(normalised(patient).casefold().encode()).digest())


def hashed_split(patient: str) -> str:
    """7:2:1 by the identifier alone, so that no seed, preset or added row ever moves a patient."""
    tenth = _hashed(patient) % 10
    return "train" if tenth < 7 else "val" if tenth < 9 else "test"


@dataclass(frozen=True)
class Case:
    """One row of a site's table."""

    patient: str
    split: str
    root: Path
    row: Row

    @property
    def file_columns(self) -> list[str]:
        """Those that are filled in: `image`, further channels such as `image2`, and `label`."""
        return sorted(
            name for name, cell in self.row.cells.items() if cell and re.fullmatch(r"image[2-9]?|label", name)
        )

    def path(self, column: str) -> Path:
        if not self.row[column]:
            raise self.row.error(f"the {column} cell is empty. Fill it in, or delete the row.")
        return self.root / self.row[column].replace("\\", "/")


@dataclass(frozen=True)
class Site:
    """The cases in a folder's `cases.csv`. Nothing is read until they are asked for.

    Args:
        dataset_dir: a folder; a mapping that also sets this class's other arguments; or a list of either,
            for a step that trains on several sites at once.
        required: the columns that the workflow needs.
        table: the table's name or path, relative to the folder or else to the working folder.
        columns: see `read_table`.
        where: keeps the rows in which each named column has the value, or one of a list of values.
        fold: makes that fold's patients the test split. Of the others, the val patients stay so and the rest train.
    """

    dataset_dir: object
    required: Sequence[str] = ("patient", "image")
    table: str | None = None
    columns: Mapping[str, str] | None = None
    where: Mapping[str, object] | None = None
    fold: Fold | None = None
    label_map: object = field(default=None, repr=False)
    complain: Complain = field(default=refuse, repr=False)
    numbering_key: ClassVar[str] = "label_map"
    """The argument that says what the values in its label maps mean."""
    label_columns: ClassVar[tuple[str, ...]] = ("label",)
    """On these, and on the required ones, two rows for one image must agree."""

    def at(self, dataset_dir: object) -> Self:
        return replace(self, dataset_dir=dataset_dir)

    @cached_property
    def members(self) -> list[Self]:
        """The single sites in this one."""
        if isinstance(self.dataset_dir, list | tuple) and self.dataset_dir:
            return [member for entry in self.dataset_dir for member in self.at(entry).members]
        if isinstance(self.dataset_dir, Mapping):
            known = {"dataset_dir", "name", "table", "columns", "where", self.numbering_key}
            if "dataset_dir" not in self.dataset_dir or set(self.dataset_dir) - known:
                raise InputError(f"The site {self.dataset_dir} needs dataset_dir, and takes only {sorted(known)}.")
            return [replace(self, **{key: value for key, value in self.dataset_dir.items() if key != "name"})]
        return [self]

    @property
    def location(self) -> Path:
        """What `dataset_dir` names."""
        if self.members[0] is not self:
            raise InputError(f"dataset_dir is {self.dataset_dir}, but this workflow takes one folder. Give its path.")
        if not self.dataset_dir:
            raise InputError("dataset_dir is not set. Pass --dataset_dir with the site's folder.")
        root = Path(str(self.dataset_dir)).expanduser()
        if not root.exists():
            raise InputError(f"dataset_dir {root} does not exist. Correct the path.")
        return root

    @cached_property
    def root(self) -> Path:
        """The same or, for a zip, its content."""
        if not is_zip(self.location):
            return self.location
        folder = unpacked(self.location, Path(self.location.stem))
        entries = [path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX"))]
        return entries[0] if len(entries) == 1 and entries[0].is_dir() else folder

    @property
    def table_path(self) -> Path | None:
        if self.table:
            named = Path(self.table).expanduser()
            return named if named.is_file() and not (self.root / named).is_file() else self.root / named
        tables = [path for path in self.root.glob("[cC]*") if path.name.lower() in ("cases.csv", "cases.xlsx")]
        if len(tables) > 1:
            raise InputError(f"{self.root} holds both {tables[0].name} and {tables[1].name}. Choose with `table`.")
        return tables[0] if tables else None

    @property
    def has_table(self) -> bool:
        return self.members[0] is not self or self.table_path is not None

    def rows_without_table(self) -> list[Row]:
        """For a task that knows a layout of folders."""
        raise InputError(f"{self.root} has no cases.csv. Write one with the columns {','.join(self.required)}.")

    @cached_property
    def cases(self) -> list[Case]:
        if self.members[0] is self:
            return self._own_cases()
        if len(self.members) == 1:
            return self.members[0].cases
        # Two hospitals may well use the same identifier for different people.
        numbered = enumerate(self.members, start=1)
        return [replace(case, patient=f"{number}/{case.patient}") for number, site in numbered for case in site.cases]

    def split(self, names: str | Sequence[str]) -> list[Case]:
        """The cases of the named splits, or of `all`."""
        wanted = {split_name(name) for name in listed(names)}
        return [case for case in self.cases if "all" in wanted or case.split in wanted]

    def require(self, split: str) -> list[Case]:
        if not (cases := self.split(split)):
            raise InputError(f"{self.dataset_dir} has no {split} patients. Mark some in the split column, or add some.")
        return cases

    @property
    def synthetic(self) -> bool:
        return any(simplified(case.row["synthetic"]) == "yes" for case in self.cases)

    def _own_cases(self) -> list[Case]:
        table = self.table_path
        rows = read_table(table, self.required, self.columns, self.complain) if table else self.rows_without_table()
        if not rows:
            raise InputError(f"{table} lists no cases. Add a row for each image.")
        rows = self.selected(rows)
        names = patient_names(rows, self.complain)
        cases = _assign_splits(self._without_repeats(rows, names), names, self.root, self.complain)
        return _folded(cases, *self.fold) if self.fold else cases

    def _without_repeats(self, rows: list[Row], names: Mapping[str, str]) -> list[Row]:
        """An image listed twice counts once, provided that its rows agree."""
        first: dict[tuple[str, ...], Row] = {}
        for row in rows:
            image = row["image"] or row["label"]
            path = normalised(posixpath.normpath(image.replace("\\", "/"))) if image else row.origin
            earlier = first.setdefault((path, row["frame"]), row)
            for column in (
                ("patient", "split", *self.label_columns, *(c for c in self.required if c != "image"))
                if earlier is not row
                else ()
            ):
                one, other = (names[r[column]] if column == "patient" else r[column].casefold() for r in (row, earlier))
                if one != other:
                    self.complain(row.error(f"{image} has another {column} in {earlier.origin}. Correct one of them."))
        return list(first.values())

    def selected(self, rows: list[Row]) -> list[Row]:
        for column, values in (self.where or {}).items():
            wanted = {comparable(value) for value in listed(values) or [values]}
            present = sorted({row[column] for row in rows} - {""})
            rows = [row for row in rows if comparable(row[column]) in wanted]
            if not rows:
                raise InputError(f"where: no row has {column} = {values}. That column holds {present[:20]}.")
        return rows


@dataclass(frozen=True)
class ListedSite(Site):
    """A site whose cases were found without a table."""

    listed: Sequence[Case] = ()

    def _own_cases(self) -> list[Case]:
        return list(self.listed)


def _folded(cases: list[Case], number: int, count: int, with_test: bool) -> list[Case]:
    cases = [case for case in cases if with_test or case.split != "test"]
    held_out = set(sorted({case.patient for case in cases}, key=_hashed)[number::count])
    others = {"train": "train", "val": "val", "test": "train"}
    return [replace(case, split="test" if case.patient in held_out else others[case.split]) for case in cases]


def _assign_splits(rows: list[Row], names: Mapping[str, str], root: Path, complain: Complain) -> list[Case]:
    stated: dict[str, tuple[str, Row]] = {}
    for row in rows:
        patient = names[row["patient"]]
        split = _SPLIT_NAMES.get(simplified(row["split"]))
        if not patient:
            complain(row.error("the patient cell is empty. Fill it in, or delete the row."))
        elif split is None and row["split"]:
            complain(row.error(f"the split is {row['split']!r}. Use train, val or test."))
        elif split and (first := stated.setdefault(patient, (split, row)))[0] != split:
            problem = f"patient {patient} is in {split} here but in {first[0]} in {first[1].origin}"
            complain(row.error(f"{problem}. Keep each patient in one split."))
    patients = [names[row["patient"]] for row in rows]
    return [
        Case(patient, stated[patient][0] if patient in stated else _unstated_split(patient, row), root, row)
        for patient, row in zip(patients, rows, strict=True)
    ]


def _unstated_split(patient: str, row: Row) -> str:
    split = hashed_split(patient)
    return "train" if split == "test" and row[NEVER_TEST] else split
