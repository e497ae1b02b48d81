"""Our webhook in a project and in its rules project."""

from regal_backend.settings import PROJECT_HEADER, SECRET_HEADER, Settings
from regal_backend.studio.client import Studio
from regal_core.corpus.annotations import Json

# Our own imports into the rules project would only cause rounds that find nothing new.
RULE_EVENTS = [
    "ANNOTATION_CREATED",
    "ANNOTATION_UPDATED",
    "ANNOTATIONS_CREATED",
    "ANNOTATIONS_DELETED",
    "TASKS_DELETED",
]
DOCUMENT_EVENTS = [*RULE_EVENTS, "TASKS_CREATED", "PROJECT_UPDATED"]


def our_webhooks(studio: Studio, project_id: int, url: str) -> list[Json]:
    """Those we set up, and the one that Label Studio adds by itself for a connection to `url`."""
    return [
        hook
        for hook in studio.get("api/webhooks/", project=project_id)
        if hook["project"] == project_id
        and (PROJECT_HEADER in hook["headers"] or hook["url"] == f"{url}/webhook")
    ]


def wanted_webhook(settings: Settings, project_id: int, parent_id: int, url: str) -> Json:
    return {
        "project": project_id,
        "url": f"{url}/webhook",
        # Building a payload slows the annotator's submit, and only label-studio-ml needs one.
        "send_payload": settings.webhook_payloads,
        "send_for_all_actions": False,
        "actions": sorted(DOCUMENT_EVENTS if project_id == parent_id else RULE_EVENTS),
        "headers": {
            PROJECT_HEADER: str(parent_id),
            SECRET_HEADER: settings.webhook_secret(parent_id),
        },
        "is_active": True,
    }


def is_set_up(hook: Json, wanted: Json) -> bool:
    found = hook | {"actions": sorted(hook["actions"])}
    # A command cannot tell which server answers, so payloads that were turned on stay on.
    found["send_payload"] = found["send_payload"] and wanted["send_payload"]
    return all(found[field] == value for field, value in wanted.items())
