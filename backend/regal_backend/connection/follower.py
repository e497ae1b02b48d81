"""Keeps the backend in step with a project's connection, however that was made or removed."""

import logging
import time
from dataclasses import dataclass, replace

from regal_backend.connection.backends import Backends
from regal_backend.connection.probe import webhook_obstacle
from regal_backend.connection.wiring import Wiring, what_shows
from regal_backend.review.project_setup import link_report
from regal_backend.settings import ProjectOptions, Settings
from regal_backend.store import Link, ProjectStore, report_url
from regal_backend.studio.client import Project, Studio, StudioError

log = logging.getLogger(__name__)

_RELIST_SECONDS = 300
_SAVE_SECONDS = (0.5, 1, 2)
"""Label Studio calls /setup to check a new connection before it saves it."""


@dataclass(frozen=True)
class Connected:
    options: ProjectOptions
    rules_project: Project
    notes: list[str]


class Follower:
    def __init__(self, studio: Studio, settings: Settings, store: ProjectStore) -> None:
        self._studio = studio
        self._settings = settings
        self._store = store
        self._hooked: tuple[str, str] | None = None
        self._listed: Backends | None = None
        self._listed_at = 0.0

    def follow(self, project: Project) -> Connected | None:
        """Finish connecting, or finish disconnecting and return None."""
        link = self._store.read(Link)
        wiring = Wiring(
            self._studio,
            self._settings,
            project,
            lambda change: log.info("Project %d: %s", project.id, change),
        )
        with wiring.lock():
            backends = self._find(project, link)
            if backends.ours is None:
                if link:
                    wiring.disconnect(backends, link.url)
                self._store.clear()
                return None
            return self._connect(wiring, backends, link)

    def _find(self, project: Project, link: Link | None) -> Backends:
        # Listing makes Label Studio call every backend, and a slow one would hold up the round.
        last = self._listed
        if link and last and last.ours and time.monotonic() < self._listed_at + _RELIST_SECONDS:
            ours = self._studio.find(f"api/ml/{last.ours['id']}")
            if ours and all(ours[field] == last.ours[field] for field in ("created_at", "url")):
                return replace(last, ours=ours)
        backends = Backends.read(self._studio, self._settings, project, link)
        for seconds in () if link else _SAVE_SECONDS:
            if backends.ours is None:
                time.sleep(seconds)
                backends = Backends.read(self._studio, self._settings, project)
        self._listed, self._listed_at = backends, time.monotonic()
        return backends

    def _connect(self, wiring: Wiring, backends: Backends, link: Link | None) -> Connected:
        project, ours = wiring.project, backends.ours
        holder = wiring.rules_project(link.rules_project_id if link else None)
        assert ours
        assert holder
        url = ours["url"].rstrip("/")
        # Once a process too, since the password that signs them may have changed.
        notes = []
        if link is None or self._hooked != (url, holder.uid):
            try:
                wiring.set_webhooks(holder, url)
                self._hooked = (url, holder.uid)
            except StudioError:
                if not (problem := webhook_obstacle(self._studio, project.id, url)):
                    raise
                notes.append(f"With no webhooks, changes wait for the next sweep. {problem}")
        options = ProjectOptions.read(ours["extra_params"], self._settings)
        link_report(self._studio, holder, report_url(self._settings, url, project.id))
        # Only for a new connection: after that, the settings are the project's own to change.
        if not wiring.has_set_up(backends):
            fresh = self._studio.require_project(project.id)
            replace(wiring, project=fresh).show_predictions(backends, options)
            project = self._studio.require_project(project.id)
        wiring.record(backends, holder, url, options)
        return Connected(options, holder, [what_shows(project, backends), *notes])
