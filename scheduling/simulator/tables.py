"""CSV as people and spreadsheets save it."""

import csv
import gzip
import io
import json
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

from bs4 import UnicodeDammit

from cellwright.common.text import nearest, tidy_lines
from controlplane.foundation.errors import FieldError, Invalid

Parsers = Mapping[str, Callable[[str], Any]]

_EXCEL_ENCODING = "windows-1252"
_DELIMITERS = ",;\t|"
_HEADER_WITHIN_ROWS = 30
_MAX_ERRORS = 50
_POINT_AND_THREE_DIGITS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_SURE_DECIMAL_POINT = re.compile(r'[;"\n ](\d+\.(\d\d?|\d{4,})|(0|\d{4,})\.\d+)(?![\w.])')


def read_table(content: bytes, columns: Parsers) -> list[tuple[int, list[Any]]]:
    """Each row's line, and its values for `columns`, whose parsers raise ValueError.

    Other columns, empty rows, comments and anything above the header are left out.
    """
    text = unicodedata.normalize("NFC", _text(content))  # macOS may write é as two characters
    if not text.strip():
        raise Invalid.at("", "The file is empty.")
    delimiter, header_line, header = _find_header(text, columns)
    positions = [header.index(name) for name in columns]
    # Where spreadsheets write semicolons, they write 1.234 for 1234.
    doubt_points = delimiter == ";" and not _SURE_DECIMAL_POINT.search(text)
    rows, errors = [], []
    for line, cells in _rows(text, delimiter):
        if line <= header_line or _is_filler(cells, header):
            continue
        cells += [""] * (len(header) - len(cells))
        if any(cells[len(header) :]):
            message = f"Has more cells than the header; quote a value that holds {delimiter!r}."
            errors.append(FieldError("", message, line))
        else:
            values, faults = _parse([cells[n] for n in positions], columns, line, doubt_points)
            rows.append((line, values))
            errors += faults
        if len(errors) >= _MAX_ERRORS:
            errors.append(FieldError("", "Too many errors; the rest was not read.", line))
            break
    if errors:
        raise Invalid(errors)
    if not rows:
        raise Invalid([FieldError("", "There are no rows under the header.", header_line)])
    return rows


def _text(content: bytes) -> str:
    if content.startswith(b"PK\3\4"):
        raise Invalid.at("", "This is a workbook or a zip archive; save it as CSV.")
    try:
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except (OSError, EOFError, zlib.error) as error:
        raise Invalid.at("", f"The gzip file is damaged: {error}.") from None
    if not content:  # which UnicodeDammit would warn of
        return ""
    decoded = UnicodeDammit(
        content, user_encodings=[json.detect_encoding(content), _EXCEL_ENCODING]
    )
    # When those fail it guesses, and a guess could misread a name.
    if not str(decoded.original_encoding).startswith(("utf-", _EXCEL_ENCODING)):
        raise Invalid.at("", "This is not text in a known encoding; save it as CSV in UTF-8.")
    return tidy_lines(decoded.unicode_markup or "")


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise Invalid([FieldError("", f"Not valid CSV: {error}.", reader.line_num)]) from None


def _find_header(text: str, columns: Parsers) -> tuple[str, int, list[str]]:
    """The delimiter, line and names of the first row that has the most of the columns."""
    candidates = [
        (delimiter, line, _names(cells))
        for delimiter in _DELIMITERS
        for line, cells in islice(_rows(text[:65_000], delimiter), _HEADER_WITHIN_ROWS)
    ]
    delimiter, line, header = max(
        candidates, key=lambda each: len(columns.keys() & each[2]), default=(",", 1, [])
    )
    others = [name for name in header if name not in columns]
    errors = []
    for name in columns:
        if header.count(name) > 1:
            errors.append(FieldError(name, "This column is there twice.", line))
        elif name not in header:
            guess = nearest(name, others)
            hint = f"Is it {guess!r}? Rename it." if guess else f"Needed: {', '.join(columns)}."
            errors.append(FieldError(name, f"There is no such column. {hint}", line))
    if errors:
        raise Invalid(errors)
    return delimiter, line, header


def _names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.lstrip("# ").lower()) for cell in cells]


def _is_filler(cells: list[str], header: list[str]) -> bool:
    if not any(cells):
        return True
    # A row of data may start with "#" too, but it fills the columns.
    if cells[0].startswith("#") and sum(map(bool, cells)) < sum(map(bool, header)):
        return True
    return cells[-1][:1].lower() == header[-1][:1] and _names(cells) == header


def _parse(
    cells: list[str], columns: Parsers, line: int, doubt_points: bool
) -> tuple[list[Any], list[FieldError]]:
    values, errors = [], []
    for cell, (name, parse) in zip(cells, columns.items(), strict=True):
        try:
            if not cell:
                raise ValueError("Must not be empty.")
            if doubt_points and parse is not str and _POINT_AND_THREE_DIGITS.fullmatch(cell):
                raise ValueError(
                    f"{cell!r} is ambiguous; write {cell.replace('.', '')} or {cell}0."
                )
            values.append(parse(cell))
        except ValueError as error:
            errors.append(FieldError(name, str(error), line))
    return values, errors
