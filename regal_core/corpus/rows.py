"""The rows of the containers that Python callers pass: lists, arrays, data frames and tables."""

import math
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Number
from typing import Any

import numpy as np
import pyarrow as pa

from regal_core.corpus.corpus import MAX_CHARACTERS, TOO_LONG, Corpus
from regal_core.corpus.table import as_text
from regal_core.errors import DataError

Row = Mapping[str, Any]

TEXT_KEY = "text"


def read_rows(documents: object) -> list[Row]:
    """Return one mapping for each document. A bare value or an only column is its "text".

    Args:
        documents: A string, a mapping, a mapping of columns, an iterable of strings or mappings,
            an array of shape (n,) or (n, 1), or a pandas, Polars, Arrow or `datasets` table.
    """
    if isinstance(documents, str):
        return [{TEXT_KEY: documents}]
    if isinstance(documents, Mapping):
        is_columnar = bool(documents) and all(map(_is_table_column, documents.values()))
        return _transpose_columns(documents) if is_columnar else [documents]
    if isinstance(documents, np.ndarray) and documents.dtype.names:
        return _transpose_columns({name: documents[name] for name in documents.dtype.names})
    # Iterating over a table gives its columns or their names.
    if names := list(getattr(documents, "column_names", getattr(documents, "columns", ()))):
        if duplicates := [name for name, count in Counter(names).items() if count > 1]:
            raise DataError(f'The documents have more than one column "{duplicates[0]}".')
        return _transpose_columns({str(name): documents[name] for name in names})  # type: ignore[index]
    return [
        item if isinstance(item, Mapping) else {TEXT_KEY: item} for item in read_column(documents)
    ]


def read_column(values: object) -> list[Any]:
    """Return the items of a one-dimensional container, or of one with a single column."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return list(values.to_pylist())
    if len(getattr(values, "shape", ())) == 2 and hasattr(values, "__array__"):
        values = np.asarray(values)
    if not _is_column(values):
        raise DataError(
            f"Expected a list, an array or a table with one item for each document, "
            f"but got {type(values).__name__}."
        )
    assert isinstance(values, Iterable)
    return [item[0] if _is_singleton(item) else _replace_missing(item) for item in values]


def build_corpus(documents: object) -> Corpus:
    """Return the corpus of anything that `read_rows` accepts."""
    if isinstance(documents, Corpus):
        return documents
    rows = read_rows(documents)
    return Corpus([get_text(row, index) for index, row in enumerate(rows)], rows)


def get_text(row: Row, row_index: int) -> str:
    """Return the row's "text". A missing value such as None or NaN is an empty text."""
    if TEXT_KEY not in row:
        if isinstance(row, _SingleColumnRow):
            return get_text({TEXT_KEY: next(iter(row.values()))}, row_index)
        raise DataError(
            f'Give each document as a string, or as a dict with a "text". '
            f"Document {row_index} has the keys {list(row)}."
        )
    value = _replace_missing(row[TEXT_KEY])
    if not (value is None or isinstance(value, str | Number)):
        raise DataError(
            f"The text of document {row_index} has the type {type(value).__name__}, and must be "
            'one string. Pass a single column, or a table with a column "text".'
        )
    return check_length(as_text(value), row_index)


def check_length(text: str, row_index: int) -> str:
    if len(text) > MAX_CHARACTERS:
        raise DataError(f"Document {row_index} cannot be used, because {TOO_LONG}.")
    return text


class _SingleColumnRow(dict[str, Any]):
    """A row of a table with one column, which is the text whatever its name."""


def _transpose_columns(columns: Mapping[str, Any]) -> list[Row]:
    values = {name: _list_cells(column) for name, column in columns.items()}
    lengths = {name: len(column) for name, column in values.items()}
    if len({*lengths.values()}) > 1:
        raise DataError(f"The columns of the documents differ in length: {lengths}.")
    row_type = _SingleColumnRow if len(values) == 1 else dict
    return [
        row_type(zip(values, cells, strict=True)) for cells in zip(*values.values(), strict=True)
    ]


def _list_cells(column: Any) -> list[Any]:
    cells = column.to_pylist() if isinstance(column, pa.Array | pa.ChunkedArray) else column
    return [c.tolist() if isinstance(c, np.ndarray) else _replace_missing(c) for c in cells]


def _is_column(value: object) -> bool:
    is_scalar = isinstance(value, str | bytes | Mapping) or getattr(value, "ndim", 1) == 0
    return isinstance(value, Iterable) and not is_scalar


def _is_table_column(value: object) -> bool:
    """A list of mappings is one task's dialogue."""
    is_dialogue = isinstance(value, list) and any(isinstance(item, Mapping) for item in value)
    return _is_column(value) and not is_dialogue


def _is_singleton(value: object) -> bool:
    is_sequence = isinstance(value, list | tuple | np.ndarray)
    return is_sequence and _is_column(value) and len(value) == 1  # type: ignore[arg-type]


def _replace_missing(value: Any) -> Any:
    # A value of pandas can only occur if the caller has imported it.
    pandas = sys.modules.get("pandas")
    is_nan = isinstance(value, float | np.floating) and math.isnan(value)
    return None if is_nan or (pandas and (value is pandas.NA or value is pandas.NaT)) else value
