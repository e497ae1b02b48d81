"""Which column holds the documents, and whether its cells are texts."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from regal_core.corpus.cells import is_filled, parse_cell
from regal_core.errors import DataError
from regal_core.labels import LabelIndex

TEXT_COLUMNS = ("text", "body", "content", "message", "review", "sentence", "comment", "document")

_PROSE_CHARACTERS = 20
_SAMPLE_ROWS = 200
_STORED_FILE = re.compile(
    r"(?:(?:https?://[^/\s]+)?(?:/[\w.-]+)*?"
    r"/(?:data/(?:upload|local-files)|storage-data/uploaded|tasks/\d+/(?:resolve|presign))/"
    r"|(?:s3|gs|azure-blob)://)[^\n]*"
)
"""What Label Studio stores in place of an uploaded or synchronized file."""
_LOCATION = re.compile(
    r"(?:https?|ftp|file)://\S+|(?:[A-Za-z]:\\|\.{0,2}/)[^\n]*\.\w{1,5}|\S+\.(?:txt|md|html?|pdf)"
)
_MAX_LOCATION_CHARACTERS = 4096


def find_text_column(columns: Sequence[str], records: Sequence[Mapping[str, Any]]) -> str | None:
    """Return the first of `TEXT_COLUMNS`, or else the only column with prose."""
    if named := next(filter(None, map(LabelIndex(columns).find, TEXT_COLUMNS)), None):
        return named
    if len(columns) == 1:
        return columns[0]
    prose_columns = [column for column in columns if _holds_prose(column, records[:_SAMPLE_ROWS])]
    return prose_columns[0] if len(prose_columns) == 1 else None


def check_texts(cells: Sequence[object], description: str, *, is_trusted: bool) -> None:
    """Raise `DataError` if `cells` hold JSON or the locations of files in place of texts.

    Args:
        cells: One column.
        description: Names the file and the column.
        is_trusted: Whether URLs and serialized JSON are texts even if most cells hold them.
    """
    filled_count, suspect_rows = 0, []
    for row, cell in enumerate(cells):
        filled_count += is_filled(cell)
        if _is_structure(cell) or _matches(_STORED_FILE, cell):
            raise DataError(_describe_cell(description, row, cell))
        if isinstance(cell, str) and (_matches(_LOCATION, cell) or _is_structure(parse_cell(cell))):
            suspect_rows.append(row)
    if not is_trusted and 2 * len(suspect_rows) > filled_count:
        raise DataError(_describe_cell(description, suspect_rows[0], cells[suspect_rows[0]]))


def _describe_cell(description: str, row: int, cell: object) -> str:
    content = "JSON" if _is_structure(parse_cell(cell)) else "a path or URL"
    return (
        f"{description} holds {content} in place of a text, as in row {row + 1}: "
        f"{str(cell)[:80]!r}. Put the texts in the file, or choose their column with --text-column."
    )


def _is_structure(cell: object) -> bool:
    """A list of strings is a text in several parts."""
    if isinstance(cell, list):
        return any(isinstance(item, dict | list) for item in cell)
    return isinstance(cell, dict)


def _matches(pattern: re.Pattern[str], cell: object) -> bool:
    if not isinstance(cell, str) or len(cell) > _MAX_LOCATION_CHARACTERS:
        return False
    return pattern.fullmatch(cell.strip()) is not None


def _holds_prose(column: str, records: Sequence[Mapping[str, Any]]) -> bool:
    cells = (parse_cell(record.get(column)) for record in records)
    length = sum(len(cell) for cell in cells if isinstance(cell, str) and " " in cell)
    return length >= _PROSE_CHARACTERS * len(records)
