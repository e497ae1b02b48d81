"""The span of each document that answers a question, which is its own or the same for all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from regal_core.arrays import Floats, Mask
from regal_core.assess.metrics import answer_figures
from regal_core.corpus.boilerplate import Boilerplate
from regal_core.corpus.corpus import Corpus
from regal_core.corpus.input_schema import InputSchema
from regal_core.corpus.table import as_text
from regal_core.corpus.task_fields import NAME_PREFIX
from regal_core.denoise.span_votes import Marked, SpanVotes, enclosing, overlapping
from regal_core.documents import Documents
from regal_core.encoder.revisions import join_revision, pin_revision, split_revision
from regal_core.encoder.token_states import answer_logits, asked_texts
from regal_core.encoder.word_readers import AnswerReader
from regal_core.errors import DataError, RegalError
from regal_core.kinds.length_limit import check_text_lengths
from regal_core.kinds.protocol import (
    NO_PREDICTION,
    Contradiction,
    Model,
    Prediction,
    Saved,
    State,
    Supervision,
    TaskKind,
)
from regal_core.kinds.span_results import SpanFit, by_row, read_places, with_annotations
from regal_core.learn.answer_ranking import Candidates, family, readers_best
from regal_core.learn.span_evidence import objecting, supporting
from regal_core.learn.tagging import SpanBeliefs
from regal_core.options import ENGLISH_READER, Options
from regal_core.readings import Reading
from regal_core.rules.conditions import Field
from regal_core.rules.matcher import Matcher
from regal_core.rules.rule import settle
from regal_core.rules.spans import Spans

ANSWER = "answer"

_TELLING_WORDS = 200
"""Fewer distinct words than this do not tell a language, only a script."""
_NO_ANSWER = (-8.0, 0.0)
"""Its logit for a text's own question, which was asked of it, and for one that is asked of all."""


@dataclass(frozen=True)
class Question:
    fixed: str | None = None
    field: str = "question"

    def of_rows(self, corpus: Corpus) -> list[str]:
        if self.fixed:
            return [self.fixed] * len(corpus)
        values = Field(self.field, "=", "").values(Matcher(corpus))
        if all(value is None for value in values):
            raise DataError(
                f'No row has a field "{self.field}". Name the one that holds the question with '
                "--question-column, or ask all rows the same with --question."
            )
        return [as_text(value).strip() for value in values]

    def reading(self, documents: Documents, reader: str) -> Reading:
        corpus = documents.corpus
        asked = documents.matcher.remembered(
            self, lambda: asked_texts(self.of_rows(corpus), corpus)
        )
        return Reading("answers", pin_revision(reader, AnswerReader.role), asked)


@dataclass(frozen=True)
class AnswerModel(Model):
    reader: str
    question: Question
    weights: Floats
    kind = "answers"

    @property
    def input_schema(self) -> InputSchema:
        is_task_field = not self.question.fixed and self.question.field.startswith(NAME_PREFIX)
        question_names = [self.question.field] if is_task_field else []
        return InputSchema(self.text_fields, question_names=question_names)

    def readings(self, documents: Documents) -> list[Reading]:
        check_text_lengths(documents.corpus)
        return [self.question.reading(documents, self.reader)]

    def judge(self, documents: Documents) -> list[Prediction]:
        check_text_lengths(documents.corpus)
        if not documents.corpus.has_text.any():
            return [NO_PREDICTION] * len(documents.corpus)
        return self.weigh(documents, self.candidates(documents, Spans.union([])))[0]

    def candidates(self, documents: Documents, marked: Spans) -> Candidates:
        matcher, index = documents.matcher, documents.corpus.index

        def read() -> tuple[Floats, Spans, list[str]]:
            asked = self.question.reading(documents, self.reader).corpus
            logits = answer_logits(asked, documents.folder, self.reader, documents.progress)
            questions = self.question.of_rows(documents.corpus)
            families = [family(question, index.tokenizer) for question in questions]
            return logits, readers_best(index, logits), families

        logits, best, families = matcher.remembered((self.question, self.reader), read)
        votes = SpanVotes.cast(matcher, supporting(self.rules), self.labels)
        objections = SpanVotes.cast(matcher, objecting(self.rules), self.labels)
        spans = Spans.union([best, votes.spans, marked])
        return Candidates(
            index, spans, logits, families, votes, objections, _NO_ANSWER[bool(self.question.fixed)]
        )

    def weigh(
        self, documents: Documents, candidates: Candidates
    ) -> tuple[list[Prediction], SpanBeliefs]:
        chances, count = candidates.chances(candidates.scores(self.weights)), len(candidates.spans)
        best, scores = candidates.best(chances)
        chosen = candidates.spans[best[best < count]]
        is_voted = documents.matcher.rows_of(chosen[enclosing(chosen, candidates.votes.spans) >= 0])
        is_asked = documents.corpus.has_text & np.array([*map(bool, candidates.families)])
        rows = zip(by_row(documents.corpus.index, chosen), scores.round(4).tolist(), strict=True)
        return [
            Prediction(result, score, "rules" if is_voted[row] else "model")
            if is_asked[row]
            else NO_PREDICTION
            for row, (result, score) in enumerate(rows)
        ], SpanBeliefs(candidates.spans, chances[:count, None].astype(np.float32))

    def own_state(self) -> State:
        reader, revision = split_revision(self.reader)
        question = {"fixed": self.question.fixed, "field": self.question.field}
        values = {"reader": reader, "reader_revision": revision, "question": question}
        return values, {"weights": self.weights}


