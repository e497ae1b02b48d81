"""Recording what became of each annotation of a project."""

from collections import Counter
from contextlib import suppress
from itertools import islice

from regal_backend.annotation_summary import MAX_LISTED_ANNOTATIONS, AnnotationSummary
from regal_backend.annotation_table import FILE_NAME, save_annotation_table
from regal_backend.jobs.snapshot import Snapshot, fingerprint
from regal_backend.store import ProjectStore
from regal_backend.tables import read_parquet
from regal_core.errors import DataError

_MAX_REASON_LENGTH = 300


def record_annotations(store: ProjectStore, snapshot: Snapshot) -> None:
    """Update the project's annotation table and summary, unless they are current."""
    annotated = {
        task_id: document.annotations
        for task_id, document in snapshot.tasks.items()
        if document.annotations.statuses
    }
    digests = b"".join(annotations.digest for annotations in annotated.values())
    current_fingerprint = fingerprint(list(annotated), digests.hex(), snapshot.config)
    summary = store.read(AnnotationSummary)
    if summary and summary.fingerprint == current_fingerprint:
        with suppress(DataError):
            read_parquet(store.folder / FILE_NAME, [])
            return

    serialized = {task_id: annotations.serialized for task_id, annotations in annotated.items()}
    save_annotation_table(store.folder, serialized, snapshot.get_human_answers())
    unreadable = (
        # A reason quotes names from the annotation, and is printed in terminals.
        (task_id, "".join(filter(str.isprintable, reason[:_MAX_REASON_LENGTH])))
        for task_id, annotations in annotated.items()
        for reason in annotations.unreadable_reasons
    )
    store.write(
        AnnotationSummary(
            fingerprint=current_fingerprint,
            counts=Counter(status for own in annotated.values() for status in own.statuses),
            unreadable=list(islice(unreadable, MAX_LISTED_ANNOTATIONS)),
        )
    )
