"""The annotations of a Label Studio export: which control to read, and on which text."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from regal_core.corpus.annotations import (
    EVIDENCE_CONTROL,
    Annotation,
    Json,
    Status,
    format_counts,
    get_result_items,
)
from regal_core.corpus.cells import as_text, is_free_text, is_repetitive, is_span
from regal_core.corpus.column_annotations import read_column_annotations
from regal_core.corpus.file_annotations import AnnotationQuery, FileAnnotations
from regal_core.corpus.result_items import find_item_error, find_span_error
from regal_core.corpus.span_alignment import align_spans, matches_quote
from regal_core.corpus.table import StudioExport, Table
from regal_core.corpus.text_column import find_text_column
from regal_core.errors import DataError
from regal_core.labels import find_label

_MAX_LISTED_ERRORS = 10


def read_export_annotations(table: Table, query: AnnotationQuery) -> FileAnnotations:
    """Read one control's answers.

    Raises:
        DataError: If the control is ambiguous, or if most of its answers are unreadable.
    """
    export = table.export
    assert export is not None
    answers = _collect_answers(export)
    try:
        control = _choose_control(answers, export, table, query)
    except DataError as error:
        if query.is_strict:
            raise
        return FileAnnotations(table.texts(query.text_column), {}, [str(error)])
    if control is None:
        found = _read_without_control(table, export, query)
        return replace(found, remarks=[*found.remarks, *_describe_unused_controls(list(answers))])

    annotated_column = None if query.text_column else _find_annotated_column(table, export, control)
    texts = table.texts(query.text_column or annotated_column)
    cells: dict[int, dict[str, object]] = {}
    statuses, errors = Counter[Status](), list[tuple[int, str]]()
    for row, annotations in enumerate(export.annotations):
        for annotation in annotations:
            if not _is_current(annotation):
                statuses[annotation.status] += 1
                continue
            try:
                answer = _read_answer(annotation, control, texts[row])
            except DataError as error:
                statuses["unreadable"] += 1
                errors.append((row, f"{_describe_row(table, row)}: {error}"))
            else:
                statuses["used"] += 1
                cells.setdefault(row, {})[str(annotation.annotator)] = answer
    if errors and statuses["unreadable"] >= statuses["used"]:
        raise DataError(errors[0][1])

    remarks = [f'Annotations of "{control}" in {table.name}: {format_counts(statuses)}.']
    remarks += [message for _, message in errors[:_MAX_LISTED_ERRORS]]
    if annotated_column not in (None, find_text_column(export.data_columns, table.records)):
        remarks.append(f'The text is the column "{annotated_column}", which the spans refer to.')
    empty_count = sum(answer == [] for own in cells.values() for answer in own.values())
    if empty_count and query.result_column == "label":
        remarks.append(f'Annotations that have no answer to "{control}": {empty_count:,}.')
    remarks += _describe_unused_controls([name for name in answers if name != control])
    unreadable_rows = sorted({row for row, _ in errors} - cells.keys())
    return FileAnnotations(texts, cells, [*remarks, *export.remarks], unreadable_rows)


def _is_current(annotation: Annotation) -> bool:
    """An annotation that is malformed in one control may be readable in another."""
    return annotation.status in ("used", "unreadable")


def _iterate_current(export: StudioExport) -> Iterator[tuple[int, Annotation]]:
    for row, annotations in enumerate(export.annotations):
        yield from ((row, item) for item in annotations if _is_current(item))


def _collect_answers(export: StudioExport) -> dict[str, list[Any]]:
    """Return every label or span that each control was given."""
    answers: dict[str, list[Any]] = {}
    for _, annotation in _iterate_current(export):
        for control, values in annotation.values.items():
            answers.setdefault(control, []).extend(values)
    answers.pop(EVIDENCE_CONTROL, None)
    return answers


def _choose_control(
    answers: Mapping[str, Sequence[Any]], export: StudioExport, table: Table, query: AnnotationQuery
) -> str | None:
    """Return None if the annotations, if any, are in a column of the task data."""
    if query.label_column:
        return find_label(query.label_column, [*answers, *export.plain_controls])
    labels = {
        control: [answer["label"] if is_span(answer) else answer for answer in own]
        for control, own in answers.items()
    }
    controls = [
        control
        for control in answers
        if not (control in export.plain_controls and is_free_text(labels[control]))
        or query.has_known_label(labels[control])
    ]
    candidates = [c for c in controls if any(map(is_span, answers[c])) == query.needs_spans]
    if controls and not candidates:
        kind = "classification or multilabel" if query.needs_spans else "spans or answers"
        raise DataError(
            f"{table.name} has annotations only for {', '.join(controls)}. Use --task {kind}."
        )

    if not query.known_labels and (usual := find_label(query.result_column, candidates)):
        query = replace(query, known_labels=list(set(labels[usual])))
    matching = [control for control in candidates if query.has_known_label(labels[control])]
    candidates = matching or candidates
    certain = [control for control in candidates if control not in export.uncertain_controls]
    # The other candidates never vary within a task, so they are taken for its data.
    if len(certain) == 1 and (matching or is_repetitive(labels[certain[0]])):
        return certain[0]
    is_doubtful = not matching and any(
        # The annotations are in another column if this one is task data.
        (control in export.uncertain_controls and len(controls) > 1)
        or (control in export.plain_controls and _is_unlike_labels(labels[control], query))
        for control in candidates
    )
    if len(candidates) > 1 or is_doubtful:
        raise DataError(
            f"{table.name} may have annotations in {', '.join(matching or controls)}. "
            "Choose the one to read with --label-column."
        )
    return next(iter(candidates), None)


def _is_unlike_labels(names: Sequence[str], query: AnnotationQuery) -> bool:
    """Return whether `names`, none of them a known label, could be the entries of a TextArea."""
    return bool(query.known_labels) and len(set(names)) == len(names) > 1


def _read_without_control(
    table: Table, export: StudioExport, query: AnnotationQuery
) -> FileAnnotations:
    statuses = Counter(item.status for own in export.annotations for item in own)
    if statuses["unreadable"] and not query.label_column:
        row, annotation = next(p for p in _iterate_current(export) if p[1].status == "unreadable")
        raise DataError(f"{_describe_row(table, row)}: {annotation.reason}.")
    # The column of a control may hold conversions and free text.
    if statuses and not query.label_column and query.result_column in export.plain_controls:
        found = FileAnnotations(table.texts(query.text_column), {})
    else:
        found = read_column_annotations(table, query)
    if export.is_flat and statuses["used"] and not found.cells:
        _check_no_label_column(table, export, query)
    if not statuses:
        return found
    unread_count, statuses["used"] = statuses["used"], 0
    if not (found.cells or query.label_column or query.result_column == "label"):
        # Submitting nothing is an answer: the document has no label or no span.
        empty = [(row, a) for row, a in _iterate_current(export) if not a.raw.get("result")]
        found = replace(found, cells={row: {str(item.annotator): []} for row, item in empty})
        unread_count, statuses["used"] = unread_count - len(empty), len(empty)
    counts = format_counts(statuses) + (f", {unread_count:,} not read" if unread_count else "")
    return replace(found, remarks=[f"Annotations in {table.name}: {counts}.", *found.remarks])


def _check_no_label_column(table: Table, export: StudioExport, query: AnnotationQuery) -> None:
    """Raise `DataError` if labels typed into unannotated rows made a control look like data."""
    annotated_records = [table.records[row] for row, _ in _iterate_current(export)]
    for column in export.data_columns if query.is_strict and not query.label_column else ():
        if query.has_known_label(as_text(record.get(column)) for record in annotated_records):
            raise DataError(
                f'{table.name}: "{column}" has labels, also in rows that have no annotation_id. '
                f"To read all of them as annotations, add --label-column {column}."
            )


def _get_control_items(annotation: Annotation, control: str) -> list[Json]:
    return [item for item in get_result_items(annotation.raw) if item.get("from_name") == control]


def _read_answer(annotation: Annotation, control: str, text: str) -> list[Any]:
    """Raises `DataError` if the control's result is malformed or does not fit `text`."""
    items = _get_control_items(annotation, control)
    reason = find_item_error(items) if annotation.values else annotation.reason
    if reason:
        raise DataError(f"{reason}.")
    answers = annotation.values.get(control, [])
    if not all(map(is_span, answers)):
        return answers
    values = (item["value"] for item in items if isinstance(item.get("value"), dict))
    quotes = {
        (str(value.get("start")), str(value.get("end"))): value["text"]
        for value in values
        if isinstance(value.get("text"), str)
    }
    spans = [
        span | {"text": quotes.get((str(span["start"]), str(span["end"])))} for span in answers
    ]
    spans = align_spans(spans, text)
    aligned_items = [{"from_name": control, "value": span} for span in spans]
    if reason := find_span_error(aligned_items, control, text):
        raise DataError(f"{reason}.")
    return spans