class AnswerFit(SpanFit):
    least_precision = 0.6

    @property
    def _distinct(self) -> Mask:
        """One text can come with many questions."""
        return self.documents.corpus.has_text

    @property
    def contradicted(self) -> list[Contradiction]:
        """A rule that offers several candidates to each question is mostly wrong, and useful."""
        return []


class Answering(TaskKind):
    name = result_column = AnswerModel.kind
    needs_places = True
    usual_labels = (ANSWER,)

    def __init__(self, question: Question | None = None) -> None:
        self.question = question or Question()

    def tally(self, result: Any, annotation: Any, text: str) -> tuple[float, float, float]:
        return answer_figures([result], [annotation], [text])["f1"], 1, 1

    def read_annotation(self, value: object, text: str, label_of: Callable[[str], str]) -> Any:
        return read_places(value, text, None, self.result_column)

    def readings(self, documents: Documents, options: Options) -> list[Reading]:
        check_text_lengths(documents.corpus)
        _check_language(documents, options)
        return [self.question.reading(documents, options.reader)]

    def apply_rules(
        self, documents: Documents, supervision: Supervision, options: Options
    ) -> list[Prediction]:
        """The place with the most votes, and of those the first."""
        matcher, index, rules = documents.matcher, documents.corpus.index, settle(supervision.rules)
        votes = SpanVotes.cast(matcher, supporting(rules), [ANSWER])
        against = SpanVotes.cast(matcher, objecting(rules), [ANSWER])
        votes = votes[~overlapping(votes.spans, against.spans)]
        rows, counts = index.row_of[votes.firsts], votes.matches.sum(axis=1)
        order = np.lexsort((-counts, ~votes.by_any([rule.always for rule in votes.rules]), rows))
        best = order[np.diff(rows[order], prepend=-1) > 0]
        results, totals = by_row(index, votes.spans[best]), np.bincount(rows, counts)
        found = [NO_PREDICTION] * len(index)
        for row, count in zip(rows[best].tolist(), counts[best].tolist(), strict=True):
            found[row] = Prediction(results[row], round(count / float(totals[row]), 4), "rules")
        return with_annotations(found, supervision.annotations)

    def fit(self, documents: Documents, supervision: Supervision, options: Options) -> SpanFit:
        check_text_lengths(documents.corpus)
        _check_language(documents, options)
        labels, rules = _one_label(supervision.labels), settle(supervision.rules)
        common = documents.cache.local_encoder, labels, rules, Boilerplate(frozenset())
        reader = pin_revision(options.reader, AnswerReader.role)
        model = AnswerModel(*common, reader, self.question, np.empty(0))
        marked = Marked.of(documents.corpus.index, supervision.annotations, labels)
        candidates = model.candidates(documents, marked.spans)
        documents.progress("Training", 0, 1)
        model = replace(model, weights=candidates.learn(marked))
        predictions, beliefs = model.weigh(documents, candidates)
        predictions = with_annotations(predictions, supervision.annotations)
        return AnswerFit(model, predictions, documents, labels, rules, marked, beliefs)

    def restore(self, saved: Saved) -> AnswerModel:
        reader = join_revision(saved.values["reader"], saved.values.get("reader_revision"))
        own = reader, Question(**saved.values["question"]), saved.arrays["weights"]
        return AnswerModel(*saved.common, *own)


def _check_language(documents: Documents, options: Options) -> None:
    if split_revision(options.reader)[0] != ENGLISH_READER or documents.is_english:
        return
    words = [word for word in documents.corpus.index.words if word.isalpha()]
    if len(words) > _TELLING_WORDS or 2 * sum(map(str.isascii, words)) < len(words):
        raise RegalError(
            "These texts are not English, which is all that the default reader knows. Set "
            "REGAL_READER to an extractive question-answering model for their language."
        )


def _one_label(labels: Sequence[str]) -> list[str]:
    """Whatever rules call it, there is only the answer."""
    return list(labels[:1]) or [ANSWER]
