"""The value of one cell: as text, as JSON, and as the labels or spans that other tools write."""

import ast
import json
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from regal_core.errors import DataError
from regal_core.labels import PATH

_JSON_PREFIX = re.compile(r"""\s*(\{\s*["'}]|\[\s*["'\[{(\]])""")
_MAX_LITERAL_CHARACTERS = 1_000_000
"""`ast.literal_eval` needs about 100 bytes for each character."""
_MAX_LABEL_WORDS = 6

_START_KEYS = ("start", "start_offset", "startOffset", "start_char", "begin", "answer_start")
_END_KEYS = ("end", "end_offset", "endOffset", "end_char")
_LABEL_KEYS = ("label", "labels", "entity_group", "entity_type", "entity", "type", "tag")


def as_text(value: object) -> str:
    """A field as a person would read it."""
    match value:
        case None:
            return ""
        case float() if math.isnan(value):
            return ""
        case float() if value.is_integer():
            return str(int(value))
        case list():
            return "\n".join(map(as_text, value))
        case _:
            return str(value)


def as_list(value: object) -> list[Any] | None:
    """A cell's list, which a spreadsheet holds as JSON or as Python prints it. Otherwise None."""
    return parsed if isinstance(parsed := parse_cell(value), list) else None


def is_filled(value: object) -> bool:
    """Return whether a cell has a value. An empty list is one."""
    return isinstance(value, list) or bool(as_text(value).strip())


def parse_cell(value: object) -> Any:
    """Return the list or dict that a string holds as JSON or a Python literal, or else `value`."""
    if not (isinstance(value, str) and value.lstrip().startswith(("[", "{"))):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(value)
    if len(value) <= _MAX_LITERAL_CHARACTERS:
        with (
            warnings.catch_warnings(action="ignore"),
            suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError),
        ):
            if isinstance(parsed := ast.literal_eval(value.strip()), list | dict):
                return parsed
    return value


def is_json_prefix(text: str) -> bool:
    """Return whether `text` starts as a JSON object, or as an array of objects or strings."""
    return _JSON_PREFIX.match(text) is not None


def check_not_json(text: str) -> None:
    """Raise `DataError` if `text`, which is about to become a label, is JSON or a part of it."""
    if is_json_prefix(text):
        raise DataError(f"the cell holds JSON that is truncated or has no label: {text[:60]}")


def is_repetitive(values: Sequence[str]) -> bool:
    """Return whether `values` occur twice on average, as label names do and free text does not."""
    return 2 * len(set(values)) <= len(values)


def is_free_text(values: Sequence[str]) -> bool:
    """Return whether most of `values` are too long and too varied to be label names."""
    long_count = sum(len(v.rpartition(PATH)[2].split()) > _MAX_LABEL_WORDS for v in values)
    return 2 * long_count > len(values) and not is_repetitive(values)


def normalize_result(value: object) -> Any:
    """Convert the labels or spans that another tool wrote to the shape that `TaskKind` reads.

    A span has `start`, `end`, `label` and the `text` that it quotes. Any other value is returned
    unchanged, for the kind to read or reject.

    >>> normalize_result('{"choices": ["A", ["B", "C"]]}')
    ['A', 'B > C']
    >>> normalize_result({"entities": [[0, 4, "A"]]})
    [{'start': 0, 'end': 4, 'label': 'A', 'text': None}]
    """
    parsed = parse_cell(value)
    if isinstance(parsed, str):
        check_not_json(parsed)
    return list(_iterate_answers(parsed)) if isinstance(parsed, list | dict) else parsed


def is_span(answer: object) -> bool:
    """Return whether an item of a normalized result is a span."""
    return isinstance(answer, dict) and "start" in answer


def _iterate_answers(value: Any) -> Iterator[Any]:
    match value:
        case [int(start), int(end), str(label)]:
            yield {"start": start, "end": end, "label": label, "text": None}
        case list():
            for item in value:
                yield from _iterate_answers(item)
        case dict() if isinstance(starts := _get_first(value, _START_KEYS), list):
            # Hugging Face `datasets` stores a list of records as a record of lists.
            fields = {key: items for key, items in value.items() if isinstance(items, list)}
            for index in range(len(starts)):
                yield from _iterate_spans(
                    {key: items[index] for key, items in fields.items() if index < len(items)}
                )
        case dict() if _get_first(value, _START_KEYS) is not None:
            yield from _iterate_spans(value)
        case {"choices": list(paths)} | {"taxonomy": list(paths)}:
            for path in paths:
                yield PATH.join(map(as_text, path)) if isinstance(path, list) else path
        case {"entities": list(items)} | {"spans": list(items)} | {"value": dict(items)}:
            yield from _iterate_answers(items)
        case _:
            yield value


def _iterate_spans(item: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    start, end = (_parse_offset(_get_first(item, keys)) for keys in (_START_KEYS, _END_KEYS))
    text = item["text"] if isinstance(item.get("text"), str) else None
    if end is None and text is not None and isinstance(start, int):
        end = start + len(text)
    labels = _get_first(item, _LABEL_KEYS)
    for label in (labels or [None]) if isinstance(labels, list) else [labels]:
        yield {"start": start, "end": end, "label": label, "text": text}


def _parse_offset(value: object) -> object:
    return int(text) if (text := as_text(value)).isdecimal() and len(text) < 19 else value


def _get_first(item: Mapping[str, Any], keys: Iterable[str]) -> Any:
    return next((item[key] for key in keys if item.get(key) is not None), None)
