"""The backend's Parquet files."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from regal_backend.records import NewerFormatError
from regal_core.errors import DataError
from regal_core.files import replacing

FORMAT = 1


def write_parquet(path: Path, table: pa.Table) -> None:
    with replacing(path, private=True) as scratch:
        pq.write_table(
            table.replace_schema_metadata({"format": str(FORMAT)}),
            scratch,
            write_page_checksum=True,
        )


def read_parquet(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            stored_format = int((file.schema_arrow.metadata or {}).get(b"format", b""))
            if stored_format > FORMAT:
                raise NewerFormatError(
                    f"{path} has format {stored_format}, but this release of REGAL reads formats "
                    f"up to {FORMAT}. Upgrade REGAL."
                )
            return file.read(columns, use_threads=False)
    except OSError, ValueError, pa.ArrowException:
        raise DataError(f"{path} is missing or damaged. The next round rebuilds it.") from None


def redact_column(path: Path, column_name: str, task_ids: Collection[int] | None) -> None:
    """Set the column to null in the rows of `task_ids`, or in every row for None."""
    table = read_parquet(path)
    ids, column = table["task"].to_numpy(), table[column_name]
    is_redacted = np.isin(ids, ids if task_ids is None else list(task_ids))
    if column.filter(is_redacted).null_count < is_redacted.sum():
        index = table.column_names.index(column_name)
        redacted = pc.if_else(is_redacted, None, column)
        write_parquet(path, table.set_column(index, column_name, redacted))
