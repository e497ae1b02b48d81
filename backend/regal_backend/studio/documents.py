"""A project's tasks as documents: each one's text, and what people answered."""

import time
from dataclasses import dataclass
from functools import partial

from regal_backend.studio.client import Studio
from regal_backend.studio.downloads import Downloader
from regal_backend.studio.label_config import LabelConfig
from regal_backend.studio.mirror import ANNOTATION_FIELDS, TaskMirror
from regal_backend.studio.opinions import TaskAnnotations, read_task_annotations
from regal_backend.studio.people import People
from regal_backend.studio.task_text import TextError, field_texts, source_key, task_text
from regal_core.corpus.annotations import Json
from regal_core.corpus.corpus import content_key
from regal_core.progress import Progress

_RETRY_SECONDS = 60
_RETRIES_A_SYNC = 20


@dataclass(frozen=True)
class Document:
    key: bytes
    texts: dict[str, str]
    """Of each field that is shown."""
    text: str
    annotations: TaskAnnotations
    data: Json
    data_key: bytes
    failure: TextError | None = None


class ProjectDocuments:
    def __init__(
        self, studio: Studio, downloader: Downloader, project_id: int, config: LabelConfig
    ) -> None:
        self._downloader = downloader
        self._people = People(studio)
        self.config = config
        self._mirror = TaskMirror(studio, project_id, f"data,{ANNOTATION_FIELDS}", self._parse)
        self._failed_at: dict[int, float] = {}

    def sync(self, progress: Progress) -> dict[int, Document]:
        """Documents by task id, in order."""
        self._mirror.sync(progress)
        overdue = time.monotonic() - _RETRY_SECONDS
        retried = [task for task, at in self._failed_at.items() if at < overdue][:_RETRIES_A_SYNC]
        for task_id in retried:
            del self._failed_at[task_id]
        self._mirror.refresh(retried)
        return dict(sorted(self._mirror.items.items()))

    def _parse(self, task: Json) -> Document:
        task_id, data, config = task["id"], task["data"], self.config
        key, known, failure = source_key(data, config.fields), self._mirror.items.get(task_id), None
        if known and known.key == key and (not known.failure or task_id in self._failed_at):
            texts, failure = known.texts, known.failure
        else:
            try:
                texts = field_texts(data, config, partial(self._downloader.text, task_id=task_id))
            except TextError as error:
                if error.may_pass:
                    self._failed_at[task_id] = time.monotonic()
                texts, failure = {}, error
        annotations = read_task_annotations(task, config, texts, self._people.name_of)
        text = task_text(texts, config)
        return Document(key, texts, text, annotations, data, content_key(repr(data)), failure)
