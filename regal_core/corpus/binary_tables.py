"""Reading xlsx and Parquet, whose compressed size says nothing about their size in memory."""

import io
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from typing import Any

from regal_core.corpus.limits import BYTE_LIMIT, CELL_LIMIT, ROW_LIMIT
from regal_core.corpus.sheets import Row, workbook_records
from regal_core.corpus.table import Record

_MAX_BATCH_ROWS = 4096
_ESCAPED_CARRIAGE_RETURN = "_x000D_"
"""Excel writes this for a carriage return in a cell, and openpyxl does not decode it."""


def read_parquet(content: bytes, file_name: str) -> list[Record]:
    import pyarrow.parquet

    parquet_file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
    metadata = parquet_file.metadata
    chunks = [
        metadata.row_group(group_index).column(column_index)
        for group_index in range(metadata.num_row_groups)
        for column_index in range(metadata.num_columns)
    ]
    chunk_sizes = [chunk.total_uncompressed_size for chunk in chunks]
    ROW_LIMIT.check(metadata.num_rows, file_name)
    CELL_LIMIT.check(sum(chunk.num_values for chunk in chunks), file_name)
    BYTE_LIMIT.check(sum(chunk_sizes), file_name)

    # Dictionary encoding stores a repeated value once, so any row may be as large as its chunk.
    batch_size = min(BYTE_LIMIT.maximum // max([1, *chunk_sizes]), _MAX_BATCH_ROWS)
    records, byte_count = [], 0
    decoded_schema = pyarrow.schema(
        field.with_type(field.type.value_type) if pyarrow.types.is_dictionary(field.type) else field
        for field in parquet_file.schema_arrow
    )
    for stored_batch in parquet_file.iter_batches(batch_size, use_threads=False):
        batch = stored_batch.cast(decoded_schema)
        byte_count += batch.nbytes
        BYTE_LIMIT.check(byte_count, file_name)
        records += batch.to_pylist()
    return records


def read_workbook(content: bytes, file_name: str, text_columns: Sequence[str]) -> list[Record]:
    import openpyxl

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        BYTE_LIMIT.check(sum(member.file_size for member in archive.infolist()), file_name)
    sheets = {}
    # openpyxl warns about each style and extension that it would not be able to write back.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        workbook: Any = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        for sheet in workbook.worksheets:
            # The stored dimensions include formatted empty cells, and every row is padded to them.
            sheet.reset_dimensions()
            sheets[sheet.title] = _read_rows(sheet.values, file_name)
    return workbook_records(sheets, file_name, text_columns)


def _read_rows(sheet_rows: Iterable[Row], file_name: str) -> list[Row]:
    rows: list[Row] = []
    cell_count = character_count = 0
    for sheet_row in sheet_rows:
        rows.append(row := _trim_row(sheet_row))
        cell_count += len(row)
        # A shared string is stored once for any number of cells.
        character_count += sum(len(cell) for cell in row if isinstance(cell, str))
        ROW_LIMIT.check(len(rows), file_name)
        CELL_LIMIT.check(cell_count, file_name)
        BYTE_LIMIT.check(character_count, file_name)
    return rows


def _trim_row(sheet_row: Row) -> Row:
    """Return the decoded cells up to the last one that has a value."""
    remaining_count = len(sheet_row) - sheet_row.count(None)
    row = []
    for cell in sheet_row:
        if not remaining_count:
            break
        remaining_count -= cell is not None
        row.append(cell.replace(_ESCAPED_CARRIAGE_RETURN, "\r") if isinstance(cell, str) else cell)
    return row
