"""How the predictions stored in Label Studio differ from a model's, and what to do about it.

A task has one prediction under the connection's title, for the Data Manager. It also gets a live
one, under the round's version, when an annotator opens it.
"""

import heapq
import re
import time
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from regal_backend.jobs.line import LOWEST_SCORE, Standing, in_line, line_scores
from regal_backend.store import VERSION_PREFIX, Published
from regal_backend.studio.client import Studio, suppress_not_found
from regal_core.corpus.annotations import OUR_RESULT_ID, Json

STORED_FIELDS = (
    "total_annotations,cancelled_annotations,predictions,result,score,model_version,created_at"
)

WRITE_PAUSE_SECONDS = 0.03
"""After each write, so that an annotator's submit never waits for SQLite's one writer."""

_OPENED_RECENTLY = 30
_SCORE_TOLERANCE = 0.02
_LOCK_LIFETIME = timedelta(days=1)
"""Submit fails if its prefill was deleted, and Label Studio lets a task stay open this long."""


class StoredPrediction(NamedTuple):
    id: int
    version: str
    result: list[Json]
    score: float
    created_at: str


class StoredTask(NamedTuple):
    is_annotated: bool
    prediction_count: int
    ours: list[StoredPrediction]
    """Oldest first."""
    is_skipped: bool = False

    @classmethod
    def parse(cls, task: Json, title: str) -> StoredTask:
        ours = [
            StoredPrediction(
                item["id"],
                item["model_version"],
                item["result"],
                item["score"] or 0,
                item["created_at"],
            )
            for item in sorted(task["predictions"], key=lambda item: item["id"])
            if _is_ours(item, title)
        ]
        is_skipped = task["cancelled_annotations"] > 0
        return cls(task["total_annotations"] > 0, len(task["predictions"]), ours, is_skipped)


@dataclass(frozen=True)
class Work:
    open_tasks: int
    missing: list[int]
    outdated: list[int]
    """Tasks whose stored label is not the model's."""
    rescored: set[int]
    to_update: list[int]
    """Most urgent first."""

    def summary(self, version: str) -> Published:
        missing, outdated = len(self.missing), len(self.outdated)
        current = self.open_tasks - missing - outdated
        return Published(version=version, current=current, missing=missing, outdated=outdated)


@dataclass(frozen=True)
class Plan:
    wanted: Mapping[int, Json]
    title: str
    line: Mapping[int, float] = field(default_factory=dict)
    """The stored scores of the tasks that come next."""
    audited_ids: Set[int] = frozenset()

    def lined_up(
        self, tasks: Mapping[int, StoredTask], worth: Sequence[int], audits: Sequence[int]
    ) -> Plan:
        asked, standings = {*worth, *audits}, {}
        for task_id, task in tasks.items():
            score = next(
                (item.score for item in task.ours[::-1] if item.version == self.title), None
            )
            if task_id in self.wanted and (task_id in asked or in_line(score)):
                is_waiting = not (task.is_annotated or task.is_skipped)
                standings[task_id] = Standing(score, is_waiting, bool(self._live(task)))
        audited = sum(n in tasks and tasks[n].is_annotated for n in audits)
        return replace(self, line=line_scores(standings, worth, audits, audited))

    def to_import(self, task_id: int) -> Json:
        return self._stored(task_id) | {"task": task_id, "model_version": self.title}

    def _stored(self, task_id: int) -> Json:
        wanted = self.wanted[task_id]
        score = self.line.get(task_id) or max(wanted["score"], LOWEST_SCORE)
        return {"result": wanted["result"], "score": score}

    def compare(self, tasks: Mapping[int, StoredTask]) -> Work:
        open_tasks = {
            task_id: task
            for task_id, task in tasks.items()
            if task_id in self.wanted and not task.is_annotated
        }
        stored = {
            task_id: item
            for task_id, task in open_tasks.items()
            for item in task.ours
            if item.version == self.title
        }
        outdated = [n for n, item in stored.items() if item.result != self.wanted[n]["result"]]
        opened = [n for n, task in open_tasks.items() if self._live(task)]
        urgent = heapq.nlargest(_OPENED_RECENTLY, opened, key=lambda n: open_tasks[n].ours[-1].id)
        urgent += [n for n, item in stored.items() if in_line(item.score) and n not in self.line]
        urgent += sorted(self.line.keys() & stored.keys(), key=self.line.__getitem__)
        rescored = set(urgent)
        to_update = [
            n
            for n in dict.fromkeys([*urgent, *outdated, *opened])
            if any(self.edits(n, open_tasks[n], n in rescored))
        ]
        missing = sorted(open_tasks.keys() - stored.keys())
        return Work(len(open_tasks), missing, outdated, rescored, to_update)

    def edits(
        self, task_id: int, task: StoredTask, rescore: bool
    ) -> Iterator[tuple[int, Json | None]]:
        """Prediction ids with their new fields, or with None for one to delete."""
        if task.is_annotated:
            return
        wanted, live = self.wanted[task_id], self._live(task)
        stored = [item for item in task.ours if item.version == self.title]
        # The newest is the one that prefills.
        yield from ((item.id, None) for item in stored[:-1])
        for item in stored[-1:] + live[-1:]:
            # With the new version on it, opening the task again adds no prediction.
            # An audit task must instead be asked for again, so that it opens with none.
            restamp = item in live and item.version.startswith(VERSION_PREFIX)
            restamp &= task_id not in self.audited_ids
            fields = self._stored(task_id)
            if item in live:
                fields = wanted if restamp else fields | {"score": wanted["score"]}
            is_exact = in_line(item.score) or in_line(fields["score"])
            drifted = abs(item.score - fields["score"]) > (0 if is_exact else _SCORE_TOLERANCE)
            renamed = restamp and item.version != wanted["model_version"]
            if item.result != wanted["result"] or (rescore and (drifted or renamed)):
                yield item.id, fields
        for item, newer in pairwise(live):
            if datetime.now(UTC) - datetime.fromisoformat(newer.created_at) > _LOCK_LIFETIME:
                yield item.id, None

    def _live(self, task: StoredTask) -> list[StoredPrediction]:
        return [item for item in task.ours if item.version != self.title]


def write_prediction(studio: Studio, prediction_id: int, fields: Json | None) -> None:
    """Update a prediction, or delete it if `fields` is None. One that is gone is no error."""
    method = "PATCH" if fields else "DELETE"
    with suppress_not_found():
        studio.request(method, f"api/predictions/{prediction_id}/", body=fields)
    time.sleep(WRITE_PAUSE_SECONDS)


def _is_ours(prediction: Json, title: str) -> bool:
    match prediction:
        case {"result": [{"id": str(mark)}, *_]}:
            return bool(re.fullmatch(rf"{OUR_RESULT_ID}\d+(-.*)?", mark))
        case {"result": [], "model_version": str(version)}:
            # One that finds nothing in its document has no id to tell it by.
            return version == title or version.startswith(VERSION_PREFIX)
        case _:
            return False
