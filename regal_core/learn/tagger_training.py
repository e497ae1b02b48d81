"""Teaching the tagger from annotated passages, and from those of which rules say a little."""

from dataclasses import replace
from functools import partial

import numpy as np

from regal_core.arrays import Floats, Ints, Mask, ranges
from regal_core.corpus.passages import Unit
from regal_core.denoise.span_votes import Marked, apart, is_guess
from regal_core.documents import Documents
from regal_core.learn.lattice import IMPOSSIBLE, Passages, summed
from regal_core.learn.span_evidence import JUDGING, TEACHING, SpanEvidence, phrase_keys
from regal_core.learn.tagger import Lesson, States, Tagger

_LONGEST = (8, 48)
"""In tokens. Within this range, it follows the annotations and the matches."""
_BATCH_TOKENS = 2500
_SAMPLE_TOKENS = 60_000
_ANNOTATED_TOKENS = 400_000
_MATCHED_SHARE = 0.5
"""Of a batch, at least. Otherwise a few terms would be lost among the unknown words."""
_TERM_EVENING = 0.9
"""Each term weighs nearly the same, however common, so that what they share is learned."""
_STEPS = (10, 140)
_TERMS_FOR_ONE_STEP = 11
_ANNOTATED_STEPS = (20, 300)
_RULES_BESIDE_ANNOTATIONS = 0.12
_HALF_TRUSTED_AT = 3
"""In annotated spans."""
_TELLING_TERMS = 70
"""With fewer, it means less that a word is not among them, and annotations soon take over."""
_UNSEEN = (32, 4)
"""With n terms, spans that they miss are expected to be a / (n + b) times those that they match."""
_SHIFT = (-4, 3)
_ANNOTATED_SHIFT = -1.2
_MIN_MATCH_SCORE_SHARE = 1 / 3
"""Where `_UNSEEN` does not hold, an unmatched span needs this share of a typical match's score."""
_MIN_ANNOTATED_SCORE_SHARE = 1 / 6
"""The same for an annotated span, which the tagger fits more closely."""
_SMALL_VOCABULARY = (150, 450)
"""In distinct content words. `_UNSEEN` has no weight below this range, and full weight above."""
_SMALL_CORPUS_EXTENSION_PENALTY = 3.0
"""In log-odds. A few rows cannot show whether a word beside a term belongs to its span."""
_IMPLAUSIBLE_SHIFT = (1.5, 2.5)
"""A shift in this range promotes words that the tagger has learned nothing about."""


