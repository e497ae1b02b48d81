"""What `regal connect` and `regal disconnect` do."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from regal_backend.connection.backends import Backends, same_address
from regal_backend.connection.probe import obstacle
from regal_backend.connection.wiring import Wiring, what_shows
from regal_backend.review.project_setup import parent_uid
from regal_backend.settings import ProjectOptions, Settings
from regal_backend.store import ChangedSettings, Link, ProjectStore, backend_url, report_url
from regal_backend.studio.client import Project, Studio
from regal_backend.studio.label_config import parse_config
from regal_core.errors import RegalError
from regal_core.rules.rules_file import RuleSet, read_rule_set


def connect_project(
    settings: Settings,
    project_id: int,
    rule_files: Sequence[Path],
    say: Callable[[str], None],
    *,
    dry_run: bool = False,
) -> Project | None:
    """Everything is checked before anything is changed. Returns the rules project."""
    wiring, backends = _survey(settings, project_id, say, dry_run)
    studio, project, ours = wiring.studio, wiring.project, backends.ours
    options = ProjectOptions.read(ours["extra_params"] if ours else None, settings)
    config = parse_config(project.fields["label_config"], options.control, options.question)
    labels = config.labels
    rules = RuleSet.join(read_rule_set(path, labels) for path in rule_files)
    # An address that works stays, unless the user names another.
    works = ours and ours["state"] == "CO" and not settings.backend_url
    url = ours["url"].rstrip("/") if ours and works else backend_url(settings)
    if problem := obstacle(studio, settings, project.id, url):
        raise RegalError(problem)
    if not same_address(url, backend_url(settings)):
        say(
            f"The REGAL at {url} serves this project, and keeps it. To move it to this one, "
            f"run again with REGAL_BACKEND_URL={backend_url(settings)}"
        )

    # An unreadable record of the earlier settings must stop the command before any change.
    wiring.kept.read(ChangedSettings)
    for line in (*config.describe_controls(), *config.left_out):
        say(line)
    with wiring.lock():
        # The connection comes last, so that the first round finds the rules.
        holder = wiring.rules_project()
        wiring.import_rules(holder, rules, labels)
        wiring.set_webhooks(holder, url)
        backends = replace(backends, ours=wiring.add_backend(backends, url))
        wiring.show_predictions(backends, options)
        # So that the next command finds it. A round clears what an earlier project left there.
        is_new = ProjectStore(settings.model_dir, project.id).read(Link) is None
        if holder and is_new and not dry_run and same_address(url, backend_url(settings)):
            wiring.record(backends, holder, url, options)
    if dry_run or not (backends.ours and holder):
        if backends.rival:
            say(what_shows(project, backends))
        return holder
    studio.request("POST", f"api/ml/{backends.ours['id']}/train", body={})
    say(what_shows(studio.require_project(project.id), backends))
    say(f"Connected. Review rules at {settings.studio_link}/projects/{holder.id}/data?labeling=1")
    say(f"The report is at {report_url(settings, url, project.id)}")
    return holder


def disconnect_project(
    settings: Settings, project_id: int, say: Callable[[str], None], *, dry_run: bool = False
) -> None:
    wiring, backends = _survey(settings, project_id, say, dry_run)
    url = backends.ours["url"].rstrip("/") if backends.ours else backend_url(settings)
    with wiring.lock():
        wiring.disconnect(backends, url)
    if not dry_run:
        done = "Disconnected" if backends.ours else "It was not connected"
        say(f"{done}. The rules project, annotations and stored predictions are kept.")


def _survey(
    settings: Settings, project_id: int, say: Callable[[str], None], dry_run: bool
) -> tuple[Wiring, Backends]:
    studio = Studio(settings)
    project = studio.require_project(project_id)
    if parent := parent_uid(project):
        parent_id = parent.partition(".")[0]
        raise RegalError(f"Project {project_id} holds the rules of project {parent_id}. Name that.")
    link = ProjectStore(settings.model_dir, project_id).read(Link)
    backends = Backends.read(studio, settings, project, link)
    return Wiring(studio, settings, project, say, dry_run), backends
