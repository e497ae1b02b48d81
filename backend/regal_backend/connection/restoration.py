"""Giving stored predictions their real results and scores back when a project is disconnected."""

import json
from collections.abc import Callable, Sequence
from functools import partial

from regal_backend.jobs.line import in_line
from regal_backend.jobs.stored import STORED_FIELDS, StoredTask, write_prediction
from regal_backend.project_texts import ProjectTexts
from regal_backend.store import Current, ProjectStore
from regal_backend.studio.client import Studio
from regal_backend.studio.label_config import parse_config
from regal_backend.studio.mirror import TaskMirror
from regal_backend.studio.results import studio_results
from regal_core.corpus.annotations import Json
from regal_core.encoder.cache import shared_cache
from regal_core.saved_model import load_model


def restore_predictions(
    studio: Studio,
    store: ProjectStore,
    current: Current,
    title: str,
    announce: Callable[[str], None],
    dry_run: bool,
) -> None:
    """Replace each score that is a position in the label stream, and each blanked result.

    Format 1 stored an empty result on every audit task.

    Args:
        studio: The client.
        store: The project's files.
        current: The model being served.
        title: The connection's title, which is the version of our stored predictions.
        announce: Receives a description of the change.
        dry_run: Whether to stop after announcing.
    """
    parse = partial(StoredTask.parse, title=title)
    mirror = TaskMirror(studio, store.project_id, STORED_FIELDS, parse)
    mirror.sync()
    candidates = [
        (task_id, stored)
        for task_id, task in mirror.items.items()
        for stored in task.ours
        if in_line(stored.score) or not stored.result
    ]
    predictions = _predict_tasks(store, current, sorted({task_id for task_id, _ in candidates}))
    updates = {
        stored.id: prediction
        for task_id, stored in candidates
        if (prediction := predictions.get(task_id))
        # An empty result is real where the model finds no label or span.
        and (in_line(stored.score) or prediction["result"])
    }
    if updates:
        announce(f"Restore the result and score of {len(updates):,} stored predictions.")
    if not dry_run:
        for prediction_id, fields in updates.items():
            write_prediction(studio, prediction_id, fields)


def _predict_tasks(
    store: ProjectStore, current: Current, task_ids: Sequence[int]
) -> dict[int, Json]:
    """Run the model, since a round's saved results hold the human answer of an annotated task."""
    if not task_ids:
        return {}
    texts, model = ProjectTexts(store.texts), load_model(store.folder_of(current))
    row_by_task = {task_id: row for row, task_id in enumerate(texts.ids.tolist())}
    known_ids = [task_id for task_id in task_ids if task_id in row_by_task]
    if not known_ids:
        return {}
    corpus = texts.corpus.select(row_by_task[task_id] for task_id in known_ids)
    documents = model.reading(corpus, shared_cache(store.encodings, model.encoder))
    predictions = model.judge(documents)
    config = parse_config(current.label_config, current.control, current.question)
    results = studio_results(config, predictions, documents, model.rules, store.project_id)
    return {
        task_id: {"result": json.loads(result), "score": prediction.score}
        for task_id, prediction, result in zip(known_ids, predictions, results, strict=True)
        if result is not None
    }
