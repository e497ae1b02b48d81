"""Searching a project's texts, and explaining one of them."""

import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from regal_backend.labelled import LabelledTasks
from regal_backend.project_texts import ProjectTexts
from regal_backend.shelf import RULES_FILE
from regal_backend.store import Current, ProjectStore
from regal_core.assess.explanation import Explanation, explain
from regal_core.claims import label_names
from regal_core.documents import Documents
from regal_core.errors import DataError, LimitError, RegalError
from regal_core.files import read_text
from regal_core.kinds.protocol import NO_PREDICTION
from regal_core.rules.excerpts import excerpt
from regal_core.rules.hints import hint
from regal_core.rules.library import Library
from regal_core.rules.query import Cost, cost_of
from regal_core.rules.query_parser import parse_query
from regal_core.rules.rules_file import parse_rule_set
from regal_core.rules.screening import check_fields
from regal_core.saved_model import load_model

_SHOWN = 20
_SAMPLE_CHARACTERS = 60_000
"""What a query that needs a parser or an encoder is tried on."""
_PATIENCE_SECONDS = 20


@dataclass(frozen=True)
class Hit:
    task_id: int
    pieces: list[tuple[str, bool]]
    label: str


@dataclass(frozen=True)
class Found:
    count: int
    searched: int
    is_sample: bool
    hits: list[Hit]
    split: list[tuple[str, int]]
    """By label, commonest first."""
    hint: str


class Explorer:
    """One question at a time: its matcher remembers results, and annotators need the threads."""

    def __init__(self, store: ProjectStore) -> None:
        self._store = store
        self._busy = threading.Lock()
        self._texts = lru_cache(1)(lambda stamp: ProjectTexts(store.texts))
        self._documents = lru_cache(2)(self._read)
        self._labelled = lru_cache(1)(LabelledTasks)
        self._model = lru_cache(1)(load_model)
        self._library = lru_cache(1)(_library)

    def search(self, model: Current, text: str) -> Found:
        return self._alone(lambda: self._search(model, text))

    def explain(self, model: Current, task_id: int) -> tuple[Explanation, str | None] | None:
        """With the labels that people gave the task, if they did."""

        def work() -> tuple[Explanation, str | None] | None:
            folder = self._store.folder_of(model)
            if (found := self._texts(self._stamp).find(task_id)) is None:
                return None
            text, fields, key = found
            row = (labelled := self._labelled(folder)).row_of(task_id, key)
            result, _, source = NO_PREDICTION if row is None else labelled.predictions[row]
            annotated = ", ".join(sorted(label_names(result))) if source == "human" else None
            return explain(self._model(folder), text, fields), annotated

        return self._alone(work)

    def _search(self, model: Current, text: str) -> Found:
        folder, stamp = self._store.folder_of(model), self._stamp
        query = parse_query(text, self._library(folder))
        is_slow = cost_of(query) >= Cost.GRAMMAR
        ids, documents = self._documents(stamp, self._model(folder).encoder, is_slow)
        check_fields(query, matcher := documents.matcher)
        try:
            rows = matcher.rows(query)
            # Picked blind, so that they show the query's misses as often as it has them.
            places = matcher.offsets(query, np.random.default_rng(0).permutation(rows)[:_SHOWN])
        except LimitError as error:
            raise RegalError(f"The query was stopped: {error}") from None
        labelled = self._labelled(folder)
        known = labelled.ids.searchsorted(ids[rows]).clip(max=len(labelled.ids) - 1)
        is_known = labelled.ids[known] == ids[rows] if len(labelled.ids) else known >= 0
        pairs = zip(rows[is_known].tolist(), known[is_known].tolist(), strict=True)
        labels = {row: label_names(labelled.predictions[place].result) for row, place in pairs}
        texts = documents.corpus.texts
        return Found(
            len(rows),
            len(texts),
            len(texts) < len(self._texts(stamp).ids),
            [
                Hit(int(ids[row]), excerpt(texts[row], own), ", ".join(sorted(labels.get(row, ()))))
                for row, own in places.items()
            ],
            Counter(label for own in labels.values() for label in own).most_common(),
            "" if len(rows) else hint(text),
        )

    def _read(self, stamp: int, encoder: str, is_sample: bool) -> tuple[np.ndarray, Documents]:
        texts = self._texts(stamp)
        ids, corpus = texts.ids, texts.corpus
        if is_sample:
            rows = np.random.default_rng(0).permutation(len(ids))
            lengths = np.array([len(corpus.texts[row]) for row in rows[:_SAMPLE_CHARACTERS]])
            rows = np.sort(rows[: 1 + np.count_nonzero(lengths.cumsum() < _SAMPLE_CHARACTERS)])
            ids, corpus = ids[rows], corpus.select(rows.tolist())
        return ids, Documents(corpus, self._store.encodings, encoder)

    @property
    def _stamp(self) -> int:
        try:
            return self._store.texts.stat().st_mtime_ns
        except FileNotFoundError:
            raise DataError("The project's texts have not been read yet.") from None

    def _alone[Item](self, work: Callable[[], Item]) -> Item:
        if not self._busy.acquire(timeout=_PATIENCE_SECONDS):
            raise RegalError("Another search is still running. Try again in a moment.")
        try:
            return work()
        finally:
            self._busy.release()


def _library(folder: Path) -> Library:
    return Library(parse_rule_set(read_text(folder / RULES_FILE)).sources)
