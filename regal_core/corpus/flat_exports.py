"""Label Studio's CSV, TSV and JSON-MIN exports, with one row for each annotation.

They mix task data and controls in one set of columns, and omit skips, predictions and the
ground truth flag. The rows are grouped into tasks, for `read_annotations` to classify.
"""

from collections.abc import Sequence
from datetime import UTC, datetime

from regal_core.corpus.annotations import EVIDENCE_CONTROL, Annotation, Json, read_annotations
from regal_core.corpus.cells import as_text, is_filled, parse_cell
from regal_core.corpus.flat_conversions import AnnotationStamp, find_conversions
from regal_core.corpus.flat_results import is_result_value, parse_results
from regal_core.corpus.table import Record, StudioExport, Table, name_columns
from regal_core.corpus.text_column import find_text_column
from regal_core.errors import DataError
from regal_core.labels import find_label, label_key

_ANNOTATION_COLUMNS = ("annotator", "annotation_id", "created_at", "updated_at", "lead_time")
_METADATA_COLUMNS = ("id", *_ANNOTATION_COLUMNS)
_DATA_PREFIX = "_data_"
"""Marks task data that has the name of a control, in CSV and TSV."""
_MISSING_VALUES = ("", "none", "null", "nan", "na", "n/a", "#n/a")
"""How other tools write an empty metadata cell when they save the export again."""
_MAX_CHOICE_WORDS = 3


def is_flat_export(table: Table) -> bool:
    """REGAL's output for such an export has the same columns, followed by its results."""
    indices = {_get_column_key(column): index for index, column in enumerate(table.columns)}
    if not {"annotation_id", "annotator"} <= indices.keys():
        return False
    last_index = max(indices.get(column, 0) for column in _ANNOTATION_COLUMNS)
    run = table.previous_run
    return run is None or table.columns.index(run.source_column) < last_index


def read_flat_export(
    table: Table, text_column: str | None, span_labels: Sequence[str], *, is_json: bool
) -> Table:
    """Return a row for each task: that of its latest annotation that is used."""
    table = _restore_column_names(table)
    columns = [
        column
        for column in table.columns
        if column not in _METADATA_COLUMNS and not _is_agreement(column, table.records)
    ]
    rows = [row for row in table.records if not _is_totals_row(row, columns)] or table.records
    is_json_min = is_json and _has_json_min_order(rows[0])
    data_columns, controls = _split_columns(columns, rows, is_json_min=is_json_min)
    has_overlap = not set(data_columns).isdisjoint(controls)
    text_key = (
        find_label(text_column, columns) if text_column else find_text_column(data_columns, rows)
    )
    if text_key and _DATA_PREFIX + text_key in columns:
        text_key = _DATA_PREFIX + text_key
    if is_json_min and text_key and _is_text_overwritten(text_key, rows):
        raise DataError(
            f'{table.name}: the annotated rows hold the result of a control named "{text_key}" in '
            "place of their text, which JSON-MIN overwrites. Export the project as JSON or CSV."
        )

    tasks = _group_rows(rows, text_key)
    # Only in JSON-MIN can a column that holds task data in some rows be a control in others.
    possible_controls = columns if is_json_min else controls
    result_controls = {c for c in possible_controls if any(_is_result(r.get(c)) for r in rows)}
    certain_controls = result_controls | {c for c in possible_controls if _varies(c, tasks)}
    controls = [c for c in columns if c in certain_controls or (c in controls and c != text_key)]
    annotations, remarks = _read_annotations(tasks, controls, span_labels)
    remarks += [
        f'"{key}" may be both a control and task data. JSON-MIN then holds the data wherever '
        "the control has no answer. The JSON and CSV exports keep the two apart."
        for key in [*rows[0]][: _get_id_index(rows[0])]
        if is_json_min and key in certain_controls
    ]

    names = _name_columns(columns)
    records = [
        {names.get(key, key): value for key, value in _get_latest_row(task, own).items()}
        for task, own in zip(tasks, annotations, strict=True)
    ]
    plain_controls = set(controls) - result_controls
    export = StudioExport(
        annotations,
        data_columns=[names[column] for column in data_columns if column not in certain_controls],
        is_flat=True,
        plain_controls=plain_controls,
        uncertain_controls=plain_controls - certain_controls if has_overlap else (),
        remarks=remarks,
    )
    return Table(table.name, records, export)


def _get_column_key(column: str) -> str:
    return label_key(column).replace(" ", "_").replace("-", "_")


