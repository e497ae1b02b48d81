import gzip
import tracemalloc

import openpyxl
import pyarrow.parquet
import pytest

from regal_core.corpus import binary_tables, readers, sheets, table
from regal_core.corpus.limits import Limit
from regal_core.corpus.readers import read_table
from regal_core.errors import DataError


def write_file(path, texts):
    match path.suffix:
        case ".gz":
            path.write_bytes(gzip.compress("\n".join(["text", *texts]).encode()))
        case ".parquet":
            column = pyarrow.array(texts).dictionary_encode() if path.stem == "category" else texts
            pyarrow.parquet.write_table(pyarrow.table({"text": column}), path, compression="zstd")
        case ".xlsx":
            workbook = openpyxl.Workbook()
            for text in ["text", *texts]:
                workbook.active.append([text])
            workbook.save(path)
    return path


def test_a_small_file_allocates_little_memory(tmp_path):
    path = write_file(tmp_path / "a.csv.gz", ["one", "two"])
    tracemalloc.start()
    try:
        assert read_table(path).texts() == ["one", "two"]
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "name", ["a.csv.gz", "a.txt.gz", "a.parquet", "category.parquet", "a.xlsx"]
)
@pytest.mark.parametrize(
    ("limit_name", "maximum"),
    [("BYTE_LIMIT", 100_000), ("ROW_LIMIT", 20), ("CELL_LIMIT", 20), ("TEXT_LIMIT", 100_000)],
)
def test_a_limit_applies_to_the_uncompressed_data(tmp_path, monkeypatch, name, limit_name, maximum):
    for module in (binary_tables, readers, sheets, table):
        monkeypatch.setattr(module, limit_name, Limit(maximum, "units"), raising=False)
    assert read_table(write_file(tmp_path / name, ["word " * 1000] * 5)).texts()
    path = write_file(tmp_path / name, ["word " * 1000] * 50)
    assert path.stat().st_size < 10_000
    with pytest.raises(DataError, match=f"more than {maximum:,} units"):
        read_table(path).texts()


def test_a_formatted_empty_cell_does_not_extend_a_sheet(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["text"], ["one"], ["two", None, "note"]):
        workbook.active.append(row)
    workbook.active["XFD20000"].number_format = "0.00"
    workbook.save(tmp_path / "a.xlsx")
    expected = [{"text": "one", "column_3": None}, {"text": "two", "column_3": "note"}]
    assert read_table(tmp_path / "a.xlsx").records == expected
