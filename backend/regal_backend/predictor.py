"""Predictions for one project: looked up for tasks that the round saw, computed for the rest."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory

from regal_backend.audit import lot
from regal_backend.labelled import LabelledTasks, studio_prediction
from regal_backend.store import Current, ProjectStore
from regal_backend.studio.label_config import LabelConfig, parse_config
from regal_backend.studio.results import still_valid, studio_results
from regal_backend.studio.task_text import TextError, field_texts, row_fields, source_key, task_text
from regal_core.corpus.annotations import Json
from regal_core.corpus.corpus import Corpus
from regal_core.documents import Documents
from regal_core.encoder.cache import EncodingCache, shared_cache
from regal_core.readings import do_all
from regal_core.saved_model import load_model

_ENCODING_SECONDS = 40
"""Label Studio waits 100 s. Tasks that are left over get their prediction from the publish job."""
_WORTH_CACHING = 25_000
"""In characters. Smaller requests would fill the cache with tiny shards."""


class Predictor:
    def __init__(self, store: ProjectStore, project_id: int) -> None:
        self._store = store
        self._id = project_id
        self._labelled = lru_cache(1)(LabelledTasks)
        self._model = lru_cache(1)(load_model)
        self._encoding = threading.Lock()

    def warm(self) -> None:
        """Load the encoder before an annotator has to wait for it."""
        if current := self._store.get_prediction_model():
            model = self._model(self._store.folder_of(current))
            config = parse_config(current.label_config, current.control, current.question)
            texts = {field.name: "Ready?" for field in config.fields}
            model.predict(Corpus([task_text(texts, config)], [texts]))

    def predict(
        self, current: Current, config: LabelConfig, tasks: Sequence[Json]
    ) -> tuple[list[Json | None], bool]:
        """The predictions, and whether the round had seen every task."""
        labelled = self._labelled(self._store.folder_of(current))
        trained = parse_config(current.label_config, current.control, current.question)

        def look_up(task: Json) -> Json | None:
            if not isinstance(task.get("id"), int):
                return None
            # The label stream asks for one task. "Retrieve predictions" sends a whole selection.
            if len(tasks) == 1 and lot(task["id"]) < current.audit_share:
                return {}
            return labelled.find(task["id"], source_key(task["data"], trained.fields))

        found = [*map(look_up, tasks)]
        unknown = [place for place, prediction in enumerate(found) if prediction is None]
        # An address in a request is never fetched. The round reads it from Label Studio.
        if unknown and not any(field.is_url for field in trained.fields):
            computed = self._compute(current, trained, [tasks[n]["data"] for n in unknown])
            for row, prediction in computed.items():
                found[unknown[row]] = prediction

        def stamped(prediction: Json) -> Json:
            result = prediction["result"]
            result = result if config == trained else still_valid(config, result)
            return prediction | {"result": result, "model_version": current.version}

        return [stamped(item) if item else None for item in found], not unknown

    def _compute(
        self, current: Current, config: LabelConfig, data: Sequence[Json]
    ) -> dict[int, Json]:
        model = self._model(self._store.folder_of(current))
        texts = [_texts(item, config) for item in data]
        fields = [row_fields(item, own, config) for item, own in zip(data, texts, strict=True)]
        corpus = Corpus((task_text(own, config) for own in texts), fields)

        def judged(documents: Documents) -> list[Json]:
            predictions = model.judge(documents)
            results = studio_results(config, predictions, documents, model.rules, self._id)
            return [*map(studio_prediction, results, (p.score for p in predictions), strict=True)]

        if sum(map(len, corpus.texts)) < _WORTH_CACHING:
            with self._encoding, TemporaryDirectory() as folder:
                cache = EncodingCache(Path(folder), model.encoder)
                return dict(enumerate(judged(model.reading(corpus, cache))))
        documents = model.reading(corpus, shared_cache(self._store.encodings, model.encoder))
        deadline = time.monotonic() + _ENCODING_SECONDS
        while True:
            with self._encoding:
                encoded = do_all(model.readings(documents), documents.folder, seconds=0)
                if encoded.all() or time.monotonic() > deadline:
                    rows = list(compress(range(len(corpus)), encoded))
                    ready = documents if encoded.all() else documents.select(rows)
                    return dict(zip(rows, judged(ready), strict=True))
            # Lets an annotator's single task in between the slices of a large request.
            time.sleep(0.001)


def _texts(data: Json, config: LabelConfig) -> dict[str, str]:
    with suppress(TextError):
        return field_texts(data, config, str)
    return {}