def _restore_column_names(table: Table) -> Table:
    """Undo a change of case or spacing in the names that identify a column."""
    names = {
        column: key
        for column in table.columns
        if (key := _get_column_key(column)) in (*_METADATA_COLUMNS, EVIDENCE_CONTROL)
        and key not in table.columns
    }
    records = [{names.get(key, key): row[key] for key in row} for row in table.records]
    return Table(table.name, records)


def _get_metadata(row: Record, column: str) -> str:
    text = as_text(row.get(column)).strip()
    return "" if text.lower() in _MISSING_VALUES else text


def _is_agreement(column: str, rows: Sequence[Record]) -> bool:
    """Tell the annotators' agreement score from a control of the same name."""
    cells = (_get_metadata(row, column) for row in rows)
    return column == "agreement" and not any(cell.strip("0123456789.,") for cell in cells)


def _is_annotation(row: Record) -> bool:
    return bool(_get_metadata(row, "annotation_id"))


def _is_totals_row(row: Record, columns: Sequence[str]) -> bool:
    """Totals fill `annotation_id`, and neither `created_at` nor any of `columns`."""
    return _is_annotation(row) and not any(is_filled(row.get(c)) for c in ("created_at", *columns))


def _has_json_min_order(row: Record) -> bool:
    """JSON-MIN keeps the order data, `id`, controls, `annotator`. CSV sorts its columns."""
    keys = [key for key in row if key in ("id", "annotator", "annotation_id")]
    return keys == ["id", "annotator", "annotation_id"]


def _split_columns(
    columns: Sequence[str], rows: Sequence[Record], *, is_json_min: bool
) -> tuple[list[str], list[str]]:
    """Return the columns that may be task data, and those that may be controls. They overlap."""
    unannotated_rows = [
        row
        for row in rows
        if not _is_annotation(row) and any(is_filled(row.get(column)) for column in columns)
    ]
    data_columns = {column for column in columns if column.startswith(_DATA_PREFIX)}
    data_columns |= {key for row in unannotated_rows for key in row if is_filled(row[key])}
    if is_json_min:
        data_columns |= {key for row in rows for key in [*row][: _get_id_index(row)]}
    controls = [column for column in columns if column not in data_columns]
    if is_json_min and set(controls) <= {EVIDENCE_CONTROL} and any(map(_is_annotation, rows)):
        # A control overwrites the task data of the same name, and takes its position.
        controls = list(columns)
    # An `id` in the task data hides where the data ends, so the text may come after it.
    is_complete = is_json_min and find_text_column(["id", *data_columns], rows) not in (None, "id")
    if not (unannotated_rows or is_complete):
        data_columns |= {
            column
            for column in columns
            if 2 * sum(is_filled(row.get(column)) for row in rows) > len(rows)
            and _DATA_PREFIX + column not in columns
        }
    return [column for column in columns if column in data_columns], controls


def _get_id_index(row: Record) -> int:
    return [*row].index("id") if "id" in row else 0


def _name_columns(columns: Sequence[str]) -> dict[str, str]:
    """Give the columns the names that they have when the JSON export is read."""
    collisions = [column for column in columns if _DATA_PREFIX + column in columns]
    data_names, control_names = name_columns(collisions, columns)
    return control_names | {_DATA_PREFIX + key: name for key, name in data_names.items()}


def _group_rows(rows: Sequence[Record], text_column: str | None) -> list[list[Record]]:
    """The text is part of the key, because an `id` in the task data replaces the task's."""
    tasks: dict[object, list[Record]] = {}
    for index, row in enumerate(rows):
        task_id = _get_metadata(row, "id") if _is_annotation(row) else ""
        key = (task_id, as_text(row.get(text_column or "")).strip()) if task_id else index
        tasks.setdefault(key, []).append(row)
    return list(tasks.values())


def _varies(column: str, tasks: Sequence[Sequence[Record]]) -> bool:
    """Return whether `column` differs between the annotations of a task, as its data cannot."""
    return any(len({as_text(row.get(column)).strip() for row in task}) > 1 for task in tasks)


def _is_result(cell: object) -> bool:
    parsed = parse_cell(cell)
    return any(map(is_result_value, parsed if isinstance(parsed, list) else [parsed]))


