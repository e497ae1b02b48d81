"""The round job: follow the project's connection, run its round, and report what went wrong."""

import errno
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from redis import RedisError

from regal_backend.connection.follower import Follower
from regal_backend.jobs.orphan_scan import ORPHAN_SCAN_ID
from regal_backend.jobs.queue import LeaseLostError, Queues
from regal_backend.jobs.rounds import OvertakenError, Rounds, Turn
from regal_backend.jobs.shards import Orders
from regal_backend.logs import explain
from regal_backend.review.orphans import redact_orphaned_projects
from regal_backend.review.project_setup import parent_uid
from regal_backend.settings import Settings
from regal_backend.shelf import Shelf
from regal_backend.store import Activity, Link, ProjectStore
from regal_backend.studio.client import Studio

log = logging.getLogger(__name__)


class Trainer:
    def __init__(self, settings: Settings, project_id: int, queues: Queues) -> None:
        self._settings = settings
        self._id = project_id
        self._queues = queues
        self._store = ProjectStore(settings.model_dir, project_id)
        self._studio: Studio | None = None
        self._memory: tuple[str, Follower, Rounds] | None = None
        self._redacted_uids: set[str] = set()

    def run(self, check_lease: Callable[[], None]) -> bool:
        try:
            return self._run(check_lease)
        except LeaseLostError, RedisError:
            raise
        except Exception as error:
            # Caught here so that RQ stores no traceback in Redis. The next sweep tries again.
            message = explain(error)
            if self._id == ORPHAN_SCAN_ID:
                log.debug("The scan for deleted projects failed: %s", message)
                return False
            with suppress(OSError):
                if _is_full(error) and self._memory:
                    Shelf(self._store, self._memory[0]).evict(0)
                if message != (self._store.read(Activity) or Activity()).error:
                    log.warning("Project %d: %s", self._id, message)
                self._store.report(doing="idle", error=message)
            return False

    def _run(self, check_lease: Callable[[], None]) -> bool:
        studio = self._studio = self._studio or Studio(self._settings)
        rounds, project = self._queues.rounds, studio.project(self._id)
        link = self._store.read(Link)
        if project is None or (link and link.uid != project.uid):
            self._forget_deleted_project(studio, link)
        if project is None or (parent := parent_uid(project)):
            self._memory = None
            self._store.clear()
            if project and parent:
                rounds.request(int(parent.partition(".")[0]))
            return False
        if self._memory is None or self._memory[0] != project.uid:
            follower = Follower(studio, self._settings, self._store)
            memory = Rounds(studio, self._settings, project.uid, self._store)
            self._memory = project.uid, follower, memory
        started_at = time.monotonic()
        # Label Studio saves a connection's state whenever the follower reads it.
        tasks = self._memory[2].prefetch_tasks()
        connected = self._memory[1].follow(project)
        if connected is None:
            self._memory = None
            return False
        events = rounds.event_count(self._id)

        def has_news() -> bool:
            return rounds.event_count(self._id) > events

        try:
            more = self._memory[2].advance(
                Turn(project, connected, check_lease, has_news, self._pass_on, started_at, tasks)
            )
        except OvertakenError:
            more = True
        if failure := (self._store.read(Activity) or Activity()).error:
            self._store.note(f"Recovered from: {failure}")
        self._store.report(error=None, **({} if more else {"doing": "idle"}))
        self._pass_on()
        return more

    def _forget_deleted_project(self, studio: Studio, link: Link | None) -> None:
        """Remove the texts of deleted projects from rule cards, pinned models and this store."""
        if link:
            self._redacted_uids.discard(link.uid)
            Shelf(self._store, link.uid).forget(None)
        for uid in redact_orphaned_projects(studio, self._redacted_uids):
            Shelf(self._store, uid).forget(None)
            self._redacted_uids.add(uid)
        # Last, because the sweep repeats this job for as long as the link exists.
        self._store.clear()

    def _pass_on(self) -> None:
        Orders(self._store).hand_out(self._queues.encoding)
        self._queues.publishing.request(self._id)


def _is_full(error: BaseException | None) -> bool:
    while error and not isinstance(error, OSError):
        error = error.__cause__
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
