"""One label for each document."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from regal_core.arrays import Floats, Ints
from regal_core.corpus.table import as_text
from regal_core.denoise.denoisers import denoise, new_denoisers
from regal_core.denoise.label_matrix import ABSTAIN, LabelMatrix
from regal_core.documents import Documents
from regal_core.errors import DataError
from regal_core.kinds.document_labels import (
    LabelFit,
    LabelModel,
    LinearModel,
    LinearTraining,
    classes_of,
    label_predictions,
)
from regal_core.kinds.protocol import Prediction, Saved, Supervision, TaskKind
from regal_core.learn.catch_all import choose_catch_all, seed_catch_all
from regal_core.learn.cold_start import ENOUGH_EVIDENCE, seed_from_names
from regal_core.learn.label_support import LabelEvidence
from regal_core.learn.linear import LinearScores
from regal_core.learn.self_training import spread_labels
from regal_core.learn.supported_training import train_supported_labels
from regal_core.options import Options
from regal_core.rules.rule import settle

_LARGEST_CATCH_ALL = 0.98
_TIE = 0.05


@dataclass(frozen=True)
class ClassificationModel(LinearModel):
    kind = "classification"


class Classification(TaskKind):
    name = ClassificationModel.kind
    result_column = "label"
    measure = "accuracy"

    def tally(self, result: Any, annotation: Any, text: str) -> tuple[float, float, float]:
        return result == annotation, 1, 1

    def chosen_by(self, options: Options) -> TaskKind:
        from regal_core.kinds.paper import PaperClassification

        return PaperClassification() if options.preset else self

    def read_annotation(self, value: object, text: str, label_of: Callable[[str], str]) -> Any:
        if isinstance(value, dict) or (isinstance(value, list) and len(value) > 1):
            raise DataError(
                "it must hold one label. For other results, choose the kind with --task."
            )
        return label_of(name) if (name := as_text(value).strip()) else None

    def apply_rules(
        self, documents: Documents, supervision: Supervision, options: Options
    ) -> list[Prediction]:
        labels = classes_of(supervision)
        accepted = [rule for rule in settle(supervision.rules) if rule.accepted]
        matrix = LabelMatrix.build(documents.matcher, accepted, supervision.annotations, labels)
        soft = denoise(matrix, new_denoisers()[options.denoiser])
        second, best = np.sort(soft, axis=1)[:, -2:].T
        return label_predictions(soft, matrix, labels, decided=best - second > _TIE)

    def fit(self, documents: Documents, supervision: Supervision, options: Options) -> LabelFit:
        labels = classes_of(supervision)
        training = LinearTraining(ClassificationModel, documents, supervision, labels)
        soft = denoise(training.evidence, documents.denoisers[options.denoiser])
        vote_counts = np.count_nonzero(training.evidence.votes, axis=0)
        catch_all_index = choose_catch_all(labels, supervision.default_labels, vote_counts)
        evidence = training.collect_evidence(soft[training.rows], catch_all_index)
        documents.progress("Training", 0, 1)
        self_train = partial(_self_train, documents, training, evidence)
        return training.finish(train_supported_labels(evidence, self_train), options)

    def restore(self, saved: Saved) -> LabelModel:
        return ClassificationModel.restore(saved)


def _self_train(
    documents: Documents, training: LinearTraining, evidence: LabelEvidence, class_indices: Ints
) -> LinearScores:
    """Self-train the classes at `class_indices` as if there were no others."""
    rows, features = training.rows, training.features
    if len(class_indices) == 1:
        return LinearScores.create_zeros(features, 1)
    soft_labels: Floats = np.zeros((len(documents.corpus), len(class_indices)), np.float32)
    soft_labels[rows] = evidence.soft_labels[:, class_indices]
    is_answer = evidence.is_annotated & soft_labels[rows].any(axis=1)
    human = np.where(is_answer, soft_labels[rows].argmax(axis=1), ABSTAIN)

    min_shares = np.zeros(len(class_indices))
    if evidence.catch_all_index is not None:
        column = class_indices.tolist().index(evidence.catch_all_index)
        names = training.name_features[class_indices]
        soft_labels, share = seed_catch_all(
            documents.features[1], soft_labels, names, documents.neighbours, column
        )
        min_shares[column] = min(share, _LARGEST_CATCH_ALL)
    elif soft_labels.sum(axis=0).min() < ENOUGH_EVIDENCE:
        names = training.name_features[class_indices]
        soft_labels = seed_from_names(
            documents.features[1], soft_labels, names, documents.neighbours
        )
    return spread_labels(features, soft_labels[rows], human, min_shares, documents.is_english)
