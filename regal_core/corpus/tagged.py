"""Results by token, as CoNLL and spaCy hold them."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from regal_core.claims import claims, label_of, place_of
from regal_core.corpus.tokens import token_spans

Span = tuple[int, int, str]


def conll(rows: Iterable[tuple[str, Any]]) -> bytes:
    """A token and its BIO tag a line. Of overlapping spans, the first and longest is kept."""
    blocks = []
    for text, result in rows:
        spans, lines, current = _spans(result), [], (0, 0, "")
        opening = {span[0]: span for span in sorted(spans, key=lambda span: span[1])}
        is_begun = False
        for start, end in _pieces(text, spans):
            if start >= current[1] and start in opening:
                current, is_begun = opening[start], False
            if text[start:end].strip():
                name = "_".join(current[2].split())
                tag = "O" if start >= current[1] else f"{'I' if is_begun else 'B'}-{name}"
                lines.append(f"{text[start:end]}\t{tag}\n")
                is_begun = True
        blocks.append("".join(lines))
    return "\n".join(filter(None, blocks)).encode()


def doc_bin(rows: Iterable[tuple[str, Any]], labels: Iterable[str]) -> bytes:
    """Spans go in `spans["sc"]`, and in `ents` unless they overlap. `labels` become `cats`."""
    from spacy.tokens import Doc, DocBin
    from spacy.util import filter_spans
    from spacy.vocab import Vocab

    vocabulary, docs, labels = Vocab(), DocBin(["ENT_IOB", "ENT_TYPE"]), list(labels)
    for text, result in rows:
        spans, words, spaces = _spans(result), list[str](), list[bool]()
        for start, end in _pieces(text, spans):
            if text[start:end] == " " and spaces and not spaces[-1]:
                spaces[-1] = True
            else:
                words.append(text[start:end])
                spaces.append(False)
        doc = Doc(vocabulary, words=words, spaces=spaces)
        found = (doc.char_span(*span, alignment_mode="expand") for span in spans)
        doc.spans["sc"] = marked = [span for span in found if span]
        doc.set_ents(filter_spans(marked))
        doc.cats = {label: float(label in claims(result)) for label in labels}
        docs.add(doc)
    return docs.to_bytes()


def _spans(result: Any) -> list[Span]:
    return sorted((*place, label_of(c)) for c in claims(result) if (place := place_of(c)))


def _pieces(text: str, spans: Iterable[Span]) -> Iterator[tuple[int, int]]:
    """All of the text, cut where a token, white space or a span starts or ends."""
    gaps = (gap.span() for gap in re.finditer(r"\s+", text))
    marked = (span[:2] for span in spans)
    edges = {edge for place in (*token_spans(text), *gaps, *marked) for edge in place}
    return pairwise(sorted(edges | {0, len(text)}))
