"""A copy in memory of a project's tasks, kept up to date by reading only what changed."""

import heapq
import json
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any

from regal_backend.studio.client import Studio
from regal_backend.studio.tabs import condition
from regal_core.corpus.annotations import Json
from regal_core.progress import Progress, silent

ANNOTATION_FIELDS = (
    "annotations,predictions,result,was_cancelled,ground_truth,last_action,parent_prediction,"
    "created_at,updated_at,completed_by,updated_by,lead_time"
)
"""`include` filters the fields of annotations and predictions by the same names as the task's."""

_PAGE_SIZE = 1000
_OVERLAP = timedelta(seconds=3)
"""A change is stamped before it is committed, so each read reaches back this far."""
_MOST_READ_AGAIN = 200
"""But not through a whole import."""


class TaskMirror[Item]:
    """`parse` reduces each task to what its user needs."""

    def __init__(
        self, studio: Studio, project_id: int, fields: str, parse: Callable[[Json], Item]
    ) -> None:
        self._studio = studio
        self._project_id = project_id
        self._fields = f"id,updated_at,{fields}"
        self._parse = parse
        self._since: datetime | None = None
        self._suspect: set[int] = set()
        self.items: dict[int, Item] = {}
        self.prediction_total = 0

    def forget(self) -> None:
        self._since = None

    def expect_changes(self, task_ids: Sequence[int]) -> None:
        """Have the next `sync` read these tasks, whose `updated_at` may not move."""
        self._suspect.update(task_ids)
        if len(self._suspect) > max(_PAGE_SIZE, len(self.items) // 4):
            self.forget()

    def sync(self, progress: Progress = silent) -> bool:
        """Returns whether every task was read anew."""
        from_scratch = self._since is None
        response = self._studio.request("GET", "api/tasks/", params=self._params("id", {}, 1))
        totals = response.json()
        self.prediction_total = totals["total_predictions"]
        # Label Studio's clock, since ours may differ from it.
        now, filters, stamps = parsedate_to_datetime(response.headers["date"]), [], []
        if self._since is None:
            self.items = {}
        else:
            since = self._since.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
            filters = [condition("updated_at", "greater", "Datetime", since)]
        for task in self._read(self._fields, filters):
            self.items[task["id"]] = self._parse(task)
            self._suspect.discard(task["id"])
            stamps.append(datetime.fromisoformat(task["updated_at"]))
            if len(stamps) % _PAGE_SIZE == 0:
                progress("Reading tasks", len(self.items), totals["total"])
        self.refresh(sorted(self._suspect))
        self._suspect.clear()
        # The filter cannot list deleted tasks, nor those of an import that was slow to commit.
        if len(self.items) != totals["total"]:
            present = {task["id"] for task in self._read("id")}
            self.items = {key: item for key, item in self.items.items() if key in present}
            self.refresh(sorted(present - self.items.keys()))
        edge = heapq.nlargest(_MOST_READ_AGAIN, stamps)[_MOST_READ_AGAIN - 1 :]
        self._since = min(now, max([now - _OVERLAP, *edge, *filter(None, [self._since])]))
        return from_scratch

    def refresh(self, task_ids: Sequence[int], batch: int = 200) -> None:
        """Read these tasks again, now."""
        for start in range(0, len(task_ids), batch):
            chosen = list(task_ids[start : start + batch])
            fresh = {t["id"]: self._parse(t) for t in self._read(self._fields, task_ids=chosen)}
            for task_id in set(chosen) - fresh.keys():
                self.items.pop(task_id, None)
            self.items.update(fresh)

    def _read(
        self, fields: str, filters: Sequence[Json] = (), task_ids: Sequence[int] = ()
    ) -> Iterator[Json]:
        selection = {"selectedItems": {"all": False, "included": task_ids}} if task_ids else {}
        # Paging by id, unlike by number, skips nothing when a task is deleted meanwhile.
        last = 0
        while True:
            items = [*filters, condition("id", "greater", "Number", last)]
            query = {"filters": {"conjunction": "and", "items": items}, "ordering": ["tasks:id"]}
            params = self._params(fields, query | selection, _PAGE_SIZE)
            page = self._studio.get("api/tasks/", **params)
            yield from page["tasks"]
            # TASK_API_PAGE_SIZE_MAX can shorten a page, so only the total identifies the last one.
            if not page["tasks"] or len(page["tasks"]) >= page["total"]:
                return
            last = page["tasks"][-1]["id"]

    def _params(self, fields: str, query: Json, page_size: int) -> dict[str, Any]:
        return {
            "project": self._project_id,
            "page_size": page_size,
            "include": fields,
            "resolve_uri": "false",
            "query": json.dumps(query, separators=(",", ":")),
        } | ({} if fields == "id" else {"fields": "all"})
