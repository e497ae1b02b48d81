"""Writing a round's model, with its rules and its answer for every task."""

import shutil
import uuid
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

from regal_backend import annotation_table
from regal_backend.jobs.snapshot import Snapshot
from regal_backend.labelled import LabelledTasks
from regal_backend.shelf import RULES_FILE, Shelf
from regal_backend.store import VERSION_PREFIX, Current, ProjectStore
from regal_backend.studio.client import Project
from regal_backend.studio.results import studio_results
from regal_core.documents import Documents
from regal_core.files import write_text
from regal_core.round import Trained
from regal_core.rules.rules_file import RuleSet
from regal_core.saved_model import save_model


def shelve(
    store: ProjectStore,
    project: Project,
    seen: Snapshot,
    documents: Documents,
    trained: Trained,
    *,
    mark: str,
    task_count: int,
    audit_share: float,
    seconds: Callable[[], float],
    check_lease: Callable[[], None],
    most_bytes: float,
) -> Current:
    """`mark` is the fingerprint of all that the model was trained on."""
    shelf, scratch = Shelf(store, project.uid), store.models / f".{uuid.uuid4().hex}"
    save_model(replace(trained.model, text_fields=seen.config.read), scratch)
    write_text(scratch / RULES_FILE, RuleSet(seen.rules, seen.sources).text())
    keys, predictions = [document.key for document in seen.tasks.values()], trained.predictions
    results = studio_results(seen.config, predictions, documents, trained.model.rules, project.id)
    LabelledTasks.save(scratch, list(seen.tasks), keys, predictions, results, trained.fit.chances)
    shutil.copy(store.folder / annotation_table.FILE_NAME, scratch)
    check_lease()
    number = 1 + max((model.round for model in shelf.models()), default=0)
    model = Current(
        uid=project.uid,
        version=f"{VERSION_PREFIX}r{number}-{mark[:6]}",
        round=number,
        fingerprint=mark,
        label_config=project.fields["label_config"],
        control=seen.options.control,
        question=seen.options.question,
        audit_share=audit_share,
        trained_at=datetime.now(UTC),
        seconds=round(seconds(), 1),
        tasks=task_count,
        encoded_tasks=len(seen.tasks),
        **vars(trained.report),
    )
    shelf.add(model, scratch, most_bytes)
    return model
