"""What `regal status` reports."""

import shutil
from contextlib import suppress

from pydantic import BaseModel
from redis import RedisError

from regal_backend.annotation_summary import AnnotationReport, get_annotation_report
from regal_backend.jobs.queue import NO_REDIS, Queues, connect_redis
from regal_backend.jobs.shards import Orders
from regal_backend.settings import Settings
from regal_backend.store import (
    Activity,
    Backlog,
    Incidents,
    Link,
    ProjectStore,
    Published,
    report_url,
)
from regal_core.assess.findings import Figure, Measure, Prefills
from regal_core.errors import RegalError

NOTHING_CONNECTED = "No project is connected. Run: regal connect --project ID"
_STOPPED = f"Stopped. {NO_REDIS}"
_NO_PREFILL = "While the backend is down, the label stream shows no predictions."
_LEAST_FREE_BYTES = 5 << 20


class Model(BaseModel):
    version: str
    trained_at: str
    seconds: float
    tasks: int
    encoded_tasks: int
    rules: int
    rejected_rules: int
    annotations: int
    covered_documents: int


class StoredPredictions(BaseModel):
    version: str
    current: int
    missing: int
    outdated: int


class Quality(BaseModel):
    version: str
    measure: Measure
    figure: Figure | None
    prefills: Prefills
    summary: str
    suspects: int


class Status(BaseModel):
    project: int
    title: str | None
    rules_project: int | None
    report: str | None
    doing: str
    error: str | None
    model: Model | None
    """The one being served."""
    latest_version: str | None
    quality: Quality | None
    advice: str | None
    regression: str | None
    open_suggestions: int
    stored_predictions: StoredPredictions | None
    annotations: AnnotationReport | None
    notes: list[str]


def project_status(settings: Settings, project_id: int) -> Status:
    store = ProjectStore(settings.model_dir, project_id)
    link, activity, published = store.read(Link), store.read(Activity), store.read(Published)
    if not (link or activity):
        raise not_connected(settings, project_id)
    activity = activity or Activity()
    current, latest, doing = store.current(), store.latest(), _doing(settings, store, activity)
    connection_notes = activity.connection_notes if doing != _STOPPED else [_NO_PREFILL]
    times = (store.read(Incidents) or Incidents()).times
    incidents = [f"{when:%Y-%m-%d %H:%M} UTC: {what}" for what, when in times.items()]
    errors = (record.error for record in (activity, store.read(Backlog), published) if record)
    newest, quality = latest and store.assessed(latest), None
    if own := current and store.assessed(current):
        found = own.findings
        quality = Quality(
            version=own.version,
            measure=found.measure,
            figure=found.quality,
            prefills=found.prefills,
            summary=" ".join(filter(None, [found.headline, found.on_prefills])),
            suspects=len(found.suspects),
        )
    return Status(
        project=project_id,
        title=link.title if link else None,
        rules_project=link.rules_project_id if link else None,
        report=report_url(settings, link.url, project_id) if link else None,
        doing=doing,
        error=_fullness(store) or next(filter(None, errors), None),
        model=Model(**current.model_dump(mode="json")) if current else None,
        latest_version=latest.version if latest else None,
        quality=quality,
        advice=newest.advice if newest else None,
        regression=newest.regression if newest else None,
        open_suggestions=activity.open_suggestions,
        stored_predictions=StoredPredictions(**vars(published)) if published else None,
        annotations=get_annotation_report(settings, project_id),
        notes=[*connection_notes, *activity.notes, *activity.round_notes, *incidents],
    )


def not_connected(settings: Settings, project_id: int) -> RegalError:
    return RegalError(
        f"Project {project_id} is not connected to the backend in {settings.model_dir}. "
        f"Run: regal connect --project {project_id}"
    )


def status_text(status: Status) -> str:
    model, stored, quality = status.model, status.stored_predictions, status.quality
    rows: list[tuple[str, str | None]] = [("Now", status.doing), ("Error", status.error)]
    if model:
        part = f"{model.encoded_tasks:,} of " if model.encoded_tasks < model.tasks else ""
        held = (
            "" if model.version == status.latest_version else f", held over {status.latest_version}"
        )
        trained = f"trained {model.trained_at[:19]} UTC in {model.seconds} s"
        rows += [
            ("Model", f"{model.version}, {trained}{held}"),
            ("Tasks", f"{part}{model.tasks:,} labelled, {model.annotations:,} of them by people"),
            (
                "Rules",
                f"{model.rules:,} accepted, which match {model.covered_documents:,} tasks; "
                f"{model.rejected_rules:,} rejected; {status.open_suggestions} suggested, "
                f"in project {status.rules_project}",
            ),
        ]
    else:
        rows.append(("Model", "none yet"))
    if annotations := status.annotations:
        rows.append(("Annotations", annotations.format_counts()))
        rows += [("Warning", line) for line in annotations.format_unreadable()]
    if model and quality:
        older = "" if quality.version == model.version else f" As of {quality.version}."
        suspects = f" Annotations that look wrong: {quality.suspects}." * bool(quality.suspects)
        rows.append(("Quality", quality.summary + suspects + older))
    rows += [("Warning", status.regression), ("Next", status.advice)]
    if model and stored and model.encoded_tasks == model.tasks:
        older = "" if stored.version == model.version else f", as of {stored.version}"
        counts = f"{stored.current:,} current, {stored.outdated:,} outdated"
        rows.append(("Stored", f"predictions: {counts}, {stored.missing:,} missing{older}"))
    rows += [("Report", status.report), *(("Note", note) for note in status.notes)]
    heading = f"Project {status.project}" + (f": {status.title}" if status.title else "")
    return "\n".join([heading, *(f"  {name:<13}{text}" for name, text in rows if text)])


def _fullness(store: ProjectStore) -> str | None:
    """A full disk leaves a job no room to say so."""
    if shutil.disk_usage(store.model_dir).free < _LEAST_FREE_BYTES:
        return f"The disk that holds {store.model_dir} is full. The last model is still served."
    return None


def _doing(settings: Settings, store: ProjectStore, activity: Activity) -> str:
    with suppress(RedisError):
        queues, project_id = Queues(connect_redis(settings, timeout=2)), store.project_id
        left, backlog = len(Orders(store).names), store.read(Backlog)
        if queues.rounds.is_running(project_id) or queues.rounds.is_dirty(project_id):
            if not queues.rounds.worker_count():
                return "Waiting for a worker. Start `regal worker`."
            return "Looking for changes" if activity.doing == "idle" else activity.doing
        if store.read(Activity) is None:
            return "Waiting for the first round"
        if left and backlog:
            return f"Encoding in the background: {max(0, 1 - left / max(1, backlog.orders)):.0%}"
        return "Storing predictions" if queues.publishing.is_dirty(project_id) else "idle"
    return _STOPPED
