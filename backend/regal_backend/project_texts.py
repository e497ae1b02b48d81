"""A copy of a project's texts as the last round read them, for the report and for exports."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from regal_backend.tables import read_parquet, write_parquet
from regal_core.arrays import Ints
from regal_core.corpus.annotations import Json
from regal_core.corpus.corpus import Corpus


class ProjectTexts:
    def __init__(self, path: Path) -> None:
        self._table = read_parquet(path)
        self.ids: Ints = self._table["task"].to_numpy()

    @staticmethod
    def save(path: Path, ids: Sequence[int], keys: Sequence[bytes], corpus: Corpus) -> None:
        columns = {
            "task": pa.array(ids, pa.int64()),
            "key": pa.array(keys, pa.binary()),
            "text": pa.array(corpus.texts, pa.large_string()),
            "fields": pa.array(map(json.dumps, corpus.fields), pa.large_string()),
        }
        write_parquet(path, pa.table(columns))

    @property
    def keys(self) -> list[bytes]:
        return list(self._table["key"].to_pylist())

    @cached_property
    def corpus(self) -> Corpus:
        fields = json.loads(f"[{','.join(self._table['fields'].to_pylist())}]")
        return Corpus(self._table["text"].to_pylist(), fields)

    def find(self, task_id: int) -> tuple[str, Json, bytes] | None:
        """One task's text, fields and key."""
        row = int(self.ids.searchsorted(task_id))
        if row == len(self.ids) or self.ids[row] != task_id:
            return None
        [found] = self._table.slice(row, 1).to_pylist()
        return found["text"], json.loads(found["fields"]), found["key"]
