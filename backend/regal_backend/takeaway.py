"""A project's labelled tasks, from what the backend holds, as an export."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from regal_backend.annotation_table import AnnotationTable
from regal_backend.human_overlay import overlay_human_answers
from regal_backend.jobs.task_kind import task_kind
from regal_backend.labelled import LabelledTasks
from regal_backend.project_texts import ProjectTexts
from regal_backend.store import Current, ProjectStore
from regal_backend.studio.controls import Control
from regal_backend.studio.label_config import LabelConfig, parse_config
from regal_backend.studio.results import by_control
from regal_core.arrays import Floats
from regal_core.corpus.annotations import Json
from regal_core.corpus.table import Table
from regal_core.corpus.writers import write_file
from regal_core.documents import Documents
from regal_core.encoder.cache import shared_cache
from regal_core.errors import RegalError
from regal_core.exports import Export
from regal_core.kinds.protocol import NO_PREDICTION, Prediction
from regal_core.labels import unknown
from regal_core.progress import Progress
from regal_core.saved_model import load_model

_IMPORTED = "exported"
"""Starts the ids of results. Ours would mark an annotation as a prediction that nobody read."""


@dataclass(frozen=True)
class Takeaway:
    export: Export
    config: LabelConfig
    version: str
    task_ids: list[int]
    annotations: AnnotationTable | None

    @classmethod
    def of(
        cls, store: ProjectStore, source: Current, progress: Progress, *, as_it_was: bool
    ) -> Takeaway:
        """Either the tasks as the model's round saw them, or all, with today's annotations."""
        texts, folder = ProjectTexts(store.texts), store.folder_of(source)
        model, labelled = load_model(folder), LabelledTasks(folder)
        places = labelled.rows_of(texts.ids, texts.keys)
        rows = np.flatnonzero(places >= 0) if as_it_was else np.arange(len(places))
        if not len(rows):
            raise RegalError(f"None of the tasks that {source.version} labelled is left.")
        ids, places, corpus = texts.ids[rows], places[rows], texts.corpus.select(rows.tolist())
        known = labelled.predictions
        predictions = [known[place] if place >= 0 else NO_PREDICTION for place in places.tolist()]
        chances = {label: own[places] for label, own in labelled.chances.items()}
        documents = model.reading(corpus, shared_cache(store.encodings, model.encoder), progress)

        latest = store.latest()
        if not as_it_was and latest:
            is_stale = places < 0
            if latest != source:
                is_stale |= np.array([item.source == "human" for item in predictions])
            if len(stale := np.flatnonzero(is_stale).tolist()):
                rest = model.reading(corpus.select(stale), documents.cache, progress)
                _overlay(predictions, chances, stale, model.judge(rest), model.chances(rest))
            if latest != source:
                newest = LabelledTasks(store.folder_of(latest))
                pairs = enumerate(newest.rows_of(texts.ids, texts.keys).tolist())
                human = {r: n for r, n in pairs if n >= 0 and newest.predictions[n][2] == "human"}
                own = {label: c[list(human.values())] for label, c in newest.chances.items()}
                said = [newest.predictions[n] for n in human.values()]
                _overlay(predictions, chances, list(human), said, own)

        config = parse_config(source.label_config, source.control, source.question)
        table = Table(
            source.version, [*map(_record, ids.tolist(), corpus.texts, corpus.fields, strict=True)]
        )
        labels = [label for label in model.labels if label]
        export = Export(
            table, documents, task_kind(config), predictions, labels, model.rules, chances
        )
        annotations = AnnotationTable.load(folder if as_it_was else store.folder)
        return cls(export, config, source.version, ids.tolist(), annotations)

    def select(self, control_name: str | None, min_score: float) -> Export:
        """Return the human answers, and the model's results that score at least `min_score`.

        Args:
            control_name: The one control to export, or None for all.
            min_score: The threshold. It never removes a human answer.
        """
        answers_by_task = self.annotations.answers if self.annotations else {}
        answers = {
            row: answers_by_task[task_id]
            for row, task_id in enumerate(self.task_ids)
            if task_id in answers_by_task
        }
        export = overlay_human_answers(self.export.above(min_score), self.config, answers)
        if control_name is None:
            return export
        controls = {control.name: control for control in self.config.controls}
        if control_name not in controls:
            raise RegalError(unknown("control", control_name, controls))
        control = controls[control_name]
        control_config = replace(self.config, controls=(control,))
        return overlay_human_answers(self._get_part(export, control), control_config, answers)

    def _get_part(self, export: Export, control: Control) -> Export:
        results = (by_control(self.config, item.result) for item in export.predictions)
        parts = (result.get(control.name) for result in results)
        return Export(
            export.table,
            self._reading(control),
            task_kind(LabelConfig((control,), self.config.fields)),
            [
                NO_PREDICTION if part is None else item._replace(result=part)
                for item, part in zip(export.predictions, parts, strict=True)
            ],
            control.labels,
            [rule for rule in export.rules if rule.label in control.stored],
            {label: own for label, own in export.chances.items() if label in control.stored},
        )

    def write_tasks(self, path: Path, min_score: float) -> None:
        """Write tasks for Label Studio's import: every annotation whole, and our predictions."""
        export, tasks = self.select(None, min_score), []
        texts = {c.name: self._reading(c).corpus.texts for c in self.config.controls}

        def format_results(row: int) -> list[Json]:
            results = by_control(self.config, export.predictions[row].result)
            return [
                item
                for index, control in enumerate(self.config.controls)
                if control.name in results
                for item in control.results(
                    results[control.name], texts[control.name][row], f"{_IMPORTED}{index}"
                )
            ]

        for row, (result, score, source) in enumerate(export.predictions):
            task: Json = {"data": _data(export.documents.corpus.fields[row])}
            table = self.annotations
            if annotations := table and table.get_annotations(self.task_ids[row]):
                task["annotations"] = annotations
            elif source == "human":
                # A model of format 1 has only the answers.
                task["annotations"] = [{"result": format_results(row), "ground_truth": False}]
            if source != "human" and result is not None:
                version = f"exported from {self.version}"
                task["predictions"] = [
                    {"result": format_results(row), "score": score, "model_version": version}
                ]
            tasks.append(task)
        write_file(path, json.dumps(tasks).encode())

    def _reading(self, control: Control) -> Documents:
        return self.export.documents.of_field(self.config.own_text(control))


def _overlay(
    predictions: list[Prediction],
    chances: dict[str, Floats],
    rows: list[int],
    fresh: list[Prediction],
    fresh_chances: dict[str, Floats],
) -> None:
    for row, prediction in zip(rows, fresh, strict=True):
        predictions[row] = prediction
    for label, own in chances.items():
        own[rows] = fresh_chances.get(label, 0)


def _data(fields: Any) -> Json:
    """Without the shown texts, which a round adds to a task's data."""
    return {k: value for k, value in fields.items() if not k.startswith("$") or k.endswith("$")}


def _record(task_id: int, text: str, fields: Any) -> Json:
    data = _data(fields)
    own = {"task_id": task_id} | ({} if text in data.values() or not text else {"task_text": text})
    return own | {f"input_{key}" if key in own else key: value for key, value in data.items()}
