"""Writing rows with their results, in the format that the file's name asks for."""

import csv
import gzip
import io
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from regal_core.corpus.cells import as_text
from regal_core.corpus.limits import CELL_LIMIT
from regal_core.corpus.readers import file_format
from regal_core.corpus.sheets import keep_as_text
from regal_core.corpus.table import Record, Table
from regal_core.errors import DataError
from regal_core.files import replacing
from regal_core.labels import label_key
from regal_core.output_paths import check_writable

_XLSX_CELL_CHARACTERS = 32_767
_XLSX_MAX_ROWS = 1_048_576
_JSON = json.JSONEncoder(ensure_ascii=False, default=str)


def check_output(path: Path, formats: Collection[str]) -> None:
    """Refuse a path that cannot be written, before the work that would fill it."""
    if file_format(path)[0] not in formats:
        raise DataError(f"{path}: unknown format. Use one of {', '.join(formats)}.")
    check_writable(path)


def check_table_fits(path: Path, table: Table) -> None:
    """Raise `DataError` if the format of `path` cannot hold the input's own rows."""
    extension = file_format(path)[0]
    if extension in (".csv", ".tsv", ".parquet", ".xlsx"):
        CELL_LIMIT.check(len(table.records) * len(table.columns), table.name)
    if extension != ".xlsx":
        return
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    remedy = "A .jsonl file can hold anything."
    if len(table.records) >= _XLSX_MAX_ROWS:
        raise DataError(f"Cannot write {path}: a sheet has {_XLSX_MAX_ROWS:,} rows. {remedy}")
    for number, record in enumerate(table.records, 1):
        for column, value in record.items():
            if isinstance(cell := _flat(value), str) and (
                len(cell) > _XLSX_CELL_CHARACTERS or ILLEGAL_CHARACTERS_RE.search(cell)
            ):
                raise DataError(
                    f'Cannot write {path}: "{column}" in row {number} has control characters or '
                    f"more than {_XLSX_CELL_CHARACTERS:,} characters. {remedy}"
                )


def write_results(path: Path, table: Table, results: Mapping[str, Sequence[object]]) -> None:
    """Write each input row followed by its results.

    The results replace those of a previous run. Any other input column that has the name of a
    result column is kept as `input_<name>`.
    """
    check_output(path, TABLE_FORMATS)
    renamed = _name_input_columns(table, results)
    records = [
        {renamed[column]: value for column, value in record.items() if column in renamed}
        | {column: values[row] for column, values in results.items()}
        for row, record in enumerate(table.records)
    ]
    try:
        content = TABLE_FORMATS[file_format(path)[0]](records, [*renamed.values(), *results])
    except (TypeError, ValueError) as error:
        raise DataError(
            f"Cannot write {path}: {error}. A .jsonl file can hold anything."
        ) from error
    write_file(path, content)


def _name_input_columns(table: Table, results: Mapping[str, Sequence[object]]) -> dict[str, str]:
    """Return the output name of each input column that is kept."""
    previous_columns = table.previous_run.columns if table.previous_run else []
    dropped_columns = previous_columns if _replaces_previous_run(table, results) else []
    reserved_keys = {*map(label_key, [*results, *previous_columns])}
    used_keys = reserved_keys | {*map(label_key, table.columns)}
    names = {}
    for column in table.columns:
        if column not in dropped_columns:
            name = column
            while label_key(column) in reserved_keys and label_key(name) in used_keys:
                name = f"input_{name}"
            names[column] = name
            used_keys.add(label_key(name))
    return names


def _replaces_previous_run(table: Table, results: Mapping[str, Sequence[object]]) -> bool:
    """Return whether `results` are of the previous run's kind, and keep its human rows human."""
    run = table.previous_run
    if run is None or label_key(run.result_column) not in results or "source" not in results:
        return False
    human_cells = table.get_human_cells(run.result_column)
    return all(results["source"][row] == "human" for row in human_cells)


def write_file(path: Path, content: bytes) -> None:
    try:
        with replacing(path) as scratch:
            is_gzipped = file_format(path)[1]
            scratch.write_bytes(gzip.compress(content, 6, mtime=0) if is_gzipped else content)
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror}.") from error


def _as_json(value: object) -> str:
    return _JSON.encode(value)


def _encode(text: str) -> bytes:
    # Half of a surrogate pair goes out as the JSON escape it came in as.
    return text.encode("utf-8", "backslashreplace")


def _flat(value: Any) -> Any:
    return _as_json(value) if isinstance(value, dict | list) else value


def _delimited(separator: str, records: list[Record], columns: list[str]) -> bytes:
    stream = io.StringIO(newline="")
    rows = [columns, *([_flat(record.get(column)) for column in columns] for record in records)]
    csv.writer(stream, delimiter=separator).writerows(
        [keep_as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return _encode(stream.getvalue())


def _parquet(records: list[Record], columns: list[str]) -> bytes:
    import pyarrow.parquet

    def to_array(values: list[Any]) -> Any:
        try:
            return pyarrow.array(values)
        except pyarrow.ArrowInvalid, pyarrow.ArrowTypeError, OverflowError:
            # A Parquet column has one type, and a spreadsheet's or a JSON file's may have several.
            return pyarrow.array([v if v is None else as_text(_flat(v)) for v in values])

    stream = io.BytesIO()
    by_column = {name: to_array([record.get(name) for record in records]) for name in columns}
    pyarrow.parquet.write_table(pyarrow.table(by_column), stream)
    return stream.getvalue()


def _xlsx(records: list[Record], columns: list[str]) -> bytes:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    rows = [columns, *([_flat(record.get(column)) for column in columns] for record in records)]
    for number, row in enumerate(rows, 1):
        for place, value in enumerate(row, 1):
            is_text = isinstance(value, str)
            if is_text and (
                len(value) > _XLSX_CELL_CHARACTERS or ILLEGAL_CHARACTERS_RE.search(value)
            ):
                raise ValueError(f"a cell of row {number} is too long or has control characters")
            cell = sheet.cell(number, place, value)
            if is_text:
                # openpyxl would take a text that starts with "=" for a formula.
                cell.data_type = "s"
    stream = io.BytesIO()
    book.save(stream)
    return stream.getvalue()


TABLE_FORMATS: dict[str, Callable[[list[Record], list[str]], bytes]] = {
    ".csv": partial(_delimited, ","),
    ".tsv": partial(_delimited, "\t"),
    ".jsonl": lambda records, _: _encode("".join(f"{_as_json(item)}\n" for item in records)),
    ".json": lambda records, _: _encode(_as_json(records)),
    ".parquet": _parquet,
    ".xlsx": _xlsx,
}
