"""Any number of labels for each document. A label can lie under another, as `Animal > Cat`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from regal_core.arrays import Floats, Ints, Mask
from regal_core.corpus.table import as_list, as_text
from regal_core.denoise.label_matrix import ABSTAIN, LabelMatrix
from regal_core.denoise.multilabel_matrix import MultilabelMatrix
from regal_core.documents import Documents
from regal_core.errors import DataError
from regal_core.kinds.document_labels import (
    LabelFit,
    LabelModel,
    LinearModel,
    LinearTraining,
    labels_of,
)
from regal_core.kinds.protocol import (
    NO_PREDICTION,
    Prediction,
    Saved,
    State,
    Supervision,
    TaskKind,
)
from regal_core.labels import distinct_labels, lineage, narrowest
from regal_core.learn.catch_all_names import find_catch_alls, find_format_1_catch_all
from regal_core.learn.label_spreading import spread_each
from regal_core.learn.linear import LinearScores
from regal_core.learn.supported_training import train_supported_labels
from regal_core.options import Options
from regal_core.rules.rule import settle

_THRESHOLD = 0.33
"""F1 is highest at about half its own value."""
_VOTED_IN = 0.55
_NO_OTHER = frozenset({"neutral"})
"""Beside several labels that can all apply, this too means that none of them does."""


@dataclass(frozen=True)
class MultilabelModel(LinearModel):
    kind = "multilabel"
    matrix_type = MultilabelMatrix
    # How common a label is starts as a guess, and one that is too low must not hide its rules.
    lenience = 0.55
    catch_all_index: int | None = None
    """The label that a document gets when it has no other."""

    def own_state(self) -> State:
        values, arrays = super().own_state()
        return values | {"catch_all_index": self.catch_all_index}, arrays

    @classmethod
    def restore(cls, saved: Saved) -> Self:
        model = super().restore(saved)
        index = saved.values.get("catch_all_index", find_format_1_catch_all(model.labels))
        return replace(model, catch_all_index=index)

    def predictions(
        self, probabilities: Floats, matrix: LabelMatrix, decided: Mask
    ) -> list[Prediction]:
        chosen = probabilities > _THRESHOLD
        if (rest := self.catch_all_index) is not None:
            is_open = matrix.human == ABSTAIN
            chosen[is_open, rest] = ~np.delete(chosen[is_open], rest, axis=1).any(axis=1)
        return _predictions(probabilities, chosen, matrix, self.labels, decided)


class Multilabel(TaskKind):
    name = MultilabelModel.kind
    result_column = "labels"

    def read_annotation(self, value: object, text: str, label_of: Callable[[str], str]) -> Any:
        if (items := as_list(value)) is None:
            # A label may have a comma in it, so commas part labels only where nothing else does.
            cell = as_text(value)
            items = re.split(r"[;|\n]" if re.search(r"[;|\n]", cell) else ",", cell)
        if isinstance(value, dict) or any(isinstance(item, dict | list) for item in items):
            raise DataError('write labels as ["A", "B"], or as A; B.')
        names = filter(None, (as_text(item).strip() for item in items))
        return list(dict.fromkeys(map(label_of, distinct_labels(names))))

    def apply_rules(
        self, documents: Documents, supervision: Supervision, options: Options
    ) -> list[Prediction]:
        labels = labels_of(supervision)
        accepted = [rule for rule in settle(supervision.rules) if rule.accepted]
        matrix = MultilabelMatrix.build(
            documents.matcher, accepted, supervision.annotations, labels
        )
        soft = matrix.denoised()
        chosen = soft > _VOTED_IN
        return _predictions(soft, chosen, matrix, labels, chosen.sum(axis=1) > 0)

    def fit(self, documents: Documents, supervision: Supervision, options: Options) -> LabelFit:
        labels = labels_of(supervision)
        training = LinearTraining(MultilabelModel, documents, supervision, labels)
        matrix = training.evidence.select(training.rows)
        assert isinstance(matrix, MultilabelMatrix)
        # What is evidence for a label is evidence for those above it.
        evidence, places = matrix.denoised(), {label: n for n, label in enumerate(labels)}
        for label, own in places.items():
            for above in (places[name] for name in lineage(label) if name in places):
                evidence[:, above] = np.maximum(evidence[:, above], evidence[:, own])
        is_annotated = matrix.human != ABSTAIN

        def self_train(indices: Ints) -> LinearScores:
            names = training.name_features[indices]
            return spread_each(training.features, evidence[:, indices], is_annotated, names)

        catch_all_index = next(iter(find_catch_alls(labels, _NO_OTHER)), None)
        label_evidence = training.collect_evidence(evidence, catch_all_index)
        documents.progress("Training", 0, 1)
        scores = train_supported_labels(label_evidence, self_train, _THRESHOLD)
        fit = training.finish(scores, options)
        assert isinstance(fit.model, MultilabelModel)
        return replace(fit, model=replace(fit.model, catch_all_index=catch_all_index))

    def restore(self, saved: Saved) -> LabelModel:
        return MultilabelModel.restore(saved)


def _predictions(
    probabilities: Floats, chosen: Mask, matrix: LabelMatrix, labels: Sequence[str], decided: Mask
) -> list[Prediction]:
    """A document is as sure as its closest call."""
    scores = np.where(chosen, probabilities, 1 - probabilities).min(axis=1).astype(float).round(4)
    sources = matrix.sources(decided, (chosen * matrix.votes).sum(axis=1) > 0)
    results: list[list[str]] = [[] for _ in sources]
    for row, number in np.argwhere(chosen).tolist():
        results[row].append(labels[number])
    is_flat = len(narrowest(labels)) == len(labels)
    return [
        NO_PREDICTION
        if by == "none"
        else Prediction(found if is_flat else narrowest(found), score, by)
        for found, score, by in zip(results, scores.tolist(), sources, strict=True)
    ]
