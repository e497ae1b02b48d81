"""The publish job: bring the predictions stored in Label Studio up to the current model, gently."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from redis import RedisError

from regal_backend.audit import lot
from regal_backend.jobs.queue import Jobs, LeaseLostError
from regal_backend.jobs.stored import (
    STORED_FIELDS,
    WRITE_PAUSE_SECONDS,
    Plan,
    StoredTask,
    write_prediction,
)
from regal_backend.labelled import LabelledTasks
from regal_backend.locks import create_publishing_lock
from regal_backend.logs import explain
from regal_backend.settings import Settings
from regal_backend.store import Activity, Assessed, Current, Link, ProjectStore, Published
from regal_backend.studio.client import UNCERTAINTY_SAMPLING, Studio, StudioError
from regal_backend.studio.lists import CONFLICTS, NOVEL, SUSPECTS, show_lists
from regal_backend.studio.mirror import TaskMirror
from regal_core.corpus.annotations import Json

log = logging.getLogger(__name__)

_IMPORT_AT_MOST = 50_000
"""Every import recounts the whole project, so few large ones are far faster than many small."""
_IMPORT_SECONDS_EACH = 0.02
_UPDATES_A_JOB = 200
_UPDATES_A_READ = 20
_URGENT_UPDATES = 40
"""Enough for the line."""
_POSTED_SINGLY = 30


class Publisher:
    def __init__(self, settings: Settings, project_id: int, rounds: Jobs) -> None:
        self._settings = settings
        self._id = project_id
        self._rounds = rounds
        self._store = ProjectStore(settings.model_dir, project_id)
        self._mirrored = ""
        self._wanted: tuple[str, dict[int, Json]] = ("", {})
        self._audits: list[int] = []
        self._lined: list[int] = []
        self._listed: dict[str, list[int]] = {}
        self._miscounted = False

    def run(self, check_lease: Callable[[], None]) -> bool:
        link = self._store.read(Link)
        current = self._store.current(link.uid) if link else None
        if not (link and current):
            return False
        try:
            with create_publishing_lock(self._store):
                # The project may have been disconnected while this job waited for the lock.
                return bool(self._store.read(Link)) and self._run(link, current, check_lease)
        except LeaseLostError, RedisError:
            raise
        except Exception as error:
            self._mirrored = ""
            earlier = self._store.read(Published) or Published()
            if (message := explain(error)) != earlier.error:
                log.warning("Project %d: %s", self._id, message)
            with suppress(OSError):
                self._store.write(earlier.model_copy(update={"error": message}))
            return False

    def _run(self, link: Link, current: Current, check_lease: Callable[[], None]) -> bool:
        if self._mirrored != (link.uid + link.connection_title):
            self._mirrored = link.uid + link.connection_title
            parse = partial(StoredTask.parse, title=link.connection_title)
            self._studio, self._listed = Studio(self._settings), {}
            self._mirror = TaskMirror(self._studio, self._id, STORED_FIELDS, parse)
        project = self._studio.project(self._id)
        if project is None or project.uid != link.uid:
            return False
        self._show_lists()
        if not link.stores_predictions:
            return False
        predictions = self._predictions(current)
        plan = Plan(predictions, link.connection_title, audited_ids=set(self._audits))

        worth = (self._store.read(Activity) or Activity()).to_annotate
        # Reading and importing everything would hold up the first rounds, and soon be outdated.
        is_whole, trusted = current.encoded_tasks == current.tasks, True
        if is_whole:
            trusted = self._sync()
        else:
            self._mirror.refresh(sorted({*worth, *self._audits, *self._lined}))
        if project.fields["sampling"] == UNCERTAINTY_SAMPLING:
            plan = plan.lined_up(self._mirror.items, worth, self._audits)
        self._lined = [*plan.line]
        work = plan.compare(self._mirror.items)
        earlier, summary = self._store.read(Published), work.summary(current.version)
        if work.missing and earlier and time.time() < earlier.importing_until:
            return False
        self._store.write(summary)
        if missing := [n for n in work.missing if is_whole or n in plan.line]:
            # Only on a count that adds up, or a prediction might be stored twice.
            if trusted:
                check_lease()
                batch = [plan.to_import(task) for task in missing[:_IMPORT_AT_MOST]]
                until = time.time() + _IMPORT_SECONDS_EACH * len(batch)
                self._store.write(summary.model_copy(update={"importing_until": until}))
                self._import(batch)
                self._store.write(summary)
            return True
        pending = work.to_update[:_UPDATES_A_JOB]
        for start in range(0, len(pending), _UPDATES_A_READ):
            check_lease()
            # The model is about to change. The round asks for this job again when it ends.
            if start >= _URGENT_UPDATES and self._rounds.is_running(self._id):
                return False
            self._update(pending[start : start + _UPDATES_A_READ], plan, work.rescored)
        return bool(pending)

    def _show_lists(self) -> None:
        if assessed := self._store.read(Assessed):
            found = assessed.findings
            suspects = [item.id for item in found.suspects]
            lists = {SUSPECTS: suspects, CONFLICTS: found.conflicts, NOVEL: found.novel}
            if lists != self._listed:
                show_lists(self._studio, self._id, lists)
                self._listed = lists

    def _predictions(self, current: Current) -> dict[int, Json]:
        if self._wanted[0] != current.version:
            labelled = LabelledTasks(self._store.folder_of(current))
            stamped = {n: item | {"model_version": current.version} for n, item in labelled if item}
            self._audits = sorted((n for n in stamped if lot(n) < current.audit_share), key=lot)
            self._wanted = (current.version, stamped)
        return self._wanted[1]

    def _sync(self) -> bool:
        """Bulk imports and deletions leave `updated_at` alone, so they show only in the count."""
        fresh = self._mirror.sync()
        counted = sum(task.prediction_count for task in self._mirror.items.values())
        was_miscounted = self._miscounted
        self._miscounted = not fresh and counted != self._mirror.prediction_total
        # Once may be a task that an annotator opened during the read.
        if self._miscounted and was_miscounted:
            self._mirror.forget()
            return self._sync()
        return not self._miscounted

    def _import(self, predictions: Sequence[Json]) -> None:
        self._mirror.expect_changes([item["task"] for item in predictions])
        if len(predictions) <= _POSTED_SINGLY:
            for item in predictions:
                self._studio.post("api/predictions/", item)
                time.sleep(WRITE_PAUSE_SECONDS)
            return
        reply = self._studio.post(f"api/projects/{self._id}/import/predictions", predictions)
        # Label Studio drops invalid predictions without an error, so count what it kept.
        if not reply["created"]:
            raise StudioError(f"Label Studio kept none of {len(predictions):,} predictions.")

    def _update(self, task_ids: Sequence[int], plan: Plan, rescored: set[int]) -> None:
        # Someone may have annotated one of them since the last read.
        self._mirror.refresh(task_ids)
        for task_id in task_ids:
            task = self._mirror.items.get(task_id)
            for number, fields in plan.edits(task_id, task, task_id in rescored) if task else ():
                write_prediction(self._studio, number, fields)
        self._mirror.expect_changes(task_ids)
