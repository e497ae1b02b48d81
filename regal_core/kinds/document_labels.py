"""What the kinds that label whole documents have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar, Self

import numpy as np

from regal_core.arrays import Floats, Mask, ranges
from regal_core.corpus.corpus import Corpus
from regal_core.denoise.accuracy_model import AccuracyModel
from regal_core.denoise.ballots import Ballots
from regal_core.denoise.label_matrix import (
    ABSTAIN,
    LabelMatrix,
    evidence_matrix,
    reads_content,
    smoothed_precisions,
)
from regal_core.documents import Documents
from regal_core.encoder.cache import EncodingCache
from regal_core.errors import NothingToLearnError
from regal_core.kinds.protocol import (
    NO_PREDICTION,
    Contradiction,
    Model,
    Prediction,
    Saved,
    State,
    Supervision,
    contradictions,
    is_refuted,
)
from regal_core.learn.features import Features, FeatureSpace
from regal_core.learn.head import LinearHead, fit_head, honour_rules, weigh_unmatched_rules
from regal_core.learn.label_names import LabelNames, format_name
from regal_core.learn.label_support import LabelEvidence
from regal_core.learn.linear import LinearScores
from regal_core.options import Options
from regal_core.progress import Progress, silent
from regal_core.rules.rule import Rule, settle
from regal_core.suggest.next_documents import next_documents
from regal_core.suggest.proposer import RuleProposer, Suggestion

THE_REST = ""
"""Stands beside a lone label, so that the whole corpus does not get that one."""
_MATCHES_ALWAYS_TAUGHT = 30


@dataclass(frozen=True)
class LabelModel(Model):
    matrix_type: ClassVar[type[LabelMatrix]] = LabelMatrix
    lenience: ClassVar[float] = 1
    """The share of the usual precision that a suggestion must be expected to have."""

    def judge(self, documents: Documents) -> list[Prediction]:
        has_text = documents.corpus.has_text
        if not has_text.any():
            return [NO_PREDICTION] * len(has_text)
        matrix, probabilities = self._weigh(documents)
        return self.predictions(probabilities, matrix, has_text)

    def probabilities(
        self, corpus: Corpus, cache: EncodingCache, progress: Progress = silent
    ) -> Floats:
        """Documents by labels."""
        return self._weigh(self.reading(corpus, cache, progress))[1]

    def chances(self, documents: Documents) -> dict[str, Floats]:
        return self.by_label(self._weigh(documents)[1])

    def by_label(self, probabilities: Floats) -> dict[str, Floats]:
        return {
            n: own for n, own in zip(self.labels, probabilities.T, strict=True) if n != THE_REST
        }

    def _weigh(self, documents: Documents) -> tuple[LabelMatrix, Floats]:
        matrix = self.matrix_type.build(documents.matcher, self.rules, {}, self.labels)
        return matrix, matrix.overrule(self.beliefs(documents))

    def predictions(
        self, probabilities: Floats, matrix: LabelMatrix, decided: Mask
    ) -> list[Prediction]:
        return label_predictions(probabilities, matrix, self.labels, decided)

    @abstractmethod
    def beliefs(self, documents: Documents) -> Floats:
        """Documents by labels, before the rules that are always right have their say."""


@dataclass(frozen=True)
class LinearModel(LabelModel):
    in_content: Mask
    """Which rules count only outside boilerplate."""
    space: FeatureSpace
    head: LinearHead

    def beliefs(self, documents: Documents) -> Floats:
        content = documents.content
        vectors = documents.cache.vectors(content, documents.progress)
        features = self.space.transform(content.index, vectors)
        matchers = documents.matcher, documents.content_matcher
        matches = evidence_matrix(self.rules, *matchers, self.in_content)
        return self.matrix_type.probabilities(self.head.scores(features, matches))

    def own_state(self) -> State:
        return {}, vars(self.space) | vars(self.head) | {"in_content": self.in_content}

    @classmethod
    def restore(cls, saved: Saved) -> Self:
        return cls(
            *saved.common,
            saved.arrays["in_content"],
            FeatureSpace(**{name: saved.arrays[name] for name in FeatureSpace.__annotations__}),
            LinearHead(**{name: saved.arrays[name] for name in LinearHead.__annotations__}),
        )


class LinearTraining:
    """A round's votes, and the last steps from self-trained scores to a model."""

    def __init__(
        self,
        model_type: type[LinearModel],
        documents: Documents,
        supervision: Supervision,
        labels: list[str],
    ) -> None:
        self._model_type, self._documents, self._labels = model_type, documents, labels
        build, matcher = model_type.matrix_type.build, documents.matcher
        self._verdicts = settle(supervision.rules)
        self._accepted = accepted = [rule for rule in self._verdicts if rule.accepted]
        self._rejected = build(matcher, [r for r in self._verdicts if not r.accepted], {}, labels)
        self._matrix = build(matcher, accepted, supervision.annotations, labels)
        self._in_content = reads_content(accepted, matcher, documents.content_matcher)
        matches = evidence_matrix(accepted, matcher, documents.content_matcher, self._in_content)
        # A rule that annotations contradict stays on the list, but nothing is learned from it.
        self._is_sound = ~is_refuted(*self._matrix.annotated_precision())
        matches.data *= np.repeat(self._is_sound, np.diff(matches.indptr))
        matches.eliminate_zeros()
        self.evidence = replace(self._matrix, matches=matches)
        # A draw of a large corpus would miss most matches of a narrow rule.
        counts = np.diff(matches.indptr).clip(max=_MATCHES_ALWAYS_TAUGHT)
        is_matched = matcher.row_mask(matches.indices[ranges(matches.indptr[:-1], counts)])
        is_taught = documents.taught | (is_matched & documents.distinct)
        self.rows = np.flatnonzero(is_taught | (self._matrix.human != ABSTAIN))
        """Those to learn from."""

    @cached_property
    def features(self) -> Features:
        return self._documents.features[1][self.rows]

    @cached_property
    def name_features(self) -> Features:
        """The labels' names, as if they were documents."""
        names = Corpus(map(format_name, self._labels))
        vectors = self._documents.cache.vectors(names)
        return self._documents.features[0].transform(names.index, vectors)

    def collect_evidence(self, soft_labels: Floats, catch_all_index: int | None) -> LabelEvidence:
        """Bundle `soft_labels`, of shape (len(rows), label_count), with the other evidence."""
        matrix = self._matrix
        voted_classes = matrix.rule_classes[matrix.signs > 0]
        return LabelEvidence(
            self.features,
            soft_labels,
            is_annotated=matrix.human[self.rows] != ABSTAIN,
            has_rules=np.bincount(voted_classes, minlength=matrix.class_count) > 0,
            catch_all_index=catch_all_index,
            encode_names=partial(LabelNames.encode, self._documents, self._labels, self.rows),
        )

    def finish(self, start: LinearScores, options: Options) -> LabelFit:
        documents, matrix, evidence, rows = self._documents, self._matrix, self.evidence, self.rows
        space, features = documents.features
        head = fit_head(self.features, start, evidence.select(rows), self._rejected.select(rows))
        head = weigh_unmatched_rules(
            honour_rules(head, features, evidence), self.features, evidence
        )
        # A saved model applies every rule's matches, so it is the weight that must be zero.
        head.rules[~self._is_sound] = 0
        beliefs = matrix.probabilities(head.scores(features, evidence.matches))
        probabilities = matrix.overrule(beliefs)
        probabilities[matrix.annotated] = matrix.answers
        common = documents.cache.encoder, self._labels, self._accepted, documents.boilerplate
        model = self._model_type(*common, self._in_content, space, head)
        return LabelFit(model, documents, self._verdicts, matrix, probabilities, options)


