"""Reading tables as people save them. One reader serves every bundle."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer

from ..errors import Complain, InputError, reading, refuse

MAX_ROWS = 1_100_000  # a full Excel sheet fits
MAX_BYTES = 300_000_000

_SEPARATORS = ",;\t|"
_HEADER_SEARCH_ROWS = 50
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")

NumberedRows = Iterator[tuple[int, list[str]]]


def simplified(text: object) -> str:
    """`text` without letter case, spacing or punctuation, for comparing headers and keywords."""
    return re.sub(r"[\W_]+", "", str(text)).casefold()


@dataclass(frozen=True)
class Row:
    origin: str
    """The file and row number, for messages."""
    cells: Mapping[str, str]

    def __getitem__(self, column: str) -> str:
        """The cell's text; empty where the table has no such column."""
        return self.cells.get(simplified(column), "")

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.origin}: {problem}")


def read_table(
    path: Path, required: Sequence[str], columns: Mapping[str, str] | None = None, complain: Complain = refuse
) -> list[Row]:
    """The rows under the first line that names every required column.

    Args:
        columns: for any of our column names, the table's own header, or a pattern of headers such as
            `{patient_id}/{image_id}.dcm`.
    """
    patterns = {ours: theirs if "{" in theirs else f"{{{theirs}}}" for ours, theirs in (columns or {}).items()}
    needed = [name for name in required if name not in patterns]
    needed += [header for pattern in patterns.values() for header in _PLACEHOLDER.findall(pattern)]
    lacking = needed
    with reading(path, "a table"):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_BYTES:,} bytes. Keep only the columns that are needed.")
        for rows in _readings(path):
            for _, header in islice(rows, _HEADER_SEARCH_ROWS):
                names = [simplified(cell) for cell in header]
                absent = [name for name in needed if simplified(name) not in names]
                if not absent:
                    return [_with_patterns(row, patterns) for row in _rows(path, names, rows, complain)]
                lacking = min(lacking, absent, key=len)
    raise InputError(f"{path} has no column {', '.join(lacking)}. Add it, or name yours with the key `columns`.")


def _readings(path: Path) -> Iterator[NumberedRows]:
    """Each way to read the file: a workbook's sheets, or the text split at each usual separator."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        import openpyxl  # slow to import, and most tables are text

        for sheet in openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True):
            yield enumerate(([_shown(cell) for cell in row] for row in sheet.iter_rows(min_row=1)), start=1)
        return
    text = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None:
        raise InputError(f"{path} is not a text table. Save it as CSV in UTF-8, or as .xlsx.")
    for separator in _SEPARATORS:
        stream = io.StringIO(str(text), newline="")
        yield enumerate(csv.reader(stream, delimiter=separator, skipinitialspace=True), start=1)


def _shown(cell: Any) -> str:
    """A cell as Excel shows it: the format 0000 is how a sheet keeps an identifier's leading zeros."""
    if isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value)


def _rows(path: Path, names: list[str], rows: NumberedRows, complain: Complain) -> Iterator[Row]:
    for number, raw in rows:
        if number > MAX_ROWS:
            raise InputError(f"{path} is over the limit of {MAX_ROWS:,} rows. Split the site.")
        cells = [cell.strip() for cell in raw]
        if not any(cells) or [simplified(cell) for cell in cells] == names:
            continue
        named: dict[str, str] = {}
        row = Row(f"{path}, row {number}", named)
        if any(cells[len(names) :]):
            complain(row.error("there are more cells than headers. Quote a value that holds the separator."))
            continue
        for name, cell in zip(names, cells, strict=False):
            if name and named.setdefault(name, cell) != cell:
                raise row.error(f"two columns are called {name} and they disagree. Rename one.")
        yield row


def _with_patterns(row: Row, patterns: Mapping[str, str]) -> Row:
    filled = {simplified(ours): _PLACEHOLDER.sub(lambda m: row[m[1]], pattern) for ours, pattern in patterns.items()}
    return Row(row.origin, {**row.cells, **filled})
