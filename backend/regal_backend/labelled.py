"""A round's answer for every task, saved beside its model so that serving needs no encoder."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from regal_backend.annotation_table import redact_annotation_table
from regal_backend.tables import read_parquet, redact_column, write_parquet
from regal_core.arrays import Floats, Ints
from regal_core.corpus.annotations import Json
from regal_core.kinds.protocol import Prediction

FILE = "predictions.parquet"

_CHANCE = "chance "


class LabelledTasks:
    def __init__(self, folder: Path) -> None:
        self._table = read_parquet(folder / FILE).combine_chunks()
        self.ids: Ints = self._table["task"].to_numpy()
        self._keys, self._results, self._scores = self._table.select(["key", "result", "score"])

    @staticmethod
    def save(
        folder: Path,
        ids: Sequence[int],
        keys: Sequence[bytes],
        predictions: Sequence[Prediction],
        results: Sequence[str | None],
        chances: Mapping[str, Floats],
    ) -> None:
        """`ids` must be in order. `results` are the predictions as Label Studio takes them."""
        answers, scores, sources = zip(*predictions, strict=True)
        labels = {own: json.dumps(own) for own in {a for a in answers if isinstance(a, str)}}
        columns = {
            "task": pa.array(ids, pa.int64()),
            "key": pa.array(keys, pa.binary()),
            "result": pa.array(results, pa.large_string()),
            "score": pa.array(scores, pa.float64()),
            "answer": [labels[a] if isinstance(a, str) else json.dumps(a) for a in answers],
            "source": sources,
        }
        shares = {_CHANCE + label: own.astype(np.float32) for label, own in chances.items()}
        write_parquet(folder / FILE, pa.table(columns | shares))

    @staticmethod
    def forget(folder: Path, task_ids: Collection[int] | None) -> None:
        """Results in Label Studio's form quote their task. The answers do not, and stay."""
        redact_annotation_table(folder, task_ids)
        redact_column(folder / FILE, "result", task_ids)

    def row_of(self, task_id: int, key: bytes) -> int | None:
        """None for a task that the round did not see, or whose text has changed since."""
        row = int(self.ids.searchsorted(task_id))
        is_seen = row < len(self.ids) and self.ids[row] == task_id
        return row if is_seen and self._keys[row].as_py() == key else None

    def rows_of(self, ids: Ints, keys: Sequence[bytes]) -> Ints:
        """As `row_of`, with -1 for None."""
        places = dict(zip(self.ids.tolist(), enumerate(self._keys.to_pylist()), strict=True))
        found = (places.get(task_id, (-1, b"")) for task_id in ids.tolist())
        return np.array([r if own == k else -1 for (r, own), k in zip(found, keys, strict=True)])

    def find(self, task_id: int, key: bytes) -> Json | None:
        """None as in `row_of`. Empty for a task that has no prediction."""
        if (row := self.row_of(task_id, key)) is None:
            return None
        result, score = self._results[row].as_py(), self._scores[row].as_py()
        was_forgotten = result is None and score is not None
        return None if was_forgotten else studio_prediction(result, score)

    def __iter__(self) -> Iterator[tuple[int, Json]]:
        results = _parsed(self._results)
        found = zip(results, self._scores.to_pylist(), strict=True)
        shaped = ({} if own is None else {"result": own, "score": score} for own, score in found)
        return zip(self.ids.tolist(), shaped, strict=True)

    @cached_property
    def predictions(self) -> list[Prediction]:
        rest = self._scores.to_pylist(), self._table["source"].to_pylist()
        return [*map(Prediction, _parsed(self._table["answer"]), *rest, strict=True)]

    @property
    def chances(self) -> dict[str, Floats]:
        names = (name for name in self._table.column_names if name.startswith(_CHANCE))
        return {name.removeprefix(_CHANCE): self._table[name].to_numpy() for name in names}


def studio_prediction(result: str | None, score: float | None) -> Json:
    return {"result": json.loads(result), "score": score} if result else {}


def _parsed(column: pa.ChunkedArray) -> list[Any]:
    """Equal values are parsed once, and shared."""
    texts = column.to_pylist()
    values = {text: text and json.loads(text) for text in set(texts)}
    return [*map(values.__getitem__, texts)]
