"""The annotations of a file that has them in one column."""

from collections.abc import Iterator, Mapping
from typing import Any

from regal_core.corpus.annotations import EVIDENCE_CONTROL
from regal_core.corpus.cells import (
    as_list,
    as_text,
    is_filled,
    is_span,
    normalize_result,
    parse_cell,
)
from regal_core.corpus.file_annotations import AnnotationQuery, FileAnnotations
from regal_core.corpus.previous_run import PREDICTED_SOURCES
from regal_core.corpus.span_alignment import align_spans
from regal_core.corpus.table import Table
from regal_core.errors import DataError
from regal_core.labels import find_label, label_key

_SPAN_COLUMNS = ("label", "labels", "entities", "ents", "ner", "annotations", "answer")
"""Where other tools write spans."""
_SPAN_KEYS = frozenset({"start", "end", "label"})
_KINDS_BY_COLUMN = {"labels": "multilabel", "spans": "spans", "answers": "answers"}
_PRODIGY_DECISIONS = frozenset({"accept", "reject", "ignore"})
_SAMPLE_SIZE = 200


def read_column_annotations(table: Table, query: AnnotationQuery) -> FileAnnotations:
    """Raises `DataError` for a cell that cannot be read."""
    texts = table.texts(query.text_column)
    column = _choose_column(table, query)
    if column is None:
        return FileAnnotations(texts, {}, [*_describe_unused_columns(table, query)])

    cells, remarks = table.get_human_cells(column), []
    if _is_prodigy(table) and not table.previous_run:
        accepted_rows = [row for row, r in enumerate(table.records) if r.get("answer") == "accept"]
        ignored_count = len(cells.keys() - accepted_rows)
        # Prodigy omits `spans` from an accepted text that has none.
        cells = {row: cells.get(row, []) for row in accepted_rows}
        remarks.append(f'Rows whose "answer" is not accept, and are not used: {ignored_count:,}.')
    results = {}
    for row, cell in cells.items():
        try:
            results[row] = {"": _read_cell(cell, texts[row])}
        except DataError as error:
            raise DataError(f"{table.name}: row {row + 1}: {error}") from None
    summary = f'Annotations in the column "{column}" of {table.name}: {len(results):,} used'
    if predicted_count := len(table.get_predicted_cells(column)):
        summary += f", {predicted_count:,} predictions of a previous run ignored"
    remarks += _describe_source_column(table, cells)
    return FileAnnotations(texts, results, [f"{summary}.", *remarks])


def _read_cell(cell: object, text: str) -> Any:
    result = normalize_result(cell)
    has_spans = isinstance(result, list) and all(map(is_span, result))
    return align_spans(result, text) if has_spans else result


def _choose_column(table: Table, query: AnnotationQuery) -> str | None:
    if query.label_column:
        if (column := table.require_column(query.label_column)) == EVIDENCE_CONTROL:
            raise DataError(f'{table.name}: "{column}" holds rule highlights, and no annotations.')
        return column
    if result_column := find_label(query.result_column, table.columns):
        return result_column
    if query.needs_spans:
        candidates = [
            column
            for column in table.columns
            if label_key(column) in _SPAN_COLUMNS
            and _holds_spans(table, column)
            and not _is_reference_column(table, column)
        ]
        if len(candidates) > 1:
            raise DataError(
                f"{table.name} has spans in {', '.join(candidates)}. "
                "Choose one with --label-column."
            )
        return next(iter(candidates), None)
    if _is_prodigy(table) and "accept" in table.columns:
        return "accept"
    # doccano writes any number of labels as a list under `label`.
    label_column = find_label("label", table.columns)
    if label_column and not _holds_spans(table, label_column):
        cells = map(parse_cell, table.get_human_cells(label_column).values())
        return label_column if any(isinstance(cell, list | dict) for cell in cells) else None
    return None


def _sample_cells(table: Table, column: str) -> list[object]:
    cells = table.get_human_cells(column).values()
    return [cell for cell in cells if cell not in ([], "[]")][:_SAMPLE_SIZE]


def _holds_spans(table: Table, column: str) -> bool:
    cells = map(parse_cell, _sample_cells(table, column))
    results = (normalize_result(cell) for cell in cells if isinstance(cell, list | dict))
    return any(is_span(answer) for result in results for answer in result)


def _is_reference_column(table: Table, column: str) -> bool:
    """Return whether `column` holds the true spans of every row in REGAL's own shape.

    The examples carry such a column for comparison. Using it would leave nothing to label.
    """
    cells = [as_list(record.get(column)) for record in table.records]
    return label_key(column) not in ("label", "labels") and all(
        cell is not None
        and all(isinstance(span, dict) and span.keys() == _SPAN_KEYS for span in cell)
        for cell in cells
    )


def _is_prodigy(table: Table) -> bool:
    decisions = {as_text(record.get("answer")) for record in table.records} - {""}
    return bool(decisions) and decisions <= _PRODIGY_DECISIONS


def _describe_unused_columns(table: Table, query: AnnotationQuery) -> Iterator[str]:
    for column in table.columns:
        remedy = f"--label-column {column}"
        if label_key(column) in _KINDS_BY_COLUMN:
            remedy = f"--task {_KINDS_BY_COLUMN[label_key(column)]}"
        elif label_key(column) != "label" and not _holds_annotations(table, column, query):
            continue
        yield f'The column "{column}" is not used. If it should be, add {remedy}.'


def _holds_annotations(table: Table, column: str, query: AnnotationQuery) -> bool:
    """Return whether `column` has spans, or known labels in only some of the rows."""
    if query.needs_spans:
        return column != EVIDENCE_CONTROL and _holds_spans(table, column)
    names = {as_text(cell) for cell in _sample_cells(table, column)}
    is_partial = not all(is_filled(record.get(column)) for record in table.records)
    return is_partial and query.has_known_label(names)


def _describe_source_column(table: Table, cells: Mapping[int, object]) -> list[str]:
    source_column = None if table.previous_run else find_label("source", table.columns)
    sources = (table.records[row].get(source_column or "") for row in cells)
    if count := sum(source in PREDICTED_SOURCES for source in sources):
        return [
            f"Rows whose source is rules or model, and are used as annotations: {count:,}. "
            "The file's other sources and scores are not those of REGAL's output."
        ]
    return []