@dataclass(frozen=True)
class LabelFit:
    model: LabelModel
    documents: Documents
    verdicts: list[Rule]
    matrix: LabelMatrix
    probabilities: Floats
    options: Options

    @cached_property
    def predictions(self) -> list[Prediction]:
        has_text = self.documents.corpus.has_text
        return self.model.predictions(self.probabilities, self.matrix, has_text)

    @property
    def contradicted(self) -> list[Contradiction]:
        return contradictions(self.model.rules, *self.matrix.annotated_precision())

    @property
    def chances(self) -> dict[str, Floats]:
        return self.model.by_label(self.probabilities)

    @property
    def ballots(self) -> list[Ballots]:
        matrix, checked = self.matrix, self.matrix.annotated_precision()
        precisions = smoothed_precisions(*checked)
        if matrix.is_exclusive:
            precisions[matrix.signs > 0] = AccuracyModel().fit(matrix.supporting()).precisions
        places = matrix.matches.tocsr(), np.arange(len(matrix.human))
        rules, leanings = self.model.rules, matrix.leanings
        return [Ballots(rules, *places, leanings, precisions, *checked, matrix.is_exclusive)]

    def reassess(self, asked: Sequence[Rule]) -> list[Suggestion]:
        return self._proposer([]).reassess(asked)

    def suggest(self, count: int, asked: Sequence[Rule]) -> list[Suggestion]:
        return self._proposer(asked).propose(count)

    def prompted(self, count: int, asked: Sequence[Rule]) -> list[Suggestion]:
        return []

    def next_documents(self, count: int) -> list[int]:
        doubts = self.matrix.doubts(self.probabilities)
        is_open = self.documents.distinct & (self.matrix.human == ABSTAIN)
        return next_documents(doubts, is_open, count, self.documents.features[1].pooled.__getitem__)

    def _proposer(self, asked: Sequence[Rule]) -> RuleProposer:
        labels = [label for label in self.model.labels if label != THE_REST]
        probabilities = self.matrix.with_rest(self.probabilities)
        verdicts = [rule for rule in self.verdicts if not rule.against]
        return RuleProposer(
            self.documents,
            labels,
            probabilities,
            verdicts,
            asked,
            self.options.gamma,
            self.model.lenience,
        )


def labels_of(supervision: Supervision) -> list[str]:
    if not supervision.labels:
        raise NothingToLearnError("There are no labels. Give rules, annotations or label names.")
    return list(supervision.labels)


def classes_of(supervision: Supervision) -> list[str]:
    labels = labels_of(supervision)
    return labels if len(labels) > 1 else [*labels, THE_REST]


def label_predictions(
    probabilities: Floats, matrix: LabelMatrix, labels: list[str], decided: Mask
) -> list[Prediction]:
    best = probabilities.argmax(axis=1)
    rows = np.arange(len(best))
    source = matrix.sources(decided, matrix.votes[rows, best] > 0)
    scores = probabilities[rows, best].astype(np.float64).round(4)
    return [
        NO_PREDICTION if by == "none" or labels[n] == THE_REST else Prediction(labels[n], score, by)
        for n, score, by in zip(best.tolist(), scores.tolist(), source, strict=True)
    ]
