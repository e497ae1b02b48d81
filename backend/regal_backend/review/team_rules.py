"""A project's rules as the `regal rules` commands reach them, with or without a running server."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from regal_backend.connection.backends import Backends
from regal_backend.review.imports import is_withdrawn_later, news_to
from regal_backend.review.project_setup import find_rules_project, parent_uid
from regal_backend.review.rules_project import FILE_ORIGIN, RulesProject
from regal_backend.settings import ProjectOptions, Settings
from regal_backend.store import Link, ProjectStore
from regal_backend.studio.client import Studio, StudioError
from regal_backend.studio.label_config import parse_config
from regal_core.errors import RegalError
from regal_core.labels import unknown_label
from regal_core.rules.rule import Rule
from regal_core.rules.rules_file import RuleSet, header
from regal_core.rules.source import Source, Stamp


class TeamRules:
    def __init__(self, settings: Settings, project_id: int) -> None:
        studio = Studio(settings)
        project = studio.require_project(project_id)
        if parent := parent_uid(project):
            project = studio.require_project(int(parent.partition(".")[0]))
        holder = find_rules_project(studio, project, None)
        if holder is None:
            raise RegalError(
                f"Project {project.id} has no rules project. "
                f"Run: regal connect --project {project.id}"
            )
        link = ProjectStore(settings.model_dir, project.id).read(Link)
        ours = Backends.read(studio, settings, project, link).ours
        options = ProjectOptions.read(ours["extra_params"] if ours else None, settings)
        self.labels = parse_config(project.fields["label_config"], options.control).labels
        self._studio, self._connection = studio, ours
        self._rules = RulesProject(studio, holder)
        self._review = self._rules.read(self.labels)

    def rule_set(self) -> RuleSet:
        return self._review.rule_set

    def sources(self) -> list[Source]:
        return self._review.library.sources

    def add_query(self, query: str, label: str, stamp: Stamp, say: Callable[[str], None]) -> None:
        if label not in self.labels:
            raise RegalError(unknown_label(label, self.labels))
        rule = replace(Rule.of(query, label, self._review.library), stamp=stamp)
        self.add(RuleSet([rule]), say, dry_run=False, origin="From a search in the report")

    def add(
        self,
        found: RuleSet,
        say: Callable[[str], None],
        dry_run: bool,
        origin: str = FILE_ORIGIN,
    ) -> None:
        new = news_to(self._review, found)
        if new and not dry_run:
            self._rules.add_imported(new, self.labels, origin)
            # An import into the rules project sends us no webhook. A backend that is down
            # finds the rules by its sweep.
            with suppress(StudioError):
                if self._connection:
                    self._studio.request("POST", f"api/ml/{self._connection['id']}/train", body={})
        for item in new:
            verb = "Would add" if dry_run else "Added"
            say(f"{verb} {item if isinstance(item, Rule) else header(item)}")
        for rule in found.rules:
            if is_withdrawn_later(self._review, rule) and self._review.is_withdrawn(rule):
                say(f"Skipped {rule}, which was withdrawn later. `regal rules add` restores it.")
        if not new:
            say("The project has all of it already, or newer.")
