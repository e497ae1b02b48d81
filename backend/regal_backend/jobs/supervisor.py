"""Keeps Redis and the workers running, and queues the work that no webhook announces."""

import logging
import os
import threading
import uuid
from collections.abc import Mapping
from contextlib import suppress
from types import TracebackType
from typing import Self

from filelock import FileLock, Timeout
from redis import RedisError

from regal_backend.jobs.orphan_scan import ORPHAN_SCAN_ID
from regal_backend.jobs.private_redis import server_program, socket_path
from regal_backend.jobs.queue import WORKER_VARIABLE, Channel, Jobs, Queues, connect_redis
from regal_backend.jobs.shards import Orders
from regal_backend.processes import Child, python_module
from regal_backend.records import RecordError
from regal_backend.settings import Settings
from regal_backend.store import ProjectStore, known_projects
from regal_core.machine import thread_count

log = logging.getLogger(__name__)

_TICK_SECONDS = 1
_REDIS_START_SECONDS = 10


class Supervisor:
    """`variables` are added to the environment from which the workers read their settings."""

    def __init__(
        self,
        settings: Settings,
        *,
        workers: bool = True,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        self._settings = settings
        self._variables = {"MODEL_DIR": str(settings.model_dir), **(variables or {})}
        # Neither library knows a container's limit. BLAS spins while it waits for a busy core, so
        # it leaves half of them to Label Studio and the encoder.
        threads = {"OMP": thread_count(), "OPENBLAS": max(1, thread_count() // 2)}
        for library, count in threads.items():
            name = f"{library}_NUM_THREADS"
            self._variables[name] = os.environ.get(name) or str(count)
        self._channels = list(Channel) if workers else []
        self._redis = connect_redis(settings, timeout=5)
        self._redis_lock: FileLock | None = None
        self._name = uuid.uuid4().hex
        self._projects: list[int] = []
        self._children: dict[str, Child] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        if self._settings.redis_url is None:
            lock = socket_path(self._settings.model_dir).with_suffix(".lock")
            self._redis_lock = FileLock(lock, thread_local=False)
            if not server_program():
                log.info("redis-server is not installed, so the queue runs on fakeredis.")
            self._keep_redis()
            for _ in range(_REDIS_START_SECONDS * 50):
                with suppress(RedisError):
                    self._redis.ping()
                    break
                self._stopping.wait(1 / 50)
        self._thread.start()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._stopping.set()
        self._thread.join()
        for child in reversed(self._children.values()):
            child.stop()
        if self._redis_lock:
            self._redis_lock.release(force=True)

    def _watch(self) -> None:
        trouble = None
        while not self._stopping.is_set():
            try:
                self._keep_redis()
                self._redis.ping()
                for channel in self._channels:
                    self._keep_worker(channel)
                self._queue_overdue_work()
                trouble = None
            except (RedisError, OSError) as error:
                if trouble != str(error):
                    log.warning("Jobs are waiting for Redis: %s", trouble := str(error))
            self._stopping.wait(_TICK_SECONDS)

    def _keep_redis(self) -> None:
        # Of several processes on one MODEL_DIR, the one with the lock runs Redis for all.
        with suppress(Timeout):
            if self._redis_lock and (self._redis_lock.is_locked or self._redis_lock.acquire(0)):
                path = str(socket_path(self._settings.model_dir))
                self._keep("redis", python_module("regal_backend.jobs.private_redis", path))

    def _keep_worker(self, channel: Channel) -> None:
        name, child = f"{self._name}-{channel}", self._children.get(channel)
        if child and not child.is_alive:
            child.stop()
            Jobs(self._redis, channel).release_all(name)
            self._note(f"The {channel} worker ended, and another took over its work.")
        command = python_module("regal_backend.jobs.worker", channel)
        self._keep(channel, command, {WORKER_VARIABLE: name})

    def _keep(self, name: str, command: list[str], own: Mapping[str, str] | None = None) -> None:
        if child := self._children.get(name):
            if child.is_alive:
                return
            child.stop()
            log.warning("The %s process ended. Starting another.", name)
        self._children[name] = Child(command, {**self._variables, **(own or {})})

    def _note(self, incident: str) -> None:
        for project_id in known_projects(self._settings.model_dir):
            with suppress(OSError, RecordError):
                ProjectStore(self._settings.model_dir, project_id).note(incident)

    def _queue_overdue_work(self) -> None:
        queues = Queues(self._redis)
        milliseconds = int(self._settings.sweep_seconds * 1000)
        sweeping = self._redis.set("regal:swept", 1, nx=True, px=milliseconds)
        if self._redis.set("regal:in-use", 1, nx=True) and self._projects:
            self._note("Redis was emptied or restarted. Its jobs were queued again.")
        earlier, self._projects = self._projects, known_projects(self._settings.model_dir)
        # A round finds out whether one that has vanished was disconnected, or lost its folder.
        for project_id in {*earlier} - {*self._projects}:
            queues.rounds.request(project_id)
        if self._channels and self._redis.set("regal:scanned", 1, nx=True, px=milliseconds):
            queues.rounds.request(ORPHAN_SCAN_ID)
        for project_id in self._projects:
            if sweeping:
                queues.rounds.request(project_id)
            queues.rounds.resume(project_id)
            queues.publishing.resume(project_id)
            Orders(ProjectStore(self._settings.model_dir, project_id)).hand_out(queues.encoding)
