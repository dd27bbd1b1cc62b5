"""CSV files as spreadsheets save them, and as spreadsheets can safely open them."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from isptune.config.textfile import read_text
from isptune.errors import IsptuneError
from isptune.io.files import write_text

SAMPLED_ROWS = 200
TITLE_ROWS = 30
"""The header is among the first so many rows."""
FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
"""The start of text that a spreadsheet would run."""
AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
"""1,600 and 1.600: thousands in one country and decimals in the next."""
FRACTIONAL = re.compile(r"[+-]?\d*[.,]\d+([eE][+-]?\d+)?")
UNITS = {"cct": r"\s*K$", "lux": r"\s*(lux|lx)$", "exposure": r"\s*(s|sec)$", "iso": r"^ISO\s*"}
"""What people write beside the numbers in the columns of these names."""
Lines = list[tuple[int, list[str]]]


def _to_number(text: str, decimal: str) -> float:
    if fraction := re.fullmatch(r"(\d+)\s*/\s*([1-9]\d*)", text):  # An exposure time.
        return int(fraction[1]) / int(fraction[2])
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    if grouped := re.fullmatch(
        rf"[+-]?[1-9]\d{{0,2}}((?![{decimal}])[.,'\u2019\s])\d{{3}}(\1\d{{3}})*([.,]\d*)?", text
    ):
        text = text.replace(grouped[1], "")
    number = float(text.replace(",", "."))
    if not math.isfinite(number) or "_" in text:
        raise ValueError(text)
    return number


@dataclass(frozen=True)
class Row:
    """One line of a table. A column is named as in `header`, or by its position."""

    path: Path
    line: int
    header: Sequence[str]
    cells: Sequence[str]
    decimal: str | None
    """The file's decimal mark; None where nothing shows which it is."""

    @property
    def where(self) -> str:
        """The start of an error message."""
        return f"{self.path}: line {self.line}"

    def __getitem__(self, column: str | int) -> str:
        """A cell's text; empty where the table has no such column."""
        if isinstance(column, str):
            column = self.header.index(column) if column in self.header else len(self.cells)
        return self.cells[column] if column < len(self.cells) else ""

    def _digits(self, column: str | int) -> str:
        return re.sub(UNITS.get(str(column), ""), "", self[column], flags=re.IGNORECASE)

    def is_number(self, column: str | int) -> bool:
        try:
            _to_number(self._digits(column), self.decimal or ".")
        except ValueError:
            return False
        return True

    def number(self, column: str | int) -> float:
        text = self._digits(column)
        name = self.header[column] if isinstance(column, int) and column < len(self.header) else column
        if not self.is_number(column):
            raise IsptuneError(f"{self.where}: {name}: {f'{text!r} is not a number' if text else 'is empty'}")
        if self.decimal is None and AMBIGUOUS.fullmatch(text):
            whole, part = re.split("[.,]", text)
            raise IsptuneError(
                f"{self.where}: {name}: {text} is ambiguous; write {whole}{part} or {whole}.{part}0"
            )
        return _to_number(text, self.decimal or ".")


def _split(path: Path) -> tuple[Lines, str]:
    """The rows that hold something, each with its line number, and the delimiter."""
    import clevercsv

    text = read_text(path)
    sample = "\n".join(text.strip().splitlines()[:SAMPLED_ROWS])
    try:
        dialect = clevercsv.Detector().detect(sample, delimiters=list(",;\t|"))
        delimiter = (dialect and dialect.delimiter) or ","  # A single column has none.
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except (csv.Error, clevercsv.Error) as error:
        raise IsptuneError(f"{path}: not a CSV file: {error}") from None
    return [(line, cells) for line, cells in rows if any(cells)], delimiter


def _header_index(path: Path, lines: Lines, columns: Sequence[str]) -> int:
    if columns:
        named = [len({cell.casefold() for cell in cells} & set(columns)) for _, cells in lines]
        if any(named):
            return named.index(max(named))
        found = ", ".join(lines[0][1])
        raise IsptuneError(
            f"{path}: no header row names the columns {', '.join(columns)}; found {found!r:.80}"
        )
    filled = [sum(map(bool, cells)) for _, cells in lines]
    index = next(index for index, count in enumerate(filled) if count > max(filled) / 2)
    if any(FRACTIONAL.fullmatch(cell) for cell in lines[index][1]):
        raise IsptuneError(f"{path}: line {lines[index][0]}: holds numbers where the header row should be")
    return index


def _decimal_mark(lines: Lines, delimiter: str) -> str | None:
    numbers = [cell for _, cells in lines for cell in cells if FRACTIONAL.fullmatch(cell)]
    certain = {"," if "," in cell else "." for cell in numbers if not AMBIGUOUS.fullmatch(cell)}
    if not certain and delimiter == "," and not any("," in cell for cell in numbers):
        return "."
    return certain.pop() if len(certain) == 1 else None


def _unquoted(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def read_table(path: Path, columns: Sequence[str] = (), fold: bool = True) -> list[Row]:
    """The rows under a CSV file's header, whatever the delimiter and whatever title stands above.

    The header is the row that names the most of `columns`, or without those the first that is mostly filled.
    With `fold`, column names are put in lower case.
    """
    lines, delimiter = _split(path)
    if not lines:
        raise IsptuneError(f"{path}: the file is empty")
    index = _header_index(path, lines[:TITLE_ROWS], columns)
    (header_line, names), body = lines[index], lines[index + 1 :]
    header = [_unquoted(name.casefold() if fold else name) for name in names]
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise IsptuneError(f"{path}: line {header_line}: the column {twice[0]!r} appears twice")
    body = [(line, cells) for line, cells in body if cells != names]  # Joined files repeat their header.
    for line, cells in body:
        if any(cells[len(header) :]):
            raise IsptuneError(
                f"{path}: line {line}: more cells than the header's {len(header)};"
                f" put quotes around text that holds {delimiter!r}"
            )
    decimal = _decimal_mark(body, delimiter)
    return [Row(path, line, header, [_unquoted(cell) for cell in cells], decimal) for line, cells in body]


def _cell(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


def table_text(rows: Iterable[Mapping[str, Any]]) -> str:
    """CSV with a column for every key. Text that a spreadsheet would run gets a leading apostrophe."""
    rows = list(rows)
    header = list(dict.fromkeys(name for row in rows for name in row))
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow(map(_cell, header))
    writer.writerows([_cell(row.get(name)) for name in header] for row in rows)
    return stream.getvalue()


def write_table(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    write_text(path, table_text(rows))
