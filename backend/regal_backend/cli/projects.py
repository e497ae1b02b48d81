"""The commands that act on a Label Studio project."""

import json
import time
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from regal_backend.cli import options
from regal_backend.cli.terminal import remark
from regal_core.errors import RegalError

if TYPE_CHECKING:
    from regal_backend.settings import Settings
    from regal_backend.store import Current, ProjectStore

_DRY_RUN = "Dry run: nothing was changed, and any change that is needed is listed above."
_NO_WORKER_SECONDS = 10


def connect(
    project: options.ProjectId, rules: options.Rules = None, dry_run: options.DryRun = False
) -> None:
    """Set up a project's connection, webhooks and rules project. Safe to repeat."""
    from regal_backend.connection.commands import connect_project
    from regal_backend.settings import Settings

    connect_project(Settings.load(), project, rules or [], print, dry_run=dry_run)
    if dry_run:
        print(_DRY_RUN)


def disconnect(project: options.ProjectId, dry_run: options.DryRun = False) -> None:
    """Remove the connection and restore the project's settings. The rules stay."""
    from regal_backend.connection.commands import disconnect_project
    from regal_backend.settings import Settings

    disconnect_project(Settings.load(), project, print, dry_run=dry_run)
    if dry_run:
        print(_DRY_RUN)


def train(
    project: options.AnyProject = None,
    wait: Annotated[bool, Option(help="Wait for the round, and print the status.")] = True,
) -> None:
    """Run a round now."""
    from regal_backend.settings import Settings
    from regal_backend.status import NOTHING_CONNECTED, project_status, status_text
    from regal_backend.store import known_projects

    settings = Settings.load()
    chosen = [project] if project else known_projects(settings.model_dir)
    if not chosen:
        raise RegalError(NOTHING_CONNECTED)
    _run_rounds(settings, chosen, wait)
    if not wait:
        return
    reports = [project_status(settings, project_id) for project_id in chosen]
    print("\n\n".join(map(status_text, reports)))
    if any(report.error for report in reports):
        raise Exit(1)


def status(project: options.AnyProject = None, as_json: options.AsJson = False) -> None:
    """Show each project's model, what is running, and how far stored predictions are behind."""
    from regal_backend.settings import Settings
    from regal_backend.status import NOTHING_CONNECTED, project_status, status_text
    from regal_backend.store import known_projects

    settings = Settings.load()
    chosen = [project] if project else known_projects(settings.model_dir, connected_only=False)
    reports = [project_status(settings, project_id) for project_id in chosen]
    if as_json:
        print(json.dumps([report.model_dump(mode="json") for report in reports], indent=2))
    elif reports:
        print("\n\n".join(map(status_text, reports)))
    else:
        remark(NOTHING_CONNECTED)


def doctor(project: options.AnyProject = None) -> None:
    """Find what stands between Label Studio and this backend, and say how to put it right."""
    from regal_backend.doctor import examine
    from regal_backend.settings import Settings

    healthy = True
    for finding in examine(Settings.load(), project):
        print(f"{finding.level:<5} {finding.message}", flush=True)
        healthy &= finding.level != "FAIL"
    if not healthy:
        raise Exit(1)


def served(settings: Settings, project_id: int) -> tuple[ProjectStore, Current]:
    from regal_backend.status import not_connected
    from regal_backend.store import Link, ProjectStore

    store = ProjectStore(settings.model_dir, project_id)
    if model := store.current():
        return store, model
    if store.read(Link):
        raise RegalError(f"Project {project_id} has no model yet. See: regal status")
    raise not_connected(settings, project_id)


def caught_up(settings: Settings, project_id: int) -> tuple[ProjectStore, Current]:
    """As `served`, after a round that takes in the newest answers, if one can be had."""
    from regal_backend.store import Activity

    store, _ = served(settings, project_id)
    try:
        _run_rounds(settings, [project_id], wait=True)
        problem = (store.read(Activity) or Activity()).error
    except RegalError as error:
        problem = str(error)
    if problem:
        remark(f"Answers given since the last round are missing. {problem}")
    return served(settings, project_id)


def _run_rounds(settings: Settings, project_ids: list[int], wait: bool) -> None:
    from redis import RedisError

    from regal_backend.jobs.queue import NO_REDIS, Channel, Jobs, connect_redis

    rounds = Jobs(connect_redis(settings, timeout=5), Channel.ROUND)
    try:
        tickets = {project_id: rounds.request(project_id) for project_id in project_ids}
        patience = time.monotonic() + _NO_WORKER_SECONDS
        while wait and not all(rounds.has_served(*ticket) for ticket in tickets.items()):
            if time.monotonic() > patience and not rounds.worker_count():
                raise RegalError("The round is queued, but no worker runs. Start `regal worker`.")
            time.sleep(0.1)
    except RedisError:
        raise RegalError(NO_REDIS) from None
