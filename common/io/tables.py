"""Reading tables as people save them. One reader serves every bundle."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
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
# Leading zeros make an identifier, and 1,500 could be either of two numbers.
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d{1,9}|,\d\d?)?(e[+-]\d\d)?")
_WORD_GAP = re.compile(r"(?<=[^\W\d_])[ _-](?=[^\W_])|(?<=\d)[ _-](?=[^\W\d_])| (?=[+-])")

NumberedRows = Iterator[tuple[int, list[str]]]


def simplified(text: object) -> str:
    """`text` without letter case, spacing or punctuation, for comparing headers and keywords."""
    return re.sub(r"[\W_]+", "", normalised(text)).casefold()


def normalised(text: object) -> str:
    """One form for text that looks the same: whatever its Unicode form, invisible marks and kind of space."""
    if not (text := str(text)).isascii():
        text = "".join(mark for mark in unicodedata.normalize("NFKC", text) if unicodedata.category(mark) != "Cf")
    return " ".join(text.split())


def comparable(value: object) -> str:
    """For comparing cells. Letter case, gaps between words and a number's spelling go; signs and decimals stay."""
    text = normalised(value).casefold().replace("\N{MINUS SIGN}", "-")
    if _NUMBER.fullmatch(text):
        return f"{Decimal(text.replace(',', '.')).normalize():f}"
    return _WORD_GAP.sub("", text)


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
            for header in _candidate_headers(rows):
                names = [simplified(cell) for cell in header]
                absent = [name for name in needed if simplified(name) not in names]
                if not absent:
                    return [_with_patterns(row, patterns) for row in _rows(path, names, rows, complain)]
                lacking = min(lacking, absent, key=len)
    raise InputError(f"{path} has no column {', '.join(lacking)}. Add it, or name yours with the key `columns`.")


class _OpenQuote(InputError):
    pass


def _candidate_headers(rows: NumberedRows) -> Iterator[list[str]]:
    with suppress(_OpenQuote):  # under a wrong separator, any quote may seem open
        yield from (header for _, header in islice(rows, _HEADER_SEARCH_ROWS))


def _readings(path: Path) -> Iterator[NumberedRows]:
    """Each way to read the file: a workbook's sheets, or the text split at each usual separator."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        import openpyxl  # slow to import, and most tables are text

        for sheet in openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True):
            yield enumerate(([_shown(cell) for cell in row] for row in sheet.iter_rows(min_row=1)), start=1)
        return
    matches = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
    # Bytes are hardly ever valid UTF-8 by chance, however odd their characters look.
    text = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if text is None:
        raise InputError(f"{path} is not a text table. Save it as CSV in UTF-8, or as .xlsx.")
    for separator in _SEPARATORS:
        yield _records(path, io.StringIO(str(text), newline="").readlines(), separator)


def _records(path: Path, lines: list[str], separator: str) -> NumberedRows:
    """A quote that is never closed would take the rows below it into its cell, without a word."""
    reader, first = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    for number, cells in enumerate(reader, start=1):
        own, first = lines[first : reader.line_num], reader.line_num
        if (len(own) > 1 or first == len(lines)) and _has_open_quote(own, separator, len(cells)):
            raise _OpenQuote(f"{path}, row {number}: a quote is not closed in its own cell. Close it, or delete it.")
        yield number, cells


def _has_open_quote(lines: list[str], separator: str, cells: int) -> bool:
    # A second stray quote closes the first by the rules, but then the cell holds lines that are rows.
    cuts = lines[0].count(separator)
    if cuts >= max(1, cells - 1) and any(line.count(separator) == cuts for line in lines[1:-1] or lines[1:]):
        return True
    try:
        tidied = [re.sub(rf'" +(?={re.escape(separator)}|\s*$)', '"', line) for line in lines]
        list(csv.reader(tidied, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return len(lines) > 1 or lines[0].count('"') % 2 == 1
    return False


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


def listed(value: object) -> list:
    """A key that takes a list also takes one value, or none."""
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]
