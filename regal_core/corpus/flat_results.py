"""The cells of a flat export, converted back to the result items that they were written from.

Label Studio writes a single choice as its bare name, and any other result as its `value`.
A per-region choice thereby loses its offsets, and only its position relates it to a span.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from regal_core.corpus.annotations import EVIDENCE_CONTROL, Json
from regal_core.corpus.cells import as_text, is_filled, is_json_prefix, is_repetitive, parse_cell
from regal_core.labels import PATH, LabelIndex, label_key


@dataclass(frozen=True)
class FlatResults:
    """The result items of each annotation, and the count of those with unpaired region choices."""

    items: list[list[Json]]
    unpaired_count: int


def parse_results(
    records: Sequence[Mapping[str, Any]], controls: Sequence[str], span_labels: Sequence[str]
) -> FlatResults:
    """Convert the `controls` columns of the rows that are annotations."""
    cells = {name: [_parse_items(record.get(name)) for record in records] for name in controls}
    span_controls = [name for name in controls if _holds_spans(cells[name])]
    items: list[list[Json]] = [[] for _ in records]
    unpaired_rows = set()
    for name in controls:
        parents = (other for other in span_controls if other not in (name, EVIDENCE_CONTROL))
        parent = next(
            (other for other in parents if _is_per_region(cells[name], cells[other], span_labels)),
            None,
        )
        if parent is None:
            for row, cell in enumerate(cells[name]):
                items[row] += _build_items(name, cell, is_span_control=name in span_controls)
        elif _holds_choices(cells[name], span_labels):
            for row, (choices, spans) in enumerate(zip(cells[name], cells[parent], strict=True)):
                if len(choices) == len(spans):
                    items[row] += _build_region_items(name, choices, parent, spans)
                elif choices:
                    unpaired_rows.add(row)
    return FlatResults(items, len(unpaired_rows))


def is_result_value(value: object) -> bool:
    """Return whether `value` is that of a Choices, Taxonomy or Labels result."""
    return isinstance(value, dict) and bool(value.keys() & {"choices", "taxonomy", "labels"})


def _parse_items(cell: object) -> list[Any]:
    if not is_filled(cell):
        return []
    parsed = parse_cell(cell)
    if isinstance(parsed, list):
        return parsed
    return [parsed if isinstance(parsed, dict) else as_text(parsed).strip()]


def _holds_spans(cells: Sequence[list[Any]]) -> bool:
    return any(isinstance(item, dict) and "labels" in item for cell in cells for item in cell)


def _list_names(cells: Sequence[list[Any]]) -> list[str]:
    return [item for cell in cells for item in cell if isinstance(item, str)]


def _names_span_label(cells: Sequence[list[Any]], span_labels: Sequence[str]) -> bool:
    last_steps = LabelIndex([label_key(label).rpartition(PATH)[2] for label in span_labels])
    return any(map(last_steps.find, set(_list_names(cells))))


def _is_per_region(
    cells: Sequence[list[Any]], span_cells: Sequence[list[Any]], span_labels: Sequence[str]
) -> bool:
    counts = [(len(cell), len(spans)) for cell, spans in zip(cells, span_cells, strict=True)]
    if not _list_names(cells) or any(count > span_count for count, span_count in counts):
        return False
    has_paired_list = any(count == span_count > 1 for count, span_count in counts)
    return has_paired_list or _names_span_label(cells, span_labels)


def _holds_choices(cells: Sequence[list[Any]], span_labels: Sequence[str]) -> bool:
    """Tell per-region Choices, whose names repeat, from a per-region TextArea."""
    names = _list_names(cells)
    return is_repetitive(names) or _names_span_label(cells, span_labels)


def _build_items(control: str, cell: list[Any], *, is_span_control: bool) -> list[Json]:
    values = cell
    if cell and all(isinstance(item, str) for item in cell):
        if is_span_control or is_json_prefix(cell[0]):
            # A spreadsheet truncates a long cell. `find_item_error` reports this value.
            values = [{"labels" if is_span_control else "choices": cell[0]}]
        else:
            # Several names are the path of one nested choice.
            values = [{"choices": [cell]}]
    return [
        {"id": f"{control}/{index}", "from_name": control, "value": value}
        for index, value in enumerate(values)
        if is_result_value(value)
    ]


def _build_region_items(
    control: str, choices: list[Any], parent: str, spans: list[Any]
) -> list[Json]:
    return [
        {
            "id": f"{parent}/{index}",
            "from_name": control,
            "type": "choices",
            "value": {"start": span.get("start"), "end": span.get("end"), "choices": [choice]},
        }
        for index, (choice, span) in enumerate(zip(choices, spans, strict=True))
        if isinstance(choice, str) and isinstance(span, dict)
    ]
