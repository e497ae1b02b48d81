"""How good predictions are, given the truth. Every figure is a fraction."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from regal_core.arrays import Floats, Ints
from regal_core.claims import claims
from regal_core.corpus.tokens import tokenize

_CALIBRATION_BINS = 10
_ARTICLES = ("a", "an", "the")


@dataclass(frozen=True)
class Quality:
    accuracy: float
    macro_f1: float
    auc: float | None
    calibration_error: float

    @classmethod
    def of(cls, probabilities: Floats, truth: Ints) -> Quality:
        predicted = probabilities.argmax(axis=1)
        return cls(
            float(np.mean(predicted == truth)),
            macro_f1(predicted, truth),
            auc(probabilities, truth),
            calibration_error(probabilities.max(axis=1), predicted == truth),
        )


def class_numbers(names: Sequence[str], labels: Sequence[str]) -> Ints:
    numbers = {label: number for number, label in enumerate(labels)}
    return np.array([numbers[name] for name in names])


def micro_figures(results: Sequence[Any], truth: Sequence[Any]) -> dict[str, float]:
    """Over every label or span of every row. A span is right only with its exact ends.

    >>> micro_figures([["A", "B"], []], [["A"], []])["precision"]
    0.5
    """
    pairs = [(claims(one), claims(other)) for one, other in zip(results, truth, strict=True)]
    right = sum(len(found & true) for found, true in pairs)
    given, wanted = (sum(map(len, side)) for side in zip(*pairs, strict=True))
    return {
        "f1": 2 * right / max(1, given + wanted),
        "precision": right / max(1, given),
        "recall": right / max(1, wanted),
    }


def answer_figures(
    results: Sequence[Any], truth: Sequence[Any], texts: Sequence[str]
) -> dict[str, float]:
    """Against the nearest true answer, by shared words, with no articles or symbols."""

    def words(text: str, spans: Any) -> list[Counter[str]]:
        found = [tokenize(text[span["start"] : span["end"]]) for span in spans or ()] or [[]]
        return [Counter(w for w in own if w[:1].isalnum() and w not in _ARTICLES) for own in found]

    def f1(one: Counter[str], other: Counter[str]) -> float:
        return 2 * (one & other).total() / (one + other).total() if one or other else 1.0

    scores = [
        max(f1(words(text, result)[0], answer) for answer in words(text, answers))
        for result, answers, text in zip(results, truth, texts, strict=True)
    ]
    return {"f1": float(np.mean(scores)), "exact": float(np.mean(np.equal(scores, 1)))}


def macro_f1(predicted: Ints, truth: Ints) -> float:
    """Over the classes that occur in either.

    >>> round(macro_f1(np.array([0, 0, 1, 1]), np.array([0, 1, 1, 1])), 3)
    0.733
    """
    size = int(max(predicted.max(), truth.max())) + 1
    both = np.bincount(predicted, minlength=size) + np.bincount(truth, minlength=size)
    hits = np.bincount(truth[predicted == truth], minlength=size)
    return float(np.mean(2 * hits[both > 0] / both[both > 0]))


def auc(scores: Floats, truth: Ints) -> float | None:
    """The mean area under each class's ROC curve against the rest.

    >>> auc(np.array([[0.9, 0.1], [0.4, 0.6], [0.6, 0.4], [0.2, 0.8]]), np.array([0, 0, 1, 1]))
    0.75
    """
    # It takes a second to import, and every command imports this module.
    from scipy.stats import rankdata

    areas = []
    for label in np.unique(truth):
        inside = int(np.count_nonzero(truth == label))
        if inside < len(truth):
            ranks = rankdata(scores[:, label])[truth == label]
            areas.append((ranks.mean() - (inside + 1) / 2) / (len(truth) - inside))
    return float(np.mean(areas)) if areas else None


def calibration_error(scores: Floats, right: np.ndarray) -> float:
    """The expected gap between a score and how often it is right, over bins of equal width.

    >>> round(calibration_error(np.full(4, 0.95), np.array([1, 1, 1, 0])), 3)
    0.2
    """
    bins = np.minimum(scores * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, weights=scores - right)).sum() / len(scores))