class TaggerTraining:
    def __init__(self, documents: Documents, evidence: SpanEvidence, marked: Marked) -> None:
        index, votes = documents.corpus.index, evidence.votes
        self._evidence, self._random = evidence, np.random.default_rng(0)
        # The tagger has one layer of spans, so of nested ones it learns the outer.
        spans = marked.spans
        flat = apart(
            spans.firsts, spans.afters, np.argsort(spans.starts - spans.ends, kind="stable")
        )
        self._firsts, self._classes = spans.firsts[flat], marked.classes[flat]
        self._lengths = spans.afters[flat] - self._firsts
        usual = (np.quantile(np.append(n, 0), 0.995) + 1 for n in (self._lengths, votes.lengths))
        self._longest = int(np.clip(max(usual), *_LONGEST))

        unread = documents.distinct & ~marked.rows
        is_matched = documents.matcher.row_mask(index.row_of[votes.firsts])
        samples = [
            self._sample(documents, unread & is_matched, _SAMPLE_TOKENS),
            self._sample(documents, unread & ~is_matched, _SAMPLE_TOKENS),
            self._sample(documents, marked.rows, _ANNOTATED_TOKENS),
        ]
        rows = np.sort(np.concatenate(samples))
        self._positions = ranges(index.row_starts[rows], index.row_lengths[rows])
        self._states = documents.token_states.of_rows(rows)

        every = Passages.between(documents.matcher.passages(Unit.SENTENCE))
        row_of = index.row_of[every.starts]
        sampled = documents.matcher.row_mask(rows)[row_of]
        has_match = _holding(every, votes.firsts)
        self._matched = every[sampled & unread[row_of] & has_match]
        self._unmatched = every[sampled & unread[row_of] & ~has_match]
        self._matched_share = float(np.mean(has_match[unread[row_of]])) if unread.any() else 0.0
        self._annotated = self._learnable(every[sampled & marked.rows[row_of]])

        keys = phrase_keys(index.tokens, votes.firsts, votes.lengths)
        keys *= votes.by_any([not is_guess(rule) for rule in votes.rules])
        _, term, counts = np.unique(keys, return_inverse=True, return_counts=True)
        weights = counts[term] ** -_TERM_EVENING
        self._weights = weights / weights.mean() if len(weights) else weights
        self._term_count = len(counts)
        fullness = min(1, len(counts) / _TELLING_TERMS)
        self._rules_weight = (
            1 - (1 - _RULES_BESIDE_ANNOTATIONS * fullness**2) * self._annotated_share
        )
        telling = fullness * (1 - self._annotated_share / 2)
        vocabulary_size = np.count_nonzero(~evidence.fillers)
        self._small_corpus_weight = float(np.interp(vocabulary_size, _SMALL_VOCABULARY, (1, 0)))
        self._stance = replace(
            TEACHING,
            around=TEACHING.around - _SMALL_CORPUS_EXTENSION_PENALTY * self._small_corpus_weight,
            unknown=TEACHING.unknown * telling,
            common=TEACHING.common * telling,
        )

    def run(self) -> tuple[Tagger, float]:
        """The tagger, and what to add to the score of a span that holds no match."""
        tagger = Tagger(self._states.shape[1], self._classes.shape[1], self._longest)
        # Few terms would soon be learned by heart.
        steps = np.clip(_STEPS[0] + (self._term_count / _TERMS_FOR_ONE_STEP) ** 2, *_STEPS)
        if len(self._annotated):
            steps = max(
                steps, steps / 2 + np.clip(5 * np.sqrt(len(self._firsts)), *_ANNOTATED_STEPS)
            )
        tagger.learn(self._states[:: 1 + len(self._states) // 20_000], int(steps), self._lessons)
        shift = self._estimate_shift(tagger)
        return tagger, shift + self._annotated_share * (_ANNOTATED_SHIFT - shift)

    @property
    def _annotated_share(self) -> float:
        return len(self._firsts) / (len(self._firsts) + _HALF_TRUSTED_AT)

    def _lessons(self) -> list[Lesson]:
        lessons: list[Lesson] = []
        if len(self._matched):
            batch = self._unread(_BATCH_TOKENS, max(_MATCHED_SHARE, self._matched_share))
            lessons.append((self._states_of(batch), batch, partial(self._slope_of_rules, batch)))
        if len(self._annotated):
            batch = self._draw(self._annotated, _BATCH_TOKENS)
            lessons.append((self._states_of(batch), batch, partial(self._slope_of_people, batch)))
        return lessons

    def _slope_of_rules(self, batch: Passages, scores: Floats) -> Floats:
        """Towards what the tagger would believe if it also saw the evidence."""
        votes, longest = self._evidence.votes, self._longest
        evidence, _ = self._evidence.scores(batch, longest, self._stance)
        found, places = batch.locate(votes.firsts, votes.lengths, longest)
        by_token, lengths = np.ones(len(scores), np.float32), votes.lengths[found]
        by_token[ranges(places, lengths)] = np.repeat(self._weights[found], lengths)
        weights = summed(by_token, longest) / np.arange(1, longest + 1, dtype=np.float32)
        weights *= self._rules_weight
        slope: Floats = (batch.marginals(scores) - batch.marginals(scores + evidence)) * weights[
            :, :, None
        ]
        return slope

    def _slope_of_people(self, batch: Passages, scores: Floats) -> Floats:
        """With the evidence added, as in predicting, so that it learns where the rules err."""
        scores = scores + self._evidence.scores(batch, self._longest, JUDGING)[0]
        found, places = batch.locate(self._firsts, self._lengths, self._longest)
        cells = places, self._lengths[found] - 1
        allowed = scores[cells] + np.where(self._classes[found], 0, 2 * IMPOSSIBLE)
        odds = np.exp(allowed - allowed.max(axis=1, keepdims=True))
        slope = batch.marginals(scores)
        slope[cells] -= odds / odds.sum(axis=1, keepdims=True)
        return slope

    def _estimate_shift(self, tagger: Tagger) -> float:
        """Estimate the log-odds to add to each span that holds no match.

        Rules cannot tell how many spans they miss, so the number of terms sets an expected count.
        A small corpus, or one that the terms nearly cover, does not have that many, and ordinary
        words would make up the count. There a span has to resemble the known ones.
        """
        if len(self._matched):
            batch = self._unread(5 * _BATCH_TOKENS, self._matched_share)
            firsts, lengths = self._evidence.votes.firsts, self._evidence.votes.lengths
            min_share = _MIN_MATCH_SCORE_SHARE
        elif len(self._annotated):
            batch = self._draw(self._annotated, _BATCH_TOKENS)
            firsts, lengths = self._firsts, self._lengths
            min_share = _MIN_ANNOTATED_SCORE_SHARE
        else:
            return 0.0
        scores = tagger.scores(self._states_of(batch), batch)
        shift = self._solve_shift_for_count(batch, scores) if len(self._matched) else 0.0

        found, token_indices = batch.locate(firsts, lengths, self._longest)
        known_scores = scores[token_indices, lengths[found] - 1].max(axis=1)
        typical_score = max(0.0, float(np.median(known_scores))) if len(found) else 0.0
        strict_shift = min(shift, -min_share * typical_score)
        implausibility = float(np.interp(shift, _IMPLAUSIBLE_SHIFT, (0, 1)))
        return shift + max(self._small_corpus_weight, implausibility) * (strict_shift - shift)

    def _solve_shift_for_count(self, batch: Passages, tagger_scores: Floats) -> float:
        """Find the shift at which `batch` has as many unmatched spans as `_UNSEEN` expects."""
        evidence, is_unmatched = self._evidence.scores(batch, self._longest, JUDGING)
        scores = tagger_scores + evidence
        ratio, shift = _UNSEEN[0] / (self._term_count + _UNSEEN[1]), 0.0
        for _ in range(4):
            chances = batch.marginals(scores + np.float32(shift) * is_unmatched[:, :, None]).sum(
                axis=2
            )
            expected_count = ratio * chances[~is_unmatched].sum() + 1e-6
            shift += float(np.log(expected_count / (chances[is_unmatched].sum() + 1e-6)))
            shift = float(np.clip(shift, *_SHIFT))
        return shift

    def _unread(self, tokens: int, matched_share: float) -> Passages:
        one = self._draw(self._matched, int(tokens * matched_share))
        other = self._draw(self._unmatched, int(tokens * (1 - matched_share)))
        return Passages(np.append(one.starts, other.starts), np.append(one.lengths, other.lengths))

    def _draw(self, pool: Passages, tokens: int) -> Passages:
        count = min(len(pool), 1 + int(tokens * len(pool) / max(1, int(pool.lengths.sum()))))
        return pool[self._random.choice(len(pool), count, replace=False)]

    def _sample(self, documents: Documents, rows: Mask, tokens: int) -> Ints:
        lengths = documents.corpus.index.row_lengths
        shuffled = self._random.permutation(np.flatnonzero(rows & (lengths > 0)))
        kept: Ints = shuffled[np.cumsum(lengths[shuffled]) - lengths[shuffled] < tokens]
        return kept

    def _states_of(self, batch: Passages) -> States:
        return self._states[ranges(self._positions.searchsorted(batch.starts), batch.lengths)]

    def _learnable(self, passages: Passages) -> Passages:
        """Less those with a span that the lattice lacks, which would be learned as no span."""
        found, _ = passages.locate(self._firsts, self._lengths, self._longest)
        lost = np.delete(np.arange(len(self._firsts)), found)
        return passages[~_holding(passages, ranges(self._firsts[lost], self._lengths[lost]))]


def _holding(passages: Passages, positions: Ints) -> Mask:
    """`positions` must be sorted."""
    ends = passages.starts + passages.lengths
    holds: Mask = positions.searchsorted(ends) > positions.searchsorted(passages.starts)
    return holds