def _find_annotated_column(table: Table, export: StudioExport, control: str) -> str | None:
    """Return the column that a control's spans quote, or else the one that its `to_name` names.

    `to_name` is the name of a tag, which need not be the key of the data that the tag shows.
    """
    match_counts, target_counts = Counter[str](), Counter[str]()
    for row, annotation in _iterate_current(export):
        for item in _get_control_items(annotation, control):
            match item.get("value"):
                case {"start": int(start), "end": int(end), **rest}:
                    span = {"start": start, "end": end, "text": rest.get("text")}
                    target_counts[str(item.get("to_name"))] += 1
                    match_counts.update(
                        column
                        for column in export.data_columns
                        if span["text"]
                        and matches_quote(span, as_text(table.records[row].get(column)))
                    )
    usual_column = find_text_column(export.data_columns, table.records)
    return max(
        (c for c in export.data_columns if match_counts[c] or target_counts[c]),
        key=lambda column: (match_counts[column], target_counts[column], column == usual_column),
        default=None,
    )


def _describe_unused_controls(names: Sequence[str]) -> list[str]:
    return [f"Not used: {', '.join(names)}. To read one, add --label-column."] if names else []


def _describe_row(table: Table, row: int) -> str:
    task_id = as_text(table.records[row].get("id"))
    return f"{table.name}: row {row + 1}" + (f" (id {task_id})" if task_id else "")
