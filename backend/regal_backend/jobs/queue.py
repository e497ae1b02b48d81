"""What is in Redis: RQ's queues, a dirty counter and a lease for each project, and nothing else.

An event only raises the counter, so any number of events during a job cause exactly one more.
"""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from itertools import islice

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.exceptions import LockError
from redis.retry import Retry
from rq import Queue, Worker
from rq.serializers import JSONSerializer

from regal_backend.jobs.private_redis import socket_path
from regal_backend.settings import Settings, SettingsError

NO_REDIS = "Cannot reach Redis. Start `regal serve` with this MODEL_DIR, or check REDIS_URL."

WORKER_VARIABLE = "REGAL_WORKER_NAME"
"""A supervisor names each worker, to tell its leases by."""

Subject = int | str
"""A project, or one shard of a project."""

_LEASE_SECONDS = 15
_QUEUED_SECONDS = 30
"""A worker can die between taking a job and starting it. A doubled job finds nothing to do."""
_QUIET_SECONDS = 0.1
_LONGEST_DEBOUNCE_SECONDS = 1.0


class Channel(StrEnum):
    """Each has its own queue and worker, so that nothing else holds up a round."""

    ROUND = "round"
    ENCODE = "encode"
    PUBLISH = "publish"


class LeaseLostError(Exception):
    """Another worker may have the project by now."""


def connect_redis(settings: Settings, timeout: float | None) -> Redis:
    url = settings.redis_url.get_secret_value() if settings.redis_url else None
    try:
        return Redis.from_url(
            url or f"unix://{socket_path(settings.model_dir)}",
            socket_timeout=timeout,
            socket_connect_timeout=timeout,
            retry=Retry(NoBackoff(), 1),
        )
    except ValueError:
        raise SettingsError("Bad setting: REDIS_URL must look like redis://host:6379/0.") from None


class Jobs:
    def __init__(self, redis: Redis, channel: Channel) -> None:
        self._redis = redis
        self.channel = channel
        self.queue = Queue(f"regal-{channel}", connection=redis, serializer=JSONSerializer)

    def request(self, project_id: int) -> int:
        """Mark the project dirty. Returns a ticket for `has_served`."""
        ticket = int(self._redis.incr(self._key(project_id, "dirty")))
        self._enqueue(project_id)
        return ticket

    def has_served(self, project_id: int, ticket: int) -> bool:
        """A Redis that has been emptied meanwhile has forgotten the ticket, and it is renewed."""
        if self.event_count(project_id) < ticket:
            self._redis.incrby(self._key(project_id, "dirty"), ticket)
            self._enqueue(project_id)
        return self._counter(project_id, "done") >= ticket

    def is_dirty(self, project_id: int) -> bool:
        return self._counter(project_id, "dirty") != self._counter(project_id, "done")

    def event_count(self, project_id: int) -> int:
        return self._counter(project_id, "dirty")

    def is_running(self, subject: Subject) -> bool:
        return bool(self._redis.exists(self._key(subject, "lease")))

    def worker_count(self) -> int:
        return len(Worker.all(queue=self.queue, serializer=JSONSerializer))

    def offer(self, subjects: Iterable[str]) -> None:
        """Queue a job for the first of these that nobody is working on, one for each worker."""
        free = (subject for subject in subjects if not self.is_running(subject))
        for subject in islice(free, max(1, Worker.count(queue=self.queue))):
            self._enqueue(subject)

    def postpone(self, subject: str) -> None:
        self._redis.set(self._key(subject, "queued"), 1, ex=_QUEUED_SECONDS)

    def release_all(self, worker: str) -> None:
        """A worker that is known to be dead need not be waited for."""
        for key in self._redis.scan_iter(self._key("*", "*")):
            is_its_lease = key.endswith(b":lease") and self._redis.get(key) == worker.encode()
            # It may also have taken a job and not begun it.
            if is_its_lease or key.endswith(b":queued"):
                self._redis.delete(key)

    def resume(self, project_id: int) -> None:
        """Queue a job if events are waiting for one, as they are after a worker died."""
        if self.is_dirty(project_id) and not self.is_running(project_id):
            self._enqueue(project_id)

    def run(self, project_id: int, work: Callable[[Callable[[], None]], bool]) -> None:
        """Serve the waiting events, unless another worker is at it.

        `work` gets a check that raises if the lease is lost, and returns whether more is left.
        """
        with self.lease(project_id) as check_lease:
            if check_lease is None or not self.is_dirty(project_id):
                return
            seen = self._debounced(project_id)
            with suppress(LeaseLostError):
                if work(check_lease):
                    self._redis.incr(self._key(project_id, "dirty"))
                self._redis.set(self._key(project_id, "done"), seen)
        self.resume(project_id)

    def _enqueue(self, subject: Subject) -> None:
        if self._redis.set(self._key(subject, "queued"), 1, nx=True, ex=_QUEUED_SECONDS):
            self.queue.enqueue(
                "regal_backend.jobs.worker.run_job",
                self.channel.value,
                subject,
                job_timeout=-1,
                result_ttl=0,
                failure_ttl=3600,
            )

    def _debounced(self, project_id: int) -> int:
        deadline = time.monotonic() + _LONGEST_DEBOUNCE_SECONDS
        before, now = None, self._counter(project_id, "dirty")
        while before != now and time.monotonic() < deadline:
            time.sleep(_QUIET_SECONDS)
            before, now = now, self._counter(project_id, "dirty")
        return now

    @contextmanager
    def lease(self, subject: Subject) -> Iterator[Callable[[], None] | None]:
        """Yields a check that raises if it is lost, or None if another worker has it."""
        # Cleared first: whoever holds the lease can then queue the job that this one gives up.
        self._redis.delete(self._key(subject, "queued"))
        lock = self._redis.lock(self._key(subject, "lease"), _LEASE_SECONDS, thread_local=False)
        if not lock.acquire(blocking=False, token=os.environ.get(WORKER_VARIABLE)):
            yield None
            return
        finished = threading.Event()

        def renew() -> None:
            try:
                lock.reacquire()
            except LockError, RedisError:
                raise LeaseLostError from None

        def keep_renewing() -> None:
            while not finished.wait(_LEASE_SECONDS / 5):
                with suppress(LeaseLostError):
                    renew()

        threading.Thread(target=keep_renewing, daemon=True).start()
        try:
            yield renew
        finally:
            finished.set()
            with suppress(LockError):
                lock.release()

    def _counter(self, project_id: int, name: str) -> int:
        return int(self._redis.get(self._key(project_id, name)) or 0)

    def _key(self, subject: Subject, name: str) -> str:
        return f"regal:{self.channel}:{subject}:{name}"


class Queues:
    def __init__(self, redis: Redis) -> None:
        self.rounds = Jobs(redis, Channel.ROUND)
        self.encoding = Jobs(redis, Channel.ENCODE)
        self.publishing = Jobs(redis, Channel.PUBLISH)
