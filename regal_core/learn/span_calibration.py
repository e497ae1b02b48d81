"""The probability that a row's spans are all right, and that none is missing.

The tagger's own probabilities are too extreme, since it has fitted its rules and annotations, and
it gives almost none to a kind of mention that it has not met. So each predicted span's probability
is flattened, and each token outside them starts a missed span at a Poisson rate.

The coefficients were chosen by likelihood on held-out training rows of the benchmark sets
and the examples, from three terms a label to 200 annotations. `benchmarks/kinds.py` measures them.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit, logit

from regal_core.arrays import Floats, Ints, ranges
from regal_core.denoise.span_votes import Marked
from regal_core.learn.span_decoding import DecodedSpans
from regal_core.learn.span_evidence import SpanEvidence

_MAX_SPAN_PROBABILITY = 1 - 1e-4
_MIN_COVERAGE = 1e-6
_HALF_SATURATION_SPAN_COUNT = 50
_PRIOR_COUNT = 5
"""The weight of each of the two priors below, in observations."""
_PRIOR_UNCERTAINTY = 0.125
_PRIOR_NOVEL_WORD_RATE = 0.3
_MIN_UNCERTAINTY = 0.01


@dataclass(frozen=True)
class SpanCalibration:
    span_weights: list[float]
    """For `_build_span_features`. They give the log-odds that a predicted span is right."""
    miss_weights: list[float]
    """For `_build_token_features`. They give the log-rate of missed spans at a token."""

    @classmethod
    def estimate(cls, decoded: DecodedSpans, marked: Marked, label_count: int) -> SpanCalibration:
        """Derive the weights from how much supervision a model had, and how hard its task is.

        Args:
            decoded: The model's spans in its training corpus.
            marked: The annotations of that corpus.
            label_count: The number of labels, including those with no rule or annotation.
        """
        saturation = len(marked.spans) / (len(marked.spans) + _HALF_SATURATION_SPAN_COUNT)
        uncertainty = _measure_log_uncertainty(decoded, marked)
        novelty = math.log(
            _estimate_novel_word_rate(decoded.evidence, marked) / _PRIOR_NOVEL_WORD_RATE
        )
        span_intercept = 0.44 - 0.34 * saturation * uncertainty + 0.36 * novelty
        # Before any annotation, this keeps a span with an ambiguous label under 0.9.
        ambiguity_weight = -0.92 - 0.3 * (1 - saturation)
        miss_intercept = -2.55 - 0.27 * uncertainty + 0.83 * novelty
        # With several labels and few annotations, more is missed and the coverage says less.
        miss_intercept += 0.47 * (1 - saturation) * math.log(label_count)
        coverage_weight = 0.44 - 0.25 * (1 - saturation) * (1 - 1 / label_count)
        return cls(
            span_weights=[span_intercept, 0.6 + 0.17 * saturation, -0.031, ambiguity_weight],
            miss_weights=[miss_intercept, coverage_weight, -0.007, 1.67],
        )

    @classmethod
    def from_state(cls, state: Mapping[str, list[float]]) -> SpanCalibration:
        return cls(state["span_weights"], state["miss_weights"])

    def to_state(self) -> dict[str, list[float]]:
        return {"span_weights": self.span_weights, "miss_weights": self.miss_weights}

    def score_rows(self, decoded: DecodedSpans) -> Floats:
        """Return each row's probability that its spans are exactly the true ones."""
        index = decoded.evidence.matcher.index
        log_precisions = log_expit(_build_span_features(decoded) @ self.span_weights)
        # Only an `always:` rule gives a span probability 1.
        log_precisions[decoded.chosen.chances.max(axis=1) >= 1] = 0
        positions = decoded.find_outside_tokens()
        miss_rates = np.exp(_build_token_features(decoded, positions) @ self.miss_weights)
        log_all_right = np.bincount(decoded.chosen_rows, log_precisions, len(index))
        log_none_missed = -np.bincount(index.row_of[positions], miss_rates, len(index))
        scores: Floats = np.exp(log_all_right + log_none_missed).round(4)
        return scores


def _build_span_features(decoded: DecodedSpans) -> Floats:
    """For each chosen span: 1, its log-odds, their square, and whether its label may be wrong."""
    probabilities = decoded.chosen.chances.max(axis=1).astype(float)
    log_odds = logit(probabilities.clip(max=_MAX_SPAN_PROBABILITY))
    # A term can have several senses. A pattern settles the label unless another rule disagrees.
    is_pattern = np.append(~decoded.evidence.is_term, False)[decoded.vote_indices]
    is_settled = is_pattern & (decoded.voted_classes.sum(axis=1) == 1)
    is_ambiguous = ~is_settled & (decoded.voted_classes.shape[1] > 1)
    return np.column_stack([np.ones_like(log_odds), log_odds, log_odds**2, is_ambiguous])


def _build_token_features(decoded: DecodedSpans, positions: Ints) -> Floats:
    """For each token: 1, its log-coverage, the square of that, and whether it is a content word."""
    evidence = decoded.evidence
    log_coverage = np.log(decoded.coverage[positions].clip(_MIN_COVERAGE, 1))
    is_content = ~evidence.fillers[evidence.matcher.index.tokens[positions]]
    return np.column_stack([np.ones_like(log_coverage), log_coverage, log_coverage**2, is_content])


def _measure_log_uncertainty(decoded: DecodedSpans, marked: Marked) -> float:
    """Return the log-ratio to its prior of the mean of 1 - p over spans in unannotated rows."""
    probabilities = decoded.chosen.chances.max(axis=1)[~marked.rows[decoded.chosen_rows]]
    total = float((1 - probabilities).sum()) + _PRIOR_COUNT * _PRIOR_UNCERTAINTY
    mean = total / (len(probabilities) + _PRIOR_COUNT)
    return math.log((mean + _MIN_UNCERTAINTY) / (_PRIOR_UNCERTAINTY + _MIN_UNCERTAINTY))


def _estimate_novel_word_rate(evidence: SpanEvidence, marked: Marked) -> float:
    """Estimate how often an unmatched content word that no annotated row has lies in a span.

    This is a leave-one-out estimate: a word of exactly one annotated row is new to the others.
    """
    index, votes = evidence.matcher.index, evidence.votes
    positions = np.flatnonzero(marked.rows[index.row_of] & ~evidence.fillers[index.tokens])
    words = index.tokens[positions].astype(np.int64)
    word_row_pairs = np.unique(words * len(index) + index.row_of[positions])
    row_counts = np.bincount(word_row_pairs // len(index))
    novel = np.setdiff1d(positions[row_counts[words] == 1], ranges(votes.firsts, votes.lengths))
    spans = marked.spans
    inside_count = np.isin(novel, ranges(spans.firsts, spans.afters - spans.firsts)).sum()
    return float(inside_count + _PRIOR_COUNT * _PRIOR_NOVEL_WORD_RATE) / (len(novel) + _PRIOR_COUNT)
