"""How many of a project's annotations have each status, and which cannot be read."""

from collections.abc import Iterator

from pydantic import BaseModel

from regal_backend.settings import Settings
from regal_backend.store import ProjectStore, Record
from regal_core.corpus.annotations import STATUS_DESCRIPTIONS, Status, format_counts

MAX_LISTED_ANNOTATIONS = 100
"""Unreadable annotations that the summary lists. All are counted."""

_MAX_PRINTED_ANNOTATIONS = 10


class AnnotationSummary(Record):
    fingerprint: str
    """Of the annotations and their statuses."""
    counts: dict[Status, int]
    unreadable: list[tuple[int, str]]
    """Task ids, each with a reason."""


class UnreadableAnnotation(BaseModel):
    task: int
    reason: str
    url: str


class AnnotationReport(BaseModel):
    """The summary as commands and the report page show it."""

    counts: dict[Status, int]
    unreadable: list[UnreadableAnnotation]

    def format_counts(self) -> str:
        return f"{format_counts(self.counts)}."

    def format_unreadable(self) -> Iterator[str]:
        """Yield a line for each of the first unreadable annotations, and one for the rest."""
        printed = self.unreadable[:_MAX_PRINTED_ANNOTATIONS]
        for annotation in printed:
            yield f"Unreadable annotation at {annotation.url} ({annotation.reason})."
        if remaining_count := self.counts["unreadable"] - len(printed):
            yield (
                f"{remaining_count:,} more annotations are unreadable. "
                f"The report lists up to {MAX_LISTED_ANNOTATIONS}."
            )


def get_annotation_report(settings: Settings, project_id: int) -> AnnotationReport | None:
    """Return None until a round has read the project."""
    summary = ProjectStore(settings.model_dir, project_id).read(AnnotationSummary)
    if summary is None:
        return None
    task_url = f"{settings.studio_link}/projects/{project_id}/data?task="
    return AnnotationReport(
        counts={status: summary.counts.get(status, 0) for status in STATUS_DESCRIPTIONS},
        unreadable=[
            UnreadableAnnotation(task=task_id, reason=reason, url=f"{task_url}{task_id}")
            for task_id, reason in summary.unreadable
        ],
    )
