"""A copy of a project's annotations as a round read them, for exports."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from regal_backend.tables import read_parquet, redact_column, write_parquet
from regal_core.corpus.annotations import Json

FILE_NAME = "annotations.parquet"

HumanAnswers = dict[str, list[Any]]
"""By control name, the annotators' results for one task, oldest first."""


class AnnotationTable:
    """The annotated tasks. A project's directory has one, and each model a copy from its round."""

    def __init__(self, directory: Path) -> None:
        columns = read_parquet(directory / FILE_NAME).to_pydict()
        self._annotations = dict(zip(columns["task"], columns["annotations"], strict=True))
        self.answers: dict[int, HumanAnswers] = {
            task_id: json.loads(answers)
            for task_id, answers in zip(columns["task"], columns["answers"], strict=True)
            if answers
        }

    @classmethod
    def load(cls, directory: Path) -> AnnotationTable | None:
        """Return None for a directory of format 1, which has no such table."""
        return cls(directory) if (directory / FILE_NAME).exists() else None

    def get_annotations(self, task_id: int) -> list[Json]:
        """Return all annotations of the task, as Label Studio stores them."""
        return list(json.loads(self._annotations.get(task_id) or "[]"))


def save_annotation_table(
    directory: Path, annotations: Mapping[int, str], answers: Mapping[int, HumanAnswers]
) -> None:
    """Write the table.

    Args:
        directory: A project's directory.
        annotations: By task id, the task's annotations as a JSON list.
        answers: By task id, what people answered.
    """
    serialized = [json.dumps(answers[n]) if n in answers else None for n in annotations]
    columns = {
        "task": pa.array(annotations.keys(), pa.int64()),
        "annotations": pa.array(annotations.values(), pa.large_string()),
        "answers": pa.array(serialized, pa.large_string()),
    }
    write_parquet(directory / FILE_NAME, pa.table(columns))


def redact_annotation_table(directory: Path, task_ids: Collection[int] | None) -> None:
    """Remove the annotations of these tasks, or of all for None, since they quote the text."""
    path = directory / FILE_NAME
    if path.exists():
        redact_column(path, "annotations", task_ids)
