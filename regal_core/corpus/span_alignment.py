"""Checking the offsets of a file's spans against the text that they quote."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from regal_core.corpus.result_items import find_span_error
from regal_core.errors import DataError

Span = dict[str, Any]

_OFFSET_SHIFTS = (
    (re.compile(r"(?<=\r)\n"), 1),
    (re.compile(r"(?<!\r)\n"), -1),
    (re.compile("[\U00010000-\U0010ffff]"), -1),
)
"""Characters that the offsets counted differently, and the correction for each: LF saved as CRLF,
CRLF saved as LF, and the two UTF-16 code units of a character outside the basic plane."""


def align_spans(spans: Sequence[Span], text: str) -> list[Span]:
    """Return one annotation's `spans` with offsets at which `text` holds their quotes.

    Offsets that were counted in another form of the text are shifted, all in the same way.

    Raises:
        DataError: If a quote matches in no form of the text.
    """
    if _count_matches(spans, text)[1] == len(quoted_spans := _get_quoted_spans(spans)):
        return list(spans)
    shifted = (_shift_spans(spans, text, pattern, shift) for pattern, shift in _OFFSET_SHIFTS)
    best = max([list(spans), *shifted], key=lambda candidate: _count_matches(candidate, text))
    if _count_matches(best, text)[0] == len(quoted_spans):
        return best
    span = next(span for span in quoted_spans if not matches_quote(span, text))
    start, end = span["start"], span["end"]
    raise DataError(
        f"the span {start}-{end} quotes {span['text'][:60]!r}, "
        f"and the text has {text[start:end][:60]!r} at these offsets."
    )


def matches_quote(span: Span, text: str) -> bool:
    """Return whether `span` is within `text`, which holds its quote if it has one."""
    return find_span_error([{"from_name": "", "value": span}], "", text) is None


def _get_quoted_spans(spans: Sequence[Span]) -> list[Span]:
    return [s for s in spans if s.get("text") and type(s["start"]) is type(s["end"]) is int]


def _count_matches(spans: Sequence[Span], text: str) -> tuple[int, int]:
    """Return the number of quotes that match apart from whitespace, and that match exactly."""
    quoted_spans = _get_quoted_spans(spans)
    return (
        sum(matches_quote(span, text) for span in quoted_spans),
        sum(text[span["start"] : span["end"]] == span["text"] for span in quoted_spans),
    )


def _shift_spans(
    spans: Sequence[Span], text: str, pattern: re.Pattern[str], shift: int
) -> list[Span]:
    # The offset of each match in the form of the text that the spans refer to.
    source_offsets = [
        match.start() - shift * index - (shift > 0)
        for index, match in enumerate(pattern.finditer(text))
    ]
    return [
        span
        | {
            key: span[key] + shift * bisect_left(source_offsets, span[key])
            for key in ("start", "end")
            if type(span[key]) is int
        }
        for span in spans
    ]
