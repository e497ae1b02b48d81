"""The changes that connecting and disconnecting make in Label Studio. All are safe to repeat."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from filelock import FileLock

from regal_backend.connection import webhooks
from regal_backend.connection.backends import Backends
from regal_backend.locks import create_lock, create_publishing_lock
from regal_backend.review.project_setup import create_rules_project, find_rules_project, rules_title
from regal_backend.review.rules_project import RulesProject
from regal_backend.review.seeding import import_seeds
from regal_backend.settings import ProjectOptions, Settings
from regal_backend.store import ChangedSettings, Link, ProjectStore, Records, kept
from regal_backend.studio.client import UNCERTAINTY_SAMPLING, Project, Studio
from regal_backend.studio.lists import our_tabs
from regal_core.rules.rules_file import RuleSet

_SETTING_NAMES = {
    "show_collab_predictions": "Use predictions to prelabel tasks",
    "model_version": "Predictions to show",
    "evaluate_predictions_automatically": "Retrieve predictions when loading a task",
    "start_training_on_annotation_update": "Start model training on annotation submission",
    "sampling": "Task sampling",
}


@dataclass(frozen=True)
class Wiring:
    """Each change is told to `announce`, and then made unless this is a `dry_run`."""

    studio: Studio
    settings: Settings
    project: Project
    announce: Callable[[str], None]
    dry_run: bool = False

    @property
    def kept(self) -> Records:
        return kept(self.settings.model_dir, self.project.uid)

    def lock(self) -> FileLock:
        """`regal connect` and the job that its first /setup queues would both create things."""
        return create_lock(self.settings.model_dir, str(self.project.id))

    def rules_project(self, last_id: int | None = None) -> Project | None:
        """None only in a dry run."""
        found = find_rules_project(self.studio, self.project, last_id)
        return found or self._change(
            f'Create the project "{rules_title(self.project)}".',
            partial(create_rules_project, self.studio, self.project),
        )

    def import_rules(self, holder: Project | None, found: RuleSet, labels: Sequence[str]) -> None:
        target = RulesProject(self.studio, holder) if holder else None
        import_seeds(target, self.kept, found, labels, self.announce, dry_run=self.dry_run)

    def set_webhooks(self, holder: Project | None, url: str) -> None:
        for project, name in ((self.project, "the project"), (holder, "the rules project")):
            if project is None:
                self.announce(f"Add a webhook to {name}.")
                continue
            wanted = webhooks.wanted_webhook(self.settings, project.id, self.project.id, url)
            hooks = webhooks.our_webhooks(self.studio, project.id, url)
            if not hooks:
                add = partial(self.studio.post, "api/webhooks/", wanted)
                self._change(f"Add a webhook to {name}.", add)
            elif not webhooks.is_set_up(hooks[0], wanted):
                update = partial(self.studio.patch, f"api/webhooks/{hooks[0]['id']}/", wanted)
                self._change(f"Update our webhook in {name}.", update)
            self._remove_webhooks(hooks[1:])

    def add_backend(self, backends: Backends, url: str) -> Any:
        """The connection, or None in a dry run that would have added it."""
        user, password = self.settings.basic_auth_user, self.settings.password
        fields: dict[str, Any] = {"project": self.project.id, "url": url, "title": backends.title}
        if password:
            login = {"basic_auth_user": user, "basic_auth_pass": password}
            fields |= {"auth_method": "BASIC_AUTH", **login}
        ours = backends.ours
        if ours is None:
            add = partial(self.studio.post, "api/ml/", fields)
            return self._change(f'Connect the model "{backends.title}" at {url}.', add)
        if ours["state"] in ("DI", "ER") or ours["url"].rstrip("/") != url:
            update = partial(self.studio.patch, f"api/ml/{ours['id']}", fields)
            again = f'Connect the model "{backends.title}" again, at {url}.'
            return self._change(again, update) and self.studio.get(f"api/ml/{ours['id']}")
        return ours

    def show_predictions(self, backends: Backends, options: ProjectOptions) -> None:
        """Set the project to prefill from us, and keep what it was set to."""
        if backends.rival:
            return
        sampling = UNCERTAINTY_SAMPLING if options.sets_order else self._setting("sampling")
        # The two that are turned off would make annotators wait for work done in the background.
        values = (True, backends.title, False, False, sampling)
        wanted = dict(zip(_SETTING_NAMES, values, strict=True))
        changes = {name: value for name, value in wanted.items() if self._setting(name) != value}
        if backends.ours and not self.dry_run:
            earlier = self.kept.read(ChangedSettings) or ChangedSettings()
            before = {name: self._setting(name) for name in changes}
            # Written first, so that a crash cannot lose the old values.
            record = ChangedSettings(before=earlier.before | before, after=earlier.after | changes)
            self.kept.write(record)
            self._set(changes)
            self.kept.write(record.model_copy(update={"connection": backends.ours["created_at"]}))
        else:
            self._set(changes)

    def record(
        self, backends: Backends, holder: Project, url: str, options: ProjectOptions
    ) -> None:
        """Mark the project as connected, under MODEL_DIR."""
        chosen = options.store_predictions
        link = Link(
            uid=self.project.uid,
            title=self.project.fields["title"],
            connection_title=backends.title,
            url=url,
            rules_project_id=holder.id,
            stores_predictions=backends.rival is None if chosen is None else chosen,
        )
        ProjectStore(self.settings.model_dir, self.project.id).write(link)

    def has_set_up(self, backends: Backends) -> bool:
        """Whether `show_predictions` has nothing left to do for this connection."""
        record = self.kept.read(ChangedSettings) or ChangedSettings()
        created = backends.ours["created_at"] if backends.ours else None
        return backends.rival is not None or record.connection == created

    def disconnect(self, backends: Backends, url: str) -> None:
        """Remove the connection and our webhooks, and put back the settings that we changed."""
        changed = self.kept.read(ChangedSettings) or ChangedSettings()
        # A setting that someone has changed since is theirs. Removing a model blanks its name.
        restored = {
            name: changed.before[name]
            for name, value in changed.after.items()
            if self._setting(name) in (value, "")
        }
        if ours := backends.ours:
            remove = partial(self.studio.delete, f"api/ml/{ours['id']}")
            self._change(f'Remove the model "{ours["title"]}".', remove)
        holder = find_rules_project(self.studio, self.project, None)
        for project in filter(None, (self.project, holder)):
            self._remove_webhooks(webhooks.our_webhooks(self.studio, project.id, url))
        for tab in our_tabs(self.studio, self.project.id):
            remove = partial(self.studio.delete, f"api/dm/views/{tab['id']}/")
            self._change(f'Remove the tab "{tab["data"]["title"]}".', remove)
        version = restored.get("model_version")
        if version and version not in self._versions(backends):
            del restored["model_version"]
        self._set({name: value for name, value in restored.items() if self._setting(name) != value})
        if not self.dry_run:
            self.kept.remove(ChangedSettings)
        store = ProjectStore(self.settings.model_dir, self.project.id)
        with create_publishing_lock(store):
            self._restore_predictions(store)
            if not self.dry_run:
                store.clear()

    def _restore_predictions(self, store: ProjectStore) -> None:
        # Imported here because it loads the learners, which connecting does not need.
        from regal_backend.connection.restoration import restore_predictions

        link, current = store.read(Link), store.current(self.project.uid)
        if link and current:
            title = link.connection_title
            restore_predictions(self.studio, store, current, title, self.announce, self.dry_run)

    def _versions(self, backends: Backends) -> set[str]:
        """What "Predictions to show" can be set to."""
        path = f"api/projects/{self.project.id}/model-versions/"
        return {*self.studio.get(path), *(item["title"] for item in backends.others)}

    def _setting(self, name: str) -> Any:
        value = self.project.fields[name]
        return "" if value is None else value

    def _set(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            old, new = json.dumps(self._setting(name)), json.dumps(value)
            self.announce(f'Change "{_SETTING_NAMES[name]}" from {old} to {new}.')
        if values and not self.dry_run:
            self.studio.patch(f"api/projects/{self.project.id}/", values)

    def _remove_webhooks(self, hooks: Sequence[Any]) -> None:
        for hook in hooks:
            remove = partial(self.studio.delete, f"api/webhooks/{hook['id']}/")
            self._change(f"Remove our webhook from project {hook['project']}.", remove)

    def _change(self, description: str, make: Callable[[], Any]) -> Any:
        self.announce(description)
        return None if self.dry_run else make()


def shows_ours(project: Project, backends: Backends) -> bool:
    is_chosen = project.fields["model_version"] == backends.title
    return is_chosen and project.fields["show_collab_predictions"] and not backends.rival


def what_shows(project: Project, backends: Backends) -> str:
    """Which predictions annotators get, given the project's settings."""
    if rival := backends.rival:
        return (
            f'Label Studio asks only a project\'s first model, so "{rival["title"]}" keeps '
            "prefilling tasks and REGAL only suggests rules. Remove that model to see REGAL's "
            'labels, or add {"store_predictions": true} to REGAL\'s extra params.'
        )
    if backends.ours and backends.ours["state"] in ("DI", "ER"):
        return (
            f"Label Studio gets no answer from the model at {backends.ours['url']}, so tasks open "
            f"with no prediction. Run: regal doctor --project {project.id}"
        )
    shown = project.fields["model_version"]
    if not shows_ours(project, backends):
        return (
            f"Tasks open with {f'the predictions named {shown!r}' if shown else 'no prediction'}. "
            f"To show REGAL's, run: regal connect --project {project.id}"
        )
    return "Tasks open with REGAL's prediction. Annotations and other predictions are untouched."
