"""Label Studio's JSON export, with one object for each task."""

from collections.abc import Sequence
from typing import Any

from regal_core.corpus.annotations import EVIDENCE_CONTROL, Annotation, Json, read_annotations
from regal_core.corpus.cells import as_list, parse_cell
from regal_core.corpus.table import StudioExport, Table, name_columns
from regal_core.corpus.text_column import TEXT_COLUMNS
from regal_core.errors import DataError


def is_task(item: object) -> bool:
    """Return whether `item` is a task, and not a row that happens to have a `data` field."""
    return (
        isinstance(item, dict)
        and isinstance(parse_cell(item.get("data")), dict)
        and item.keys().isdisjoint(TEXT_COLUMNS)
    )


def read_json_export(tasks: Sequence[Json], file_name: str) -> Table:
    """Return a row for each task: its id, its data, and the latest answer to each control."""
    annotations = [
        read_annotations(_upgrade_task(task, f"{file_name}: row {number}"))
        for number, task in enumerate(tasks, 1)
    ]
    task_data = [parse_cell(task["data"]) for task in tasks]
    latest_values = [
        next((item.values for item in reversed(own) if item.status == "used"), None)
        for own in annotations
    ]
    is_list_by_control = _find_controls(annotations)
    data_keys = dict.fromkeys(key for data in task_data for key in data)
    data_names, control_names = name_columns(data_keys, is_list_by_control)

    def format_cell(values: dict[str, list[Any]] | None, control: str) -> Any:
        answers = None if values is None else values.get(control, [])
        return answers if is_list_by_control[control] else next(iter(answers or []), None)

    records = [
        ({"id": task["id"]} if "id" in task else {})
        | {data_names[key]: value for key, value in data.items()}
        | {name: format_cell(values, control) for control, name in control_names.items()}
        for task, data, values in zip(tasks, task_data, latest_values, strict=True)
    ]
    return Table(file_name, records, StudioExport(annotations, list(data_names.values())))


def _find_controls(annotations: Sequence[Sequence[Annotation]]) -> dict[str, bool]:
    """Return, for each control that was answered, whether it holds spans or several labels."""
    is_list_by_control: dict[str, bool] = {}
    for annotation in (item for own in annotations for item in own if item.status == "used"):
        for control, answers in annotation.values.items():
            is_list = len(answers) > 1 or isinstance(answers[0], dict)
            is_list_by_control[control] = is_list or is_list_by_control.get(control, False)
    is_list_by_control.pop(EVIDENCE_CONTROL, None)
    return is_list_by_control


def _upgrade_task(task: Json, location: str) -> Json:
    """Rename the fields of Label Studio 0.x, and parse those that a table holds as JSON text."""
    stored = parse_cell(task.get("annotations") or task.get("completions") or [])
    if not (isinstance(stored, list) and all(isinstance(item, dict) for item in stored)):
        raise DataError(f'{location}: "annotations" is not a list of objects.')
    annotations = [
        item
        | {"was_cancelled": item.get("was_cancelled") or item.get("skipped")}
        | {"ground_truth": item.get("ground_truth") or item.get("honeypot")}
        | {"updated_at": item.get("updated_at") or item.get("created_at")}
        for item in stored
    ]
    return {"annotations": annotations, "predictions": as_list(task.get("predictions"))}
