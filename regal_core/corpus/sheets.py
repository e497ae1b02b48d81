"""Finding the table in a CSV file or a worksheet, as people save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from regal_core.corpus.limits import CELL_LIMIT, ROW_LIMIT
from regal_core.corpus.table import Record, as_text
from regal_core.errors import DataError
from regal_core.labels import label_key

Row = Sequence[Any]

_SEPARATORS = ",;\t|"
_ROWS_SEARCHED = 50
_LONGEST_NAME_WORDS = 4
_FENCED = re.compile(r"\A\s*```\w*\r?\n(.*\n)```\s*\Z", re.DOTALL)
"""As a table is pasted from a chat or a wiki."""
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_FORMULA = re.compile(r"(?![+-]?[\d.,]+$)'*[=+\-@\t\r].", re.DOTALL)


def keep_as_text(cell: str) -> str:
    """Mark a cell that a spreadsheet would run as a formula. Reading the file unmarks it."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _unmarked(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def iterate_lines(text: str) -> Iterator[str]:
    """Yield each line with its terminator. Unlike `splitlines`, only CR and LF end a line."""
    return (match[0] for match in _LINE.finditer(text))


def delimited_records(text: str, name: str, text_columns: Sequence[str]) -> list[Record]:
    text = _FENCED.sub(r"\1", text)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))

    def fit(separator: str) -> tuple[bool, int, int]:
        rows = csv.reader(iterate_lines(text), delimiter=separator)
        top = [row for row in islice(rows, _ROWS_SEARCHED) if not _is_blank(row)]
        header, named = _find_header(top, text_columns)
        width = _width(top[header]) if top else 0
        return named, width, sum(len(row) == width for row in top)

    separator = max(_SEPARATORS, key=fit)
    # Tab-separated files are often written with no quoting at all.
    quotings: Sequence[Any] = (
        (csv.QUOTE_MINIMAL, csv.QUOTE_NONE) if separator == "\t" else (csv.QUOTE_MINIMAL,)
    )
    for quoting in quotings:
        reader = csv.reader(iterate_lines(text), delimiter=separator, quoting=quoting, strict=True)
        try:
            return sheet_records(([*map(_unmarked, row)] for row in reader), name, text_columns)
        except csv.Error:
            line = reader.line_num
    raise DataError(
        f"{name}:{line}: a quoted field does not end where it should. "
        'Inside a quoted field, write a quote as "".'
    )


def workbook_records(
    sheets: Mapping[str, Sequence[Row]], name: str, text_columns: Sequence[str]
) -> list[Record]:
    """The one sheet that has a text column, or else the one that has anything."""
    filled = {
        title: list(islice((row for row in rows if not _is_blank(row)), _ROWS_SEARCHED))
        for title, rows in sheets.items()
    }
    named = [title for title, top in filled.items() if _find_header(top, text_columns)[1]]
    candidates = named or [title for title, top in filled.items() if top]
    if len(candidates) > 1:
        raise DataError(
            f"{name} has several sheets that could hold the texts: {', '.join(candidates)}. "
            "Save the right one as a file of its own."
        )
    if not candidates:
        return []
    rows = sheets[candidates[0]]
    return sheet_records(rows, name, text_columns, min_width=max(map(len, rows)))


def sheet_records(
    rows: Iterable[Row], name: str, text_columns: Sequence[str], min_width: int = 0
) -> list[Record]:
    """Return the rows under the header, without titles above it and without empty rows.

    The header is padded with unnamed columns to `min_width`.
    """
    kept = []
    for number, row in enumerate(rows, 1):
        ROW_LIMIT.check(number - 1, name)
        # One empty cell alone is how a one-column file spells an empty text.
        if row == [""] or not _is_blank(row):
            kept.append((number, row))
    if not kept:
        return []
    place, named = _find_header([row for _, row in kept[:_ROWS_SEARCHED]], text_columns)
    header = [as_text(cell).strip() for cell in kept[place][1]]
    header += [""] * (min_width - len(header))
    if not named and any(len(cell.split()) > _LONGEST_NAME_WORDS for cell in header):
        raise DataError(f'{name} has no header. Add a first row that names the column "text".')
    body = [(n, row) for n, row in kept[place + 1 :] if len(header) == 1 or not _is_blank(row)]
    for number, row in body:
        if not _is_blank(row[len(header) :]):
            raise DataError(
                f"{name}: row {number} has more fields than the header. "
                "Put quotes around a field that contains the separator."
            )
    filled_indices = {
        index for _, row in body for index, cell in enumerate(row) if as_text(cell).strip()
    }
    columns = {
        index: cell or f"column_{index + 1}"
        for index, cell in enumerate(header)
        if cell or index in filled_indices
    }
    CELL_LIMIT.check(len(columns) * len(body), name)
    for column, count in Counter(columns.values()).items():
        if count > 1:
            raise DataError(f'{name} has {count} columns named "{column}". Rename all but one.')
    return [
        {column: row[place] if place < len(row) else None for place, column in columns.items()}
        for _, row in body
    ]


def _find_header(rows: Sequence[Row], text_columns: Sequence[str]) -> tuple[int, bool]:
    """The header's place, and whether it names a text column. A title is narrower than it."""
    wanted = {label_key(column) for column in text_columns}
    widths = [_width(row) for row in rows]
    usual = Counter(widths).most_common(1)[0][0] if rows else 0
    for place, row in enumerate(rows):
        # Below a row as wide as itself, the word is somebody's data.
        is_first = widths[place] == 1 or all(width < widths[place] for width in widths[:place])
        if is_first and any(label_key(as_text(cell)) in wanted for cell in row):
            return place, True
    return next((place for place, width in enumerate(widths) if width >= usual), 0), False


def _width(row: Row) -> int:
    return sum(not _is_blank([cell]) for cell in row)


def _is_blank(row: Row) -> bool:
    return not any(as_text(cell).strip() for cell in row)
