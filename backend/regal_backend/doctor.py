"""The checks behind `regal doctor`. Each failure comes with its remedy, and nothing is changed."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from redis import RedisError

from regal_backend.annotation_summary import get_annotation_report
from regal_backend.connection import webhooks
from regal_backend.connection.backends import Backends
from regal_backend.connection.probe import obstacle
from regal_backend.connection.wiring import shows_ours, what_shows
from regal_backend.jobs.queue import NO_REDIS, Channel, Jobs, connect_redis
from regal_backend.review.project_setup import find_rules_project, parent_uid
from regal_backend.server.access import is_loopback
from regal_backend.settings import ProjectOptions, Settings
from regal_backend.store import Activity, Link, ProjectStore, backend_url, known_projects
from regal_backend.studio.client import Project, Studio, StudioError
from regal_backend.studio.label_config import parse_config
from regal_core.encoder.text_encoder import shared_encoder
from regal_core.errors import RegalError
from regal_core.options import ENGLISH_ENCODER


class Finding(NamedTuple):
    level: Literal["ok", "note", "FAIL"]
    message: str


def examine(settings: Settings, project_id: int | None) -> Iterator[Finding]:
    for checks in (_queue(settings), _label_studio(settings, project_id), _machine(settings)):
        yield from _until_error(checks)


def _until_error(checks: Iterator[Finding]) -> Iterator[Finding]:
    try:
        yield from checks
    except RegalError as error:
        yield Finding("FAIL", str(error))


def _queue(settings: Settings) -> Iterator[Finding]:
    try:
        workers = Jobs(connect_redis(settings, timeout=3), Channel.ROUND).worker_count()
    except RedisError:
        raise RegalError(NO_REDIS) from None
    if not workers:
        raise RegalError("Redis answers, but no worker runs. Start `regal worker`.")
    yield Finding("ok", "Redis answers, and a worker is running.")


def _machine(settings: Settings) -> Iterator[Finding]:
    folder = next(
        path for path in (settings.model_dir, *settings.model_dir.parents) if path.exists()
    )
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise RegalError(f"Cannot write in {folder}. Set MODEL_DIR to a folder that you own.")
    name = settings.chosen_encoder or ENGLISH_ENCODER
    yield Finding("ok", f"The encoder {name} runs on {shared_encoder(name).network.description}.")


def _label_studio(settings: Settings, project_id: int | None) -> Iterator[Finding]:
    studio = Studio(settings)
    try:
        projects = [project for project in studio.projects() if not parent_uid(project)]
    except StudioError as error:
        if (
            error.status == 0
            and _in_container()
            and is_loopback(urlsplit(studio.url).hostname or "")
        ):
            raise RegalError(
                f"{error} Inside this container, localhost is the container. Use Label Studio's "
                "service name, as in http://label-studio:8080, or http://host.docker.internal:8080."
            ) from None
        raise
    yield Finding("ok", f"Label Studio at {studio.url} accepts the token.")
    connected = known_projects(settings.model_dir)
    chosen = [project for project in projects if project.id in connected]
    for project in [studio.require_project(project_id)] if project_id else chosen:
        for level, message in _until_error(_project(studio, settings, project)):
            yield Finding(level, f"Project {project.id}: {message}")
    if project_id or chosen:
        return
    if not projects:
        raise RegalError("Label Studio has no project yet. Create one, and import its texts.")
    yield _reach(studio, settings, projects[0], backend_url(settings))
    yield Finding("note", "No project is connected. Check one with: regal doctor --project ID")


def _reach(studio: Studio, settings: Settings, project: Project, url: str) -> Finding:
    if problem := obstacle(studio, settings, project.id, url):
        return Finding("FAIL", problem)
    return Finding("ok", f"Label Studio reaches the backend at {url}.")


def _project(studio: Studio, settings: Settings, project: Project) -> Iterator[Finding]:
    store = ProjectStore(settings.model_dir, project.id)
    backends = Backends.read(studio, settings, project, store.read(Link))
    ours, reconnect = backends.ours, f"Run: regal connect --project {project.id}"
    url = ours["url"].rstrip("/") if ours else backend_url(settings)
    if ours and ours["state"] == "DI":
        # The backend may have moved, so see whether connecting again would work.
        url = backend_url(settings)
    yield _reach(studio, settings, project, url)
    options = ProjectOptions.read(ours["extra_params"] if ours else None, settings)
    config = parse_config(project.fields["label_config"], options.control, options.question)
    yield from (Finding("ok", line) for line in config.describe_controls())
    yield from (Finding("note", reason) for reason in config.left_out)
    if ours is None:
        raise RegalError(f"It is not connected. {reconnect}")
    if ours["state"] in ("DI", "ER"):
        raise RegalError(f"Its model at {ours['url']} is {ours['readable_state']}. {reconnect}")

    holder = find_rules_project(studio, project, None)
    for target in (project, holder):
        if target is None:
            raise RegalError(f"It has no rules project. {reconnect}")
        wanted = webhooks.wanted_webhook(settings, target.id, project.id, url)
        hooks = webhooks.our_webhooks(studio, target.id, url)
        if not any(webhooks.is_set_up(hook, wanted) for hook in hooks):
            raise RegalError(f"Our webhook in project {target.id} is missing or off. {reconnect}")
    yield Finding("ok", "Its webhooks and rules project are in place.")
    yield Finding("ok" if shows_ours(project, backends) else "FAIL", what_shows(project, backends))
    if project.fields["start_training_on_annotation_update"]:
        yield Finding("note", f'"Start model training on submission" slows submits. {reconnect}')
    activity = store.read(Activity) or Activity()
    yield from (Finding("note", note) for note in activity.notes if note not in config.left_out)
    if annotations := get_annotation_report(settings, project.id):
        level: Literal["ok", "note"] = "note" if annotations.unreadable else "ok"
        yield Finding(level, f"Annotations: {annotations.format_counts()}")
        yield from (Finding("note", line) for line in annotations.format_unreadable())
    if activity.error:
        raise RegalError(f"The last round failed. {activity.error}")


def _in_container() -> bool:
    markers = (Path("/.dockerenv"), Path("/run/.containerenv"))
    return any(path.exists() for path in markers) or "KUBERNETES_SERVICE_HOST" in os.environ
