"""Adding tasks to a project, whole."""

from collections.abc import Sequence

from regal_backend.studio.client import Studio
from regal_core.corpus.annotations import Json


def import_tasks(studio: Studio, project_id: int, tasks: Sequence[Json]) -> None:
    path, params = f"api/projects/{project_id}/import", {"return_task_ids": True}
    reply = studio.request("POST", path, body=tasks, params=params).json()
    # When SQLite is busy, Label Studio tries again with the bare tasks, and reports success.
    for task_id, task in zip(reply["task_ids"], tasks, strict=True):
        for item in () if reply["prediction_count"] else task.get("predictions", ()):
            studio.post("api/predictions/", item | {"task": task_id})
        for item in () if reply["annotation_count"] else task.get("annotations", ()):
            studio.post(f"api/tasks/{task_id}/annotations/", item)
