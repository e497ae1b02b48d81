"""A match with the words around it, for whatever shows it."""

from collections.abc import Sequence

_CONTEXT_CHARACTERS = 110
_LONGEST_MATCH = 400


def excerpt(text: str, spans: Sequence[tuple[int, int]]) -> list[tuple[str, bool]]:
    """Pieces of the text around the first of the sorted `spans`, each with whether it is a match.

    >>> excerpt("a late goal", [(2, 6), (2, 11)])
    [('a ', False), ('late goal', True)]
    """
    first, last = spans[0] if spans else (0, _CONTEXT_CHARACTERS)
    last = min(last, first + _LONGEST_MATCH)
    start, end = max(0, first - _CONTEXT_CHARACTERS), min(len(text), last + _CONTEXT_CHARACTERS)
    # Move the cuts to spaces, where the script has them.
    start = text.find(" ", start, first) + 1 or start if start else 0
    end = max(text.rfind(" ", last, end), 0) or end if end < len(text) else end
    inside = [(left - start, right - start) for left, right in spans if left < end]
    pieces = [("… " * bool(start), False), *marked(text[start:end], inside)]
    return [piece for piece in (*pieces, (" …" * (end < len(text)), False)) if piece[0]]


def marked(text: str, spans: Sequence[tuple[int, int]]) -> list[tuple[str, bool]]:
    """All of the text, in such pieces. Spans that overlap or touch become one."""
    pieces: list[tuple[str, bool]] = []
    done = 0
    for left, right in spans:
        if min(right, len(text)) > max(left, done):
            if left > done or not pieces:
                pieces += [(text[done:left], False), ("", True)]
            pieces[-1] = (pieces[-1][0] + text[max(left, done) : right], True)
            done = right
    return [piece for piece in (*pieces, (text[done:], False)) if piece[0]]
