"""An RQ worker for one channel. It never forks, so torch and the caches stay loaded."""

import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache, partial
from importlib import import_module
from typing import Protocol

from redis import RedisError
from rq import SimpleWorker
from rq.serializers import JSONSerializer

from regal_backend.jobs.queue import Channel, Jobs, Queues, Subject, connect_redis
from regal_backend.jobs.shards import run_shard
from regal_backend.logs import start_logging
from regal_backend.records import RecordError
from regal_backend.settings import Settings
from regal_backend.store import ProjectStore

log = logging.getLogger(__name__)

_PROJECTS_IN_MEMORY = 16
_WORKER_TTL = 30
"""In seconds. A short one lets `status` notice a worker that was killed."""
_NICENESS = {Channel.ROUND: 2, Channel.PUBLISH: 12, Channel.ENCODE: 19}
"""Label Studio and our server often share the processor, and people wait on those."""


class ProjectWork(Protocol):
    def run(self, check_lease: Callable[[], None]) -> bool:
        """Do a short stretch of work, and return whether more is left. Reports its own errors."""


def run_job(channel: str, subject: Subject) -> None:
    queues = _queues()
    # The supervisor reports a missing Redis. What was asked for is asked for again by the sweep.
    with suppress(RedisError):
        if isinstance(subject, str):
            project_id, name = subject.split("/")
            store = ProjectStore(Settings.load().model_dir, int(project_id))
            run_shard(store, name, queues.encoding, queues.rounds)
        else:
            jobs = queues.rounds if channel == Channel.ROUND else queues.publishing
            jobs.run(subject, partial(_run_project_work, jobs.channel, subject))


def _run_project_work(channel: Channel, project_id: int, check_lease: Callable[[], None]) -> bool:
    try:
        return _work(channel, project_id).run(check_lease)
    except RecordError as error:
        # An exception would leave the project dirty, and the job would be queued again at once.
        log.warning("Project %d: %s", project_id, error)
        return False


@cache
def _queues() -> Queues:
    return Queues(connect_redis(Settings.load(), timeout=10))


@lru_cache(_PROJECTS_IN_MEMORY)
def _work(channel: Channel, project_id: int) -> ProjectWork:
    if channel == Channel.ROUND:
        from regal_backend.jobs.train import Trainer

        return Trainer(Settings.load(), project_id, _queues())
    from regal_backend.jobs.publish import Publisher

    return Publisher(Settings.load(), project_id, _queues().rounds)


class _Worker(SimpleWorker):
    def _install_signal_handlers(self) -> None:
        # RQ would finish the job first. Any job can be cut short: the next one repeats it.
        signal.signal(signal.SIGTERM, self._end_now)

    def _end_now(self, number: int, frame: object) -> None:
        try:
            self.register_death()  # type: ignore[no-untyped-call]
        finally:
            os._exit(0)


def main(channel: Channel) -> None:
    start_logging()
    os.nice(_NICENESS[channel])
    redis = connect_redis(Settings.load(), timeout=None)
    try:
        queues = [Jobs(redis, channel).queue]
        if channel == Channel.ROUND and not queues[0].count:
            # While nobody waits. torch's optimisers import its compiler on first use.
            for name in ("regal_backend.jobs.train", "torch._dynamo"):
                import_module(name)
        worker = _Worker(
            queues, connection=redis, serializer=JSONSerializer, worker_ttl=_WORKER_TTL
        )
        # Jobs report their own errors. RQ would add a traceback for each lost connection.
        worker.work(logging_level="CRITICAL")
    except RedisError:
        # The supervisor reports a missing Redis, and starts a new worker when it is back.
        return


if __name__ == "__main__":
    main(Channel(sys.argv[1]))
