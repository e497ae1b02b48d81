"""The items in the `result` of a Label Studio annotation or prediction."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from regal_core.labels import PATH

Item = Mapping[str, Any]
Values = dict[str, list[Any]]
"""By control name: choices and taxonomy paths as strings, or spans as dicts."""

# The editor rewrites line breaks in a span's quoted text as a backslash and an "n".
_WHITESPACE = re.compile(r"\s|\\n")


def parse_values(items: Sequence[Item], per_region: Mapping[str, str] | None = None) -> Values:
    """Read the choices, paths and spans of a result, with labels as Label Studio stores them.

    Args:
        items: The items of one result.
        per_region: For each Labels control, the per-region Choices control whose choice is
            appended to a span's label. If None, the first choice made for the span is appended.
    """
    choices_by_region: dict[str, dict[str, str]] = {}
    for item in items:
        match item:
            case {"from_name": str(name), "value": {"choices": [choice], "start": _}}:
                choices_by_region.setdefault(str(item.get("id")), {})[name] = str(choice)
    values: Values = {}
    for item in items:
        control = str(item.get("from_name"))
        choices = choices_by_region.get(str(item.get("id")), {})
        choice_control = (
            next(iter(choices), None) if per_region is None else per_region.get(control)
        )
        suffix = PATH + choices[choice_control] if choice_control in choices else ""
        for value in _parse_value(item.get("value"), suffix):
            values.setdefault(control, []).append(value)
    return values


def find_item_error(result: object) -> str | None:
    """Return why a `result` is malformed, or None if `parse_values` loses nothing of it."""
    if result is None:
        return None
    if not isinstance(result, list) or not all(isinstance(item, dict) for item in result):
        return "its result is not a list of objects"
    for item in result:
        value = item.get("value")
        if not isinstance(value, dict):
            continue
        control = item.get("from_name")
        for key in ("choices", "taxonomy", "labels"):
            if not isinstance(value.get(key, []), list):
                return f'"{key}" of control "{control}" is not a list'
        is_text_span = item.get("type", "labels") == "labels" and "startOffset" not in value
        if is_text_span and "start" in value and not any(_parse_value(value, "")):
            offsets = f"start={value['start']!r}, end={value.get('end')!r}"
            return f'a span of control "{control}" has no label or invalid offsets ({offsets})'
    return None


def find_span_error(items: Sequence[Item], control: str, text: str) -> str | None:
    """Return why a span of `control` does not fit `text`, as after the text was edited."""
    for item in items:
        match item:
            case {"from_name": name, "value": {"start": int(start), "end": int(end)} as value} if (
                name == control
            ):
                span = f'span {start}-{end} of control "{control}"'
                if start < 0 or end > len(text):
                    return f"{span} is outside the text, which has {len(text):,} characters"
                quote = value.get("text")
                if isinstance(quote, str) and quote and not _is_same_text(quote, text[start:end]):
                    return f"{span} quotes other characters than the text has at these offsets"
    return None


def _is_same_text(first: str, second: str) -> bool:
    return _WHITESPACE.sub("", first) == _WHITESPACE.sub("", second)


def _parse_value(value: object, label_suffix: str) -> Iterator[Any]:
    match value:
        case {"start": int(start), "end": int(end), "labels": list(labels)} if start < end:
            for label in labels:
                yield {"start": start, "end": end, "label": f"{label}{label_suffix}"}
        case {"start": _}:
            return
        case {"choices": list(choices)} | {"taxonomy": list(choices)}:
            for choice in choices:
                yield PATH.join(map(str, choice)) if isinstance(choice, list) else str(choice)
