"""What the backend keeps under MODEL_DIR. All but `keep/` can be rebuilt from Label Studio."""

import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from regal_backend.records import DURABLE_DIRECTORY_NAME, RecordError
from regal_backend.records import Record as Record
from regal_backend.records import Records as Records
from regal_backend.settings import DEFAULT_PORT, Settings
from regal_core.assess.findings import Assessment, Figure

VERSION_PREFIX = "regal-"
NO_VERSION = f"{VERSION_PREFIX}untrained"
_INCIDENTS_KEPT = 5


class Link(Record):
    """Marks a project as connected."""

    uid: str
    title: str
    connection_title: str
    url: str
    rules_project_id: int
    stores_predictions: bool


class Current(Record):
    """Describes a model in its own folder, and in the project's points to the latest."""

    uid: str
    version: str
    round: int
    fingerprint: str
    """Of the texts, rules, annotations and options that it was trained on."""
    label_config: str
    control: str | None
    question: str | None
    audit_share: float
    trained_at: datetime
    seconds: float
    tasks: int
    encoded_tasks: int
    rules: int
    rejected_rules: int
    annotations: int
    covered_documents: int


class Activity(Record):
    doing: str = "idle"
    error: str | None = None
    connection_notes: list[str] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    round_notes: list[str] = Field(default_factory=list)
    open_suggestions: int = 0
    suggested_for: str = ""
    """A fingerprint of what the suggestions were last chosen from."""
    to_annotate: list[int] = Field(default_factory=list)


class Incidents(Record):
    """The last few things that went wrong and were put right, with when."""

    times: dict[str, datetime] = Field(default_factory=dict)


class Held(Record):
    """The model that is served in place of the latest."""

    version: str


class HeldCopy(Current):
    """A rebuildable copy of the held model's record, for when those in `keep/` are unreadable."""


class Assessed(Record):
    version: str
    findings: Assessment
    advice: str
    regression: str | None


class CurvePoint(BaseModel):
    version: str
    decisions: int
    annotations: int
    quality: Figure


class Baseline(BaseModel):
    """The last round that was not clearly worse than the one before."""

    version: str
    verdicts: list[str]
    held_out: dict[int, Any]
    rounds_since: int = 0


class History(Record):
    curve: list[CurvePoint] = Field(default_factory=list)
    baseline: Baseline | None = None
    newest_task: int = 0
    familiar_until: int = 0
    """Tasks with a higher id are new."""


class Copied(Record):
    """What the copy of the texts holds."""

    texts: str = ""
    readers: list[str] = Field(default_factory=list)
    needs_purge: bool = False


class Backlog(Record):
    """What shard jobs were ordered for."""

    texts: str = ""
    mark: str = ""
    orders: int = 0
    error: str | None = None


class Published(Record):
    """How the predictions stored in Label Studio compare with one model's."""

    version: str = ""
    current: int = 0
    missing: int = 0
    outdated: int = 0
    importing_until: float = 0
    """An import goes on in Label Studio when whoever sent it has died, or given up."""
    error: str | None = None


class ChangedSettings(Record):
    connection: str = ""
    """When the connection that they were changed for was created."""
    before: dict[str, Any] = Field(default_factory=dict)
    after: dict[str, Any] = Field(default_factory=dict)


class RuleBackup(Record):
    source: str
    """The uid of the rules project that it was read from."""
    labels: list[str]
    rules: str
    """As a `.rules` file."""


class Listening(Record):
    """Where `regal serve` last listened, which is what `regal connect` offers Label Studio."""

    url: str = f"http://localhost:{DEFAULT_PORT}"


class ProjectStore(Records):
    def __init__(self, model_dir: Path, project_id: int) -> None:
        super().__init__(model_dir / "projects" / str(project_id))
        self.model_dir, self.project_id = model_dir, project_id
        self.encodings = self.folder / "encodings"
        self.texts = self.folder / "texts.parquet"

    def folder_of(self, model: Current) -> Path:
        pinned = kept(self.model_dir, model.uid).models / model.version
        return pinned if pinned.is_dir() else self.models / model.version

    def latest(self, uid: str | None = None) -> Current | None:
        """Given a `uid`, never the model of an earlier project that had the same id."""
        model = self.read(Current)
        is_usable = model and uid in (None, model.uid) and self.folder_of(model).is_dir()
        return model if is_usable else None

    def current(self, uid: str | None = None) -> Current | None:
        """The model being served."""
        latest = self.latest(uid)
        if latest and (held := (own := kept(self.model_dir, latest.uid)).read(Held)):
            return Records(own.models / held.version).read(Current) or latest
        return latest

    def get_prediction_model(self, uid: str | None = None) -> Current | None:
        """Like `current`, but an unreadable record does not raise. Rounds report that error.

        The latest model never substitutes for an unreadable hold, since the user declined it.
        """
        try:
            return self.current(uid)
        except RecordError, OSError:
            with suppress(RecordError):
                if (model := self.read(HeldCopy)) and uid in (None, model.uid):
                    return Current(**model.model_dump())
            return None

    def assessed(self, model: Current) -> Assessed | None:
        """Its own figures or, while those of the latest are being worked out, the last ones."""
        own = Records(self.folder_of(model)).read(Assessed)
        return own or (self.read(Assessed) if model == self.latest() else None)

    def report(self, **changes: Any) -> None:
        self.write((self.read(Activity) or Activity()).model_copy(update=changes))

    def note(self, incident: str) -> None:
        earlier = (self.read(Incidents) or Incidents()).times.items()
        times = [*(pair for pair in earlier if pair[0] != incident), (incident, datetime.now(UTC))]
        self.write(Incidents(times=dict(times[-_INCIDENTS_KEPT:])))

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def kept(model_dir: Path, uid: str) -> Records:
    return Records(model_dir / DURABLE_DIRECTORY_NAME / uid)


def backend_url(settings: Settings) -> str:
    return settings.backend_url or (Records(settings.model_dir).read(Listening) or Listening()).url


def report_url(settings: Settings, backend: str, project_id: int) -> str:
    return f"{settings.public_url or backend}/report/{project_id}"


def known_projects(model_dir: Path, *, connected_only: bool = True) -> list[int]:
    ids = sorted(int(path.name) for path in model_dir.glob("projects/*") if path.name.isdecimal())
    return [n for n in ids if not connected_only or _is_connected(ProjectStore(model_dir, n))]


def _is_connected(store: ProjectStore) -> bool:
    try:
        return store.read(Link) is not None
    except RecordError:
        # Whatever reads this project next reports the error. Other projects are not affected.
        return True