def _is_text_overwritten(text_column: str, rows: Sequence[Record]) -> bool:
    annotated_rows = list(filter(_is_annotation, rows))
    if not annotated_rows:
        return False
    if any(_is_result(row.get(text_column)) for row in annotated_rows):
        return True
    # Choices leave a few short names in the text column, and no column of their own.
    texts = {as_text(row.get(text_column)) for row in annotated_rows}
    is_repetitive = 2 * len(texts) <= len({_get_metadata(row, "id") for row in annotated_rows})
    is_short = all(len(text.split()) <= _MAX_CHOICE_WORDS for text in texts)
    keys = {key for row in annotated_rows for key in [*row][_get_id_index(row) :]}
    has_control_column = not keys <= {*_METADATA_COLUMNS, EVIDENCE_CONTROL}
    return (is_repetitive and is_short) or (not has_control_column and (is_repetitive or is_short))


def _read_annotations(
    tasks: Sequence[Sequence[Record]], controls: Sequence[str], span_labels: Sequence[str]
) -> tuple[list[list[Annotation]], list[str]]:
    rows = {
        _read_stamp(task_index, row): row
        for task_index, task in enumerate(tasks)
        # A task's rows are written newest first.
        for row in reversed(task)
        if _is_annotation(row)
    }
    results = parse_results(list(rows.values()), controls, span_labels)
    conversions = find_conversions(list(rows))
    edited_tasks = {stamp.task_index for stamp in rows if stamp.has_lead_time}
    stored: list[list[Json]] = [[] for _ in tasks]
    overruled: list[list[Annotation]] = [[] for _ in tasks]
    for (stamp, row), items in zip(rows.items(), results.items, strict=True):
        annotation = _build_annotation(stamp, row, items, is_converted=stamp in conversions)
        if stamp.task_index in edited_tasks and not (stamp.has_lead_time or stamp in conversions):
            overruled[stamp.task_index].append(Annotation(annotation, "superseded"))
        else:
            stored[stamp.task_index].append(annotation)
    annotations = [
        [*own_overruled, *read_annotations({"annotations": own})]
        for own, own_overruled in zip(stored, overruled, strict=True)
    ]
    return annotations, _describe_assumptions(annotations, overruled, results.unpaired_count)


def _read_stamp(task_index: int, row: Record) -> AnnotationStamp:
    created_at = _parse_time(row, "created_at")
    return AnnotationStamp(
        task_index,
        _get_metadata(row, "annotator"),
        created_at.timestamp() if created_at else None,
        has_lead_time=bool(_get_metadata(row, "lead_time")),
    )


def _build_annotation(
    stamp: AnnotationStamp, row: Record, items: list[Json], *, is_converted: bool
) -> Json:
    updated_at = _parse_time(row, "updated_at") or _parse_time(row, "created_at")
    time_key = updated_at.isoformat(timespec="microseconds") if updated_at else ""
    return {
        "result": items,
        "completed_by": stamp.annotator,
        # The id orders the annotations whose times a spreadsheet has rounded or reformatted.
        "updated_at": f"{time_key} {_get_metadata(row, 'annotation_id'):0>20}",
        "lead_time": stamp.has_lead_time,
        "parent_prediction": is_converted,
        "row": row,
    }


def _parse_time(row: Record, column: str) -> datetime | None:
    try:
        time = datetime.fromisoformat(_get_metadata(row, column))
    except ValueError:
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _get_latest_row(task: Sequence[Record], annotations: Sequence[Annotation]) -> Record:
    used_rows = (item.raw["row"] for item in reversed(annotations) if item.status == "used")
    return next(used_rows, task[0])


def _describe_assumptions(
    annotations: Sequence[Sequence[Annotation]],
    overruled: Sequence[Sequence[Annotation]],
    unpaired_count: int,
) -> list[str]:
    used = [[item for item in own if item.status == "used"] for own in annotations]
    counts = {
        "Annotations with no lead_time that are used as human answers": (
            sum(not item.raw["lead_time"] for own in used for item in own),
            "whether they were imported or converted from predictions",
        ),
        "Annotations with no lead_time that are superseded by one made in the editor": (
            sum(map(len, overruled)),
            "whether they were imported or converted from predictions",
        ),
        "Tasks whose annotators disagree": (
            sum(any(item.values != own[0].values for item in own) for own in used),
            "which annotation is the ground truth",
        ),
        "Annotations whose spans are used without their per-region choices": (
            unpaired_count,
            "which span a choice belongs to when some spans have none",
        ),
    }
    return [
        f"{description}: {count:,}. Only the JSON export records {missing_fact}."
        for description, (count, missing_fact) in counts.items()
        if count
    ]
