"""Reading DATA: CSV, TSV, JSON Lines, JSON, Parquet, xlsx or one text a line, gzipped or not."""

import gzip
import json
import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from regal_core.corpus.binary_tables import read_parquet, read_workbook
from regal_core.corpus.flat_exports import is_flat_export, read_flat_export
from regal_core.corpus.json_exports import is_task, read_json_export
from regal_core.corpus.limits import BYTE_LIMIT, CELL_LIMIT, ROW_LIMIT
from regal_core.corpus.sheets import delimited_records, iterate_lines
from regal_core.corpus.table import Record, Table
from regal_core.corpus.text_column import TEXT_COLUMNS
from regal_core.errors import DataError
from regal_core.files import decode

_JSON_ARRAY = re.compile(rb'(?:\xef\xbb\xbf)?\s*+\[(?!"[^\n]*\}\][ \t\r]*(?:\n|\Z))')
"""A file that is one array, as opposed to JSON Lines of spaCy's `[text, annotations]` pairs."""
_CHUNK_BYTES = 1 << 20
_SEPARATOR_BYTES = b",;|\t\r\n[{"


def file_format(path: Path) -> tuple[str, bool]:
    """The extension that names the format, and whether the file is gzipped."""
    name = path.name.lower()
    return Path(name.removesuffix(".gz")).suffix, name.endswith(".gz")


def read_table(
    path: Path | str, text_column: str | None = None, span_labels: Sequence[str] = ()
) -> Table:
    """Read a data file. A Label Studio export in any format gives one row for each task.

    Args:
        path: Its extension names the format.
        text_column: Helps to find the header when something stands above it.
        span_labels: The labels that spans are known to have, which tell a flat export's
            per-region choices from choices for the whole document.
    """
    name = str(path)
    extension, gzipped = file_format(Path(path))
    try:
        content = _read_bytes(name, gzipped)
        items = _parse(content, extension, name, [text_column] if text_column else [*TEXT_COLUMNS])
    except OSError as error:
        raise DataError(f"Cannot read {name}: {error.strerror or error}.") from error
    except (
        EOFError,
        KeyError,
        ValueError,
        RecursionError,
        zipfile.BadZipFile,
        zlib.error,
        SyntaxError,
    ) as error:
        raise DataError(f"Cannot read {name} as {extension}: {error}") from error
    ROW_LIMIT.check(len(items), name)
    if not items:
        raise DataError(f"{name} has no rows.")
    if all(map(is_task, items)):
        return read_json_export(items, name)
    table = Table(name, [_to_record(item) for item in items])
    if any(is_task(item) and "annotations" in item for item in items):
        row_number = next(number for number, item in enumerate(items, 1) if not is_task(item))
        raise DataError(f'{name}: row {row_number} has no "data", unlike the other tasks.')
    if is_flat_export(table):
        return read_flat_export(table, text_column, span_labels, is_json="json" in extension)
    return table


def _to_record(item: Any) -> Record:
    match item:
        case dict():
            return item
        case [str(text), {"entities": list(entities)}]:
            return {"text": text, "spans": entities}
        case _:
            return {"text": item}


def _read_bytes(name: str, is_gzipped: bool) -> bytes:
    # `read(size)` allocates `size` bytes in advance, so the limit is checked chunk by chunk.
    chunks, byte_count = [], 0
    with gzip.open(name) if is_gzipped else open(name, "rb") as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            byte_count += len(chunk)
            BYTE_LIMIT.check(byte_count, name)
            chunks.append(chunk)
    return b"".join(chunks)


def _decode(content: bytes, name: str) -> str:
    # The separators bound the number of objects that parsing creates.
    CELL_LIMIT.check(len(content) - len(content.translate(None, _SEPARATOR_BYTES)), name)
    return decode(content, name)


def _parse(content: bytes, extension: str, name: str, text_columns: list[str]) -> list[Any]:
    match extension:
        case ".csv" | ".tsv":
            return delimited_records(_decode(content, name), name, text_columns)
        case ".jsonl" | ".ndjson" if not _JSON_ARRAY.match(content):
            return [_json(line, name, number) for number, line in _lines(content, name)]
        case ".json" | ".jsonl" | ".ndjson":
            items = _json(_decode(content, name), name, 1)
            if is_task(items):
                return [items]
            if not isinstance(items, list):
                raise DataError(f"{name} must hold a list, with one item for each document.")
            return items
        case ".parquet":
            return read_parquet(content, name)
        case ".xlsx":
            return read_workbook(content, name, text_columns)
        case ".txt" | "":
            return [line for _, line in _lines(content, name)]
        case _:
            raise DataError(
                f"{name}: unknown format {extension}. "
                "Use .csv, .tsv, .jsonl, .json, .parquet, .xlsx or .txt, gzipped or not."
            )


def _lines(content: bytes, name: str) -> list[tuple[int, str]]:
    lines = []
    for number, line in enumerate(iterate_lines(_decode(content, name)), 1):
        ROW_LIMIT.check(number, name)
        if line.strip():
            lines.append((number, line.rstrip("\r\n")))
    return lines


def _json(text: str, name: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"{name}:{first_line + error.lineno - 1}:{error.colno}"
        raise DataError(f"{place}: this is not valid JSON: {error.msg}.") from None
