"""Which rows of a flat export are predictions that were converted to annotations in bulk.

A flat export has no `parent_prediction`. Only the editor records a `lead_time`, but imported
annotations and those posted by a script lack it too, so its absence alone proves nothing.
"""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter

_MAX_INSERT_GAP_SECONDS = 0.002
"""Rows of one SQL statement are microseconds apart, and two HTTP requests are never this close."""
_MAX_STALL_SECONDS = 1.0
"""Within one bulk operation, between its statements or when the server is descheduled."""


@dataclass(frozen=True, eq=False)
class AnnotationStamp:
    """The metadata of one annotation. `created_at` is in POSIX seconds, or None if unreadable."""

    task_index: int
    annotator: str
    created_at: float | None
    has_lead_time: bool


def find_conversions(stamps: Sequence[AnnotationStamp]) -> set[AnnotationStamp]:
    """Return the annotations of each bulk insert that added to a task annotated earlier.

    An import creates its tasks, so such an insert cannot be one.
    """
    dated = [stamp for stamp in stamps if stamp.created_at is not None]
    dated.sort(key=attrgetter("created_at"))
    earliest_by_task = {stamp.task_index: stamp for stamp in reversed(dated)}
    inserted_in_bulk = {
        stamp
        for pair in pairwise(dated)
        # Equal times come from a spreadsheet that rounded them.
        if 0 < _get_gap_seconds(*pair) <= _MAX_INSERT_GAP_SECONDS
        for stamp in pair
    }
    conversions: set[AnnotationStamp] = set()
    for run in _split_runs(dated, inserted_in_bulk):
        indices = [index for index, stamp in enumerate(run) if stamp in inserted_in_bulk]
        # The first member is no proof: an import can have several annotations of one task.
        if any(earliest_by_task[run[index].task_index] is not run[index] for index in indices[1:]):
            conversions.update(run[: indices[-1] + 1])
    return conversions


def _split_runs(
    stamps: Sequence[AnnotationStamp], inserted_in_bulk: Set[AnnotationStamp]
) -> list[list[AnnotationStamp]]:
    """Group consecutive annotations that one bulk conversion could have made."""
    runs: list[list[AnnotationStamp]] = []
    task_indices: set[int] = set()
    for stamp in stamps:
        previous = runs[-1][-1] if task_indices else None
        if (
            previous is None
            or stamp.has_lead_time
            or stamp.annotator != previous.annotator
            or stamp.task_index in task_indices
            or _get_gap_seconds(previous, stamp) > _MAX_STALL_SECONDS
        ):
            task_indices = set()
            if stamp.has_lead_time or stamp not in inserted_in_bulk:
                continue
            runs.append([])
        runs[-1].append(stamp)
        task_indices.add(stamp.task_index)
    return runs


def _get_gap_seconds(earlier: AnnotationStamp, later: AnnotationStamp) -> float:
    return (later.created_at or 0.0) - (earlier.created_at or 0.0)
