"""Finding and creating the rules project of a labelled project."""

import re
from functools import partial
from html import escape
from urllib.parse import quote

from regal_backend.resources import LABEL_CONFIGS
from regal_backend.review import cards
from regal_backend.studio.client import UNCERTAINTY_SAMPLING, Project, Studio
from regal_backend.studio.tabs import add_tab, condition

_TITLE_LENGTH = 50
_TITLE_SUFFIX = " · rules"
_PARENT_MARK = re.compile(r"\[regal-parent (\d+\.\d+)\]")
_REPORT_LINK = re.compile(r"(?<=href=')[^']*(?=' target='_blank'&gt;Open the report)")
_INSTRUCTIONS = (
    "<p>Accept a rule (1) if most of its matches have its label, and reject it (2) if "
    "not. Then press Ctrl+Enter. You can edit the rule and its label first, and change a verdict "
    "later. Mark it as always right (4) if the model must never overrule it.</p>"
    "<p>The rules label the project <b>{title}</b>.</p>"
)


def parent_uid(project: Project) -> str | None:
    """The project whose rules this one holds, if it is a rules project."""
    mark = _PARENT_MARK.search(project.fields["description"] or "")
    return mark[1] if mark else None


def find_rules_project(studio: Studio, parent: Project, last_id: int | None) -> Project | None:
    last = studio.project(last_id) if last_id else None
    if last and parent_uid(last) == parent.uid:
        return last
    marked = (item for item in studio.projects() if parent_uid(item) == parent.uid)
    return min(marked, key=lambda item: item.id, default=None)


def rules_title(parent: Project) -> str:
    return str(parent.fields["title"])[: _TITLE_LENGTH - len(_TITLE_SUFFIX)] + _TITLE_SUFFIX


def create_rules_project(studio: Studio, parent: Project) -> Project:
    created = studio.post(
        "api/projects/",
        {
            "title": rules_title(parent),
            "description": (
                f"Labeling rules for project {parent.id}. REGAL finds this project by the mark "
                f"that follows, so leave it in. [regal-parent {parent.uid}]"
            ),
            "label_config": (LABEL_CONFIGS / "rules.xml").read_text(encoding="utf-8"),
            "expert_instruction": _INSTRUCTIONS.format(title=escape(parent.fields["title"])),
            "sampling": UNCERTAINTY_SAMPLING,
            "skip_queue": "REQUEUE_FOR_ME",
            "model_version": cards.VERSION,
        },
    )
    # When SQLite is busy, Label Studio runs the request again, and keeps the first try's project.
    for twin in list(studio.projects()):
        is_twin = parent_uid(twin) == parent.uid and twin.id != created["id"]
        if is_twin and not studio.get(f"api/projects/{twin.id}/")["task_number"]:
            studio.delete(f"api/projects/{twin.id}/")
    _add_tabs(studio, created["id"])
    return Project(created)


def link_report(studio: Studio, holder: Project, url: str) -> None:
    config = holder.fields["label_config"]
    linked = _REPORT_LINK.sub(lambda _: escape(quote(url, safe=":/[]%"), quote=False), config)
    if linked != config:
        studio.patch(f"api/projects/{holder.id}/", {"label_config": linked})


def _add_tabs(studio: Studio, project_id: int) -> None:
    add = partial(add_tab, studio, project_id, data_keys=cards.DATA_KEYS)
    # A link straight to the stream follows the first tab's order, and not the project's sampling.
    add(
        "To review",
        {"data.title": 320, "data.stats": 700},
        order="tasks:predictions_score",
        filters=[condition("total_annotations", "equal", "Number", 0)],
    )
    add(
        "Decided",
        {"data.decision": 420, "data.figures": 700, "completed_at": 190, "annotators": 130},
        order="-tasks:completed_at",
        filters=[condition("total_annotations", "greater", "Number", 0)],
    )
