"""`/metrics`: requests to this process, and the state of the queues and of each project."""

import time
from collections.abc import Iterator
from contextlib import suppress

from flask import Flask, Response, g, request
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from redis import RedisError

from regal_backend.jobs.queue import Channel, Jobs, connect_redis
from regal_backend.jobs.shards import Orders
from regal_backend.records import RecordError
from regal_backend.settings import Settings
from regal_backend.store import Activity, Assessed, ProjectStore, known_projects

_OF_A_PROJECT = {
    "error": "1 if the last round failed.",
    "shards_waiting": "Shards that are still to be encoded or parsed.",
    "tasks": "Tasks in the project.",
    "rules": "Accepted rules.",
    "annotations": "Annotated tasks.",
    "round_seconds": "How long the latest model took.",
    "trained_timestamp_seconds": "When the latest model was trained.",
    "quality_ratio": "The estimated accuracy or F1.",
}


def add_metrics(app: Flask, settings: Settings) -> None:
    registry = CollectorRegistry()
    registry.register(_State(settings))
    seconds = Histogram(
        "regal_request_seconds", "Time to answer.", ["endpoint", "status"], registry=registry
    )

    @app.before_request
    def start() -> None:
        g.started = time.perf_counter()

    @app.after_request
    def finish(response: Response) -> Response:
        own = seconds.labels(request.endpoint or "unknown", response.status_code)
        own.observe(time.perf_counter() - g.started)
        return response

    @app.route("/metrics")
    def metrics() -> Response:
        return Response(generate_latest(registry), content_type=CONTENT_TYPE_LATEST)


class _State(Collector):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield from self._queues()
        families = {
            name: GaugeMetricFamily(f"regal_project_{name}", meaning, labels=["project"])
            for name, meaning in _OF_A_PROJECT.items()
        }
        for project_id in known_projects(self._settings.model_dir):
            store = ProjectStore(self._settings.model_dir, project_id)
            for name, value in _read_project_metrics(store).items():
                families[name].add_metric([str(project_id)], value)
        yield from families.values()

    def _queues(self) -> Iterator[GaugeMetricFamily]:
        waiting = GaugeMetricFamily("regal_jobs_waiting", "Queued jobs.", labels=["queue"])
        workers = GaugeMetricFamily("regal_workers", "Running workers.", labels=["queue"])
        redis, is_up = connect_redis(self._settings, timeout=1), False
        with suppress(RedisError):
            for jobs in (Jobs(redis, channel) for channel in Channel):
                waiting.add_metric([jobs.channel], jobs.queue.count)
                workers.add_metric([jobs.channel], jobs.worker_count())
            is_up = True
        yield GaugeMetricFamily("regal_redis_up", "1 if Redis answers.", value=is_up)
        yield from (waiting, workers)


def _read_project_metrics(store: ProjectStore) -> dict[str, float]:
    try:
        return _figures(store)
    except RecordError:
        return {"error": 1}


def _figures(store: ProjectStore) -> dict[str, float]:
    activity, assessed = store.read(Activity) or Activity(), store.read(Assessed)
    found = {"error": float(bool(activity.error)), "shards_waiting": len(Orders(store).names)}
    if model := store.latest():
        found |= {"tasks": model.tasks, "rules": model.rules, "annotations": model.annotations}
        found["round_seconds"] = model.seconds
        found["trained_timestamp_seconds"] = model.trained_at.timestamp()
    if assessed and assessed.findings.quality:
        found["quality_ratio"] = assessed.findings.quality.value
    return found
