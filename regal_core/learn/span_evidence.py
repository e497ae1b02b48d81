"""Rules and verdicts as scores on the lattice.

A match says that a span is there, or for a term, a longer one around it. A word that no rule
matches is unknown: it only leans outside, the more so if it is common or a stop word.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regal_core.arrays import Floats, Ints, Mask, ranges
from regal_core.corpus.stop_words import is_filler
from regal_core.corpus.tokens import is_cjk
from regal_core.denoise.span_votes import RuleWeights, SpanVotes, enclosing, is_guess, outermost
from regal_core.learn.lattice import Passages, at_ends, summed
from regal_core.rules.knowledge.dictionaries import Dictionary, Lemma
from regal_core.rules.matcher import Matcher
from regal_core.rules.query import Leaf, Phrase, parts
from regal_core.rules.rule import Rule

_OTHER_LABEL = 1.0
"""What a span around a match loses by having another label than the match."""
_FILLER_AT_AN_END = 1.0
_ONLY_FILLERS = 6.0
_OBJECTION = 4.0
_CHARACTER_BEYOND = 2.5
"""A token is a Chinese character or a Thai cluster, so a term could stretch into half a word."""
_REJECTED_TERM = 1.5
_REJECTED_PATTERN = 0.5
"""All are in log-odds. A pattern that is right only half the time still matches many spans."""
_FEW_FILLERS = 0.25
_DISTRUSTED = -1.4


@dataclass(frozen=True)
class Stance:
    """How much each kind of evidence weighs, in log-odds."""

    match: float
    around: float
    """For a span that reaches beyond a matched term."""
    unknown: float = 0
    common: float = 0
    """Both are for each unmatched word in a span, the second by the logarithm of its count."""
    filler: float = 0


TEACHING = Stance(match=4, around=4, unknown=0.3, common=0.15, filler=0.5)
# A tagger that learned from bare terms is slow to reach beyond them.
JUDGING = Stance(match=3, around=3.5)


@dataclass(frozen=True)
class SpanEvidence:
    matcher: Matcher
    votes: SpanVotes
    """Of the accepted rules, less matches inside a longer one."""
    weights: RuleWeights
    rejected: SpanVotes
    objections: SpanVotes
    fillers: Mask
    """By word of the vocabulary."""

    @classmethod
    def gather(
        cls,
        matcher: Matcher,
        rules: Sequence[Rule],
        classes: Sequence[str],
        weights: RuleWeights,
        stops: frozenset[str],
        means_fillers: bool,
    ) -> SpanEvidence:
        fillers = is_filler(matcher.index, stops)
        votes = SpanVotes.cast(matcher, supporting(rules), classes)
        if not means_fillers:
            votes = votes[~stray_fillers(votes, matcher, fillers)]
        objections = SpanVotes.cast(matcher, objecting(rules), classes)
        is_trusted = votes.highest(weights.trust) > _DISTRUSTED
        kept = ~is_trusted | votes.by_any([rule.always for rule in votes.rules])
        kept[is_trusted] |= outermost(votes.spans[is_trusted])
        refused = [rule for rule in rules if not rule.accepted and not rule.against]
        rejected = SpanVotes.cast(matcher, refused, classes)
        gathered = cls(matcher, votes[kept], weights, rejected, objections, fillers)
        # A match whose own label is barred is no evidence for any other.
        stands = (gathered.votes.matches @ votes.own * ~gathered.barred).sum(axis=1) > 0
        return gathered if stands.all() else replace(gathered, votes=gathered.votes[stands])

    @cached_property
    def strengths(self) -> Floats:
        """The places of `votes` by classes, beside the usual strength of a match."""
        trust = self.votes.highest(self.weights.trust)
        return self.votes.preferences(self.weights.say) + trust[:, None].astype(np.float32)

    @cached_property
    def barred(self) -> Mask:
        """The places of `votes` by classes: where a rule votes against."""
        classes = self.objections.matches @ self.objections.own > 0
        around = enclosing(self.votes.spans, self.objections.spans)
        return np.vstack([classes, np.zeros((1, classes.shape[1]), bool)])[around]

    def scores(self, passages: Passages, longest: int, stance: Stance) -> tuple[Floats, Mask]:
        """The lattice of evidence, and which of its spans hold no match."""
        votes, size = self.votes, len(passages.positions)
        found, places = passages.locate(votes.firsts, votes.lengths, longest)
        lengths = votes.lengths[found]
        unknown = np.ones(size, np.float32)
        unknown[ranges(places, lengths)] = 0
        words = self.matcher.index.tokens[passages.positions]
        fillers = unknown * self.fillers[words]

        by_word = np.where(fillers, stance.filler, stance.common * self._log_counts[words])
        cost = summed(unknown * (stance.unknown + by_word), longest)
        cost += _FILLER_AT_AN_END * (fillers[:, None] + at_ends(fillers, longest))
        cost += _ONLY_FILLERS * (summed(1 - fillers, longest) == 0)

        shape = (size, longest, votes.own.shape[1])
        terms, around = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
        strengths, is_term = self.strengths[found], self.is_term[found]
        eased = np.maximum(strengths, strengths.max(axis=1, keepdims=True) - _OTHER_LABEL)
        terms[places[is_term], lengths[is_term] - 1] = stance.around + eased[is_term]
        for length in range(1, longest):
            inner = np.maximum(terms[:, length - 1], around[:, length - 1])
            around[:-1, length] = np.maximum(inner[:-1], inner[1:])
        if (beyond := unknown * self._is_character[words]).any():
            around -= (around > 0) * _CHARACTER_BEYOND * summed(beyond, longest)[:, :, None]
        around[places, lengths - 1] = stance.match + strengths
        scores = around - cost[:, :, None]
        self._refuse(scores, passages)
        return scores, summed(1 - unknown, longest) == 0

    def _refuse(self, scores: Floats, passages: Passages) -> None:
        size, longest, classes = scores.shape
        rejected, objections = self.rejected, self.objections
        found, places = passages.locate(rejected.firsts, rejected.lengths, longest)
        scores[places, rejected.lengths[found] - 1] -= self._rejections[found]
        found, places = passages.locate(objections.firsts, objections.lengths, size)
        if len(found):
            barred, lengths = np.zeros((size, classes), np.float32), objections.lengths[found]
            by_place = objections.matches[found] @ objections.own > 0
            np.maximum.at(barred, ranges(places, lengths), np.repeat(by_place, lengths, axis=0))
            touched = summed(barred, longest) > 0
            # Or the span would only change its label.
            scores -= _OBJECTION * (touched * 1.0 + touched.any(axis=2, keepdims=True))

    @cached_property
    def _rejections(self) -> Floats:
        rejected = self.rejected
        sizes = [
            _REJECTED_TERM if names_terms(rule) else _REJECTED_PATTERN for rule in rejected.rules
        ]
        weights: Floats = rejected.matches @ (rejected.own * np.array(sizes, np.float32)[:, None])
        return weights.clip(max=_REJECTED_TERM)

    @cached_property
    def is_term(self) -> Mask:
        """Which places of `votes` a span may reach beyond."""
        sets_ends = [not (names_terms(rule) or is_guess(rule)) for rule in self.votes.rules]
        return ~self.votes.by_any(sets_ends)

    @cached_property
    def _is_character(self) -> Mask:
        index = self.matcher.index
        is_word_part = index.tokenizer.is_word_part
        return np.array(
            [not w.isascii() and (is_cjk(w) or is_word_part(w)) for w in index.words], bool
        )

    @cached_property
    def _log_counts(self) -> Floats:
        return np.log1p(np.bincount(self.matcher.index.tokens)).astype(np.float32)


def supporting(rules: Sequence[Rule]) -> list[Rule]:
    return [rule for rule in rules if rule.accepted and not rule.against]


def objecting(rules: Sequence[Rule]) -> list[Rule]:
    return [rule for rule in rules if rule.accepted and rule.against]


def names_terms(rule: Rule) -> bool:
    """Unlike a regex or a program, a term does not say where its span ends."""
    leaves = (part for part in parts(rule.query) if isinstance(part, Leaf))
    return all(isinstance(leaf, Phrase | Dictionary | Lemma) for leaf in leaves)


def stray_fillers(votes: SpanVotes, matcher: Matcher, fillers: Mask) -> Mask:
    """Where a term such as "WAS" or "IT" has matched the everyday word."""
    is_meant = votes.by_any([rule.always or not names_terms(rule) for rule in votes.rules])
    stray: Mask = (votes.lengths == 1) & fillers[matcher.index.tokens[votes.firsts]] & ~is_meant
    texts = matcher.texts(votes.spans[stray])
    stray[stray] = [text.isalpha() and not (len(text) > 1 and text.isupper()) for text in texts]
    return stray


def means_fillers(votes: SpanVotes, matcher: Matcher, fillers: Mask) -> bool:
    """Whether stop words are what the rules are about, as when they mark pronouns."""
    terms = phrase_keys(matcher.index.tokens, votes.firsts, votes.lengths)
    stray = np.unique(terms[stray_fillers(votes, matcher, fillers)])
    return len(stray) > _FEW_FILLERS * len(np.unique(terms))


def phrase_keys(tokens: Ints, firsts: Ints, lengths: Ints) -> Ints:
    """A number for each span, which is the same for the same words."""
    if not len(firsts):
        return np.empty(0, np.int64)
    steps = ranges(np.zeros_like(lengths), lengths)
    factors = np.random.default_rng(0).integers(1 << 62, size=int(steps.max()) + 1)
    mixed = (tokens[ranges(firsts, lengths)] + 1) * factors[steps]
    keys: Ints = np.add.reduceat(mixed, np.flatnonzero(steps == 0))
    return keys
