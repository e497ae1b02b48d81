"""What the kinds whose results are places in a text have in common."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from regal_core.arrays import Floats, Ints, Mask, unit_rows
from regal_core.corpus.index import TokenIndex
from regal_core.corpus.table import as_list, as_text
from regal_core.denoise.ballots import Ballots
from regal_core.denoise.label_matrix import smoothed_precisions
from regal_core.denoise.span_votes import Marked, SpanVotes
from regal_core.documents import Documents
from regal_core.errors import DataError
from regal_core.kinds.protocol import Contradiction, Model, Prediction, contradictions
from regal_core.learn.span_evidence import supporting
from regal_core.learn.tagging import SpanBeliefs
from regal_core.rules.rule import Rule
from regal_core.rules.spans import Spans
from regal_core.suggest.next_documents import next_documents
from regal_core.suggest.proposer import Suggestion
from regal_core.suggest.span_proposer import SpanProposer

_WORD_BUCKETS = 1024


def read_places(
    value: object, text: str, label_of: Callable[[str], str] | None, name: str
) -> list[dict[str, Any]]:
    """A cell's list of places, with their labels if `label_of` is given."""
    keys, items = {"start", "end", "label"} if label_of else {"start", "end"}, as_list(value)
    if items is None or not all(isinstance(item, dict) and keys <= item.keys() for item in items):
        example = ', "label": "A"' if label_of else ""
        raise DataError(f'write {name} as [{{"start": 0, "end": 4{example}}}].')
    places = []
    for item in items:
        start, end, label = item["start"], item["end"], as_text(item.get("label")).strip()
        if not (type(start) is type(end) is int and 0 <= start < end <= len(text)):
            raise DataError(
                f"the span {start}-{end} is empty, or not within {len(text)} characters."
            )
        if label_of and not label:
            raise DataError(f"the span {start}-{end} has no label.")
        places.append(
            {"start": start, "end": end} | ({"label": label_of(label)} if label_of else {})
        )
    return places


def by_row(
    index: TokenIndex, spans: Spans, labels: Sequence[str] = ()
) -> list[list[dict[str, Any]]]:
    results: list[list[dict[str, Any]]] = [[] for _ in range(len(index))]
    starts, ends = (edges.tolist() for edges in spans.offsets(index))
    for n, row in enumerate(index.row_of[spans.firsts].tolist()):
        results[row].append(
            {"start": starts[n], "end": ends[n]} | ({"label": labels[n]} if labels else {})
        )
    return results


def with_annotations(
    predictions: Sequence[Prediction], annotations: Mapping[int, Any]
) -> list[Prediction]:
    return [
        Prediction(annotations[row], 1.0, "human") if row in annotations else prediction
        for row, prediction in enumerate(predictions)
    ]


@dataclass(frozen=True)
class SpanFit:
    model: Model
    predictions: list[Prediction]
    documents: Documents
    classes: Sequence[str]
    verdicts: Sequence[Rule]
    marked: Marked
    beliefs: SpanBeliefs
    least_precision: ClassVar[float] = 0.05
    """Of a term worth asking about. A tagger that knows few terms doubts all the others."""

    @property
    def contradicted(self) -> list[Contradiction]:
        votes = SpanVotes.cast(self.documents.matcher, supporting(self.verdicts), self.classes)
        found = votes.annotated_precision(self.documents.corpus.index, self.marked)
        return contradictions(votes.rules, *found)

    @property
    def chances(self) -> dict[str, Floats]:
        return {}

    @property
    def ballots(self) -> list[Ballots]:
        index, accepted = self.documents.corpus.index, [r for r in self.verdicts if r.accepted]
        votes = SpanVotes.cast(self.documents.matcher, accepted, self.classes)
        hits, seen = votes.annotated_precision(index, self.marked)
        precisions = votes.weigh(index, self.marked).precisions
        against = np.array([rule.against for rule in accepted], bool)
        hits[against] = (seen - hits)[against]
        precisions[against] = smoothed_precisions(hits, seen)[against]
        leanings = votes.own * np.where(against, -1, 1).astype(np.float32)[:, None]
        places = votes.matches, index.row_of[votes.firsts]
        return [Ballots(accepted, *places, leanings, precisions, hits, seen)]

    def reassess(self, asked: Sequence[Rule]) -> list[Suggestion]:
        return self._proposer.reassess(asked)

    def suggest(self, count: int, asked: Sequence[Rule]) -> list[Suggestion]:
        return self._proposer.propose(count, asked)

    def prompted(self, count: int, asked: Sequence[Rule]) -> list[Suggestion]:
        return self._proposer.marked_terms(asked)[:count]

    def next_documents(self, count: int) -> list[int]:
        index, chances = self.documents.corpus.index, self.beliefs.chances
        doubts = (chances * (1 - chances)).sum(axis=1)
        by_document = np.bincount(index.row_of[self.beliefs.spans.firsts], doubts, len(index))
        # A long document takes longer to annotate.
        by_token = by_document / np.sqrt(index.row_lengths + 1)
        return next_documents(by_token, self._distinct & ~self.marked.rows, count, self._doubted)

    @property
    def _distinct(self) -> Mask:
        return self.documents.distinct

    def _doubted(self, rows: Ints) -> Floats:
        """The words in doubt, so that two documents are alike if they would teach the same."""
        index, spans, chances = (
            self.documents.corpus.index,
            self.beliefs.spans,
            self.beliefs.chances,
        )
        places = np.full(len(index), -1)
        places[rows] = np.arange(len(rows))
        vectors = np.zeros((len(rows) + 1, _WORD_BUCKETS), np.float32)
        cells = places[index.row_of[spans.firsts]], index.tokens[spans.afters - 1] % _WORD_BUCKETS
        np.add.at(vectors, cells, (chances * (1 - chances)).sum(axis=1))
        return unit_rows(vectors[:-1])

    @cached_property
    def _proposer(self) -> SpanProposer:
        marked, row_of = self.marked, self.documents.corpus.index.row_of
        shares = marked.classes / marked.classes.sum(axis=1, keepdims=True)
        beliefs = SpanBeliefs.join(
            [
                self.beliefs[~marked.rows[row_of[self.beliefs.spans.firsts]]],
                SpanBeliefs(marked.spans, shares.astype(np.float32)),
            ]
        )
        return SpanProposer(
            self.documents,
            self.model.labels,
            self.classes,
            beliefs,
            marked.rows,
            self.verdicts,
            self.least_precision,
        )
