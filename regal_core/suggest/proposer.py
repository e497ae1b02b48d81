"""The RuleProposer: rules that a person can judge, chosen for what the answer will teach.

The SnippetSelector's attention says which phrases carry a class. Of those, a rule that the model
is sure of teaches nothing, so the best have many uncertain matches that no verdict has touched.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice, zip_longest

import numpy as np

from regal_core.arrays import Floats, Ints, Mask
from regal_core.denoise.label_matrix import match_matrix
from regal_core.documents import Documents
from regal_core.learn.head import ACCEPTED_ABOVE
from regal_core.rules.query import AllOf, Phrase
from regal_core.rules.rule import Rule
from regal_core.suggest.attention import selector_scores
from regal_core.suggest.pruner import PhrasePruner, is_mostly_within
from regal_core.suggest.refinements import refinements

_ACCEPTANCE_GOAL = 0.72
"""Closer calls teach more, but a reviewer who rejects most of what they see gives up."""
_BAR_RESPONSE = 0.6
_BAR_RANGE = (0.6, 0.85)
_HOPELESS_BELOW = 0.5
_MIN_DOUBT = 0.05
"""In documents. A rule whose matches hold less uncertainty than this is not worth asking about."""
_SUGGESTIONS_A_REFINEMENT = 12


@dataclass(frozen=True)
class Suggestion:
    rule: Rule
    rows: Ints
    precision: float
    """The model's estimate of the share of `rows` that have the rule's label."""
    uncovered: int
    """How many of `rows` no accepted rule matches."""
    worth: float

    def includes(self, other: Suggestion) -> bool:
        return other.rule.label == self.rule.label and is_mostly_within(other.rows, self.rows)


@dataclass(frozen=True)
class RuleProposer:
    documents: Documents
    labels: Sequence[str]
    probabilities: Floats
    verdicts: Sequence[Rule]
    asked: Sequence[Rule]
    """Rules that were shown and have no verdict."""
    gamma: float
    lenience: float = 1

    def reassess(self, waiting: Sequence[Rule]) -> list[Suggestion]:
        found = (
            self.assess(rule, rows)
            for rule in waiting
            if rule.label in self.labels
            and rule not in self.verdicts
            and len(rows := self.documents.matcher.rows(rule.query))
            and not self._pruner.is_known(rule.query, rule.label, rows)
        )
        return [item for item in found if item.precision > _HOPELESS_BELOW * self.lenience]

    def assess(self, rule: Rule, rows: Ints) -> Suggestion:
        label, counted = self.labels.index(rule.label), self.documents.distinct[rows]
        count, hits = int(counted.sum()), self.probabilities[rows, label] @ counted
        worth = self._doubt[rows, label].sum() / max(1, count) ** self.gamma
        uncovered = int(np.count_nonzero(~self._covered[rows]))
        return Suggestion(rule, rows, float(_smoothed(hits, count)), uncovered, float(worth))

    def propose(self, count: int) -> list[Suggestion]:
        """Up to `count` new rules, or none when nothing is worth asking."""
        chosen = self._refinements(count)
        for found in self._phrases() if len(chosen) < count else ():
            # "windows" makes "windows xp" needless, whichever of them came first.
            chosen = [item for item in chosen if not found.includes(item)] + [found]
            if len(chosen) == count:
                break
        return chosen

    def top_phrases(self, scores: Floats, count: int) -> list[Suggestion]:
        """The paper's choice: each class's phrases with the highest `scores`, after pruning."""
        counts = np.diff(self.documents.phrases.matches.indptr)
        usable = (counts >= self._pruner.min_count) & self._pruner.is_polar(scores)
        owner = np.where(usable, scores.argmax(axis=1), -1)

        def best(label: int) -> Iterator[Suggestion]:
            own = np.flatnonzero(owner == label)
            for number in own[np.argsort(-scores[own, label])].tolist():
                if found := self._spelled(number, self.labels[label], least_precision=0):
                    yield replace(found, worth=float(scores[number, label]))

        in_turn = chain.from_iterable(zip_longest(*map(best, range(len(self.labels)))))
        return list(islice(filter(None, in_turn), count))

    def _refinements(self, count: int) -> list[Suggestion]:
        known = [*self.verdicts, *self.asked]
        # Counted over the whole review, since the queue is mostly refilled one at a time.
        room = (len(known) + count) // _SUGGESTIONS_A_REFINEMENT
        room = min(room - sum(isinstance(rule.query, AllOf) for rule in known), 1 + count // 10)
        found = refinements(
            self.documents, self.labels, self.probabilities, known, self.verdicts, self._pruner
        )
        return [
            self.assess(rule, self.documents.matcher.rows(rule.query))
            for _, rule in zip(range(room), found, strict=False)
        ]

    def _phrases(self) -> Iterator[Suggestion]:
        phrases, distinct = self.documents.phrases, self.documents.distinct
        if not len(phrases.tokens):
            return
        counts = phrases.matches @ distinct.astype(np.float32)
        hits = phrases.matches @ (self.probabilities * distinct[:, None])
        owner = hits.argmax(axis=1)
        scores = selector_scores(self.documents, self.probabilities, self.gamma)
        usable = np.flatnonzero(
            (counts >= self._pruner.min_count)
            & (_smoothed(hits.max(axis=1), counts) >= self._bar)
            & (owner < len(self.labels))
            & (scores.argmax(axis=1) == owner)
            & self._pruner.is_polar(scores)
        )
        owner, matches = owner[usable], phrases.matches[usable]
        # Equation 6 at γ = 1 is the attention that one occurrence gets.
        attention = scores[usable, owner] / phrases.document_counts[usable] ** (1 - self.gamma)
        appeal = attention / counts[usable] ** self.gamma
        doubt, turns = self._doubt.copy(), np.ones(self.probabilities.shape[1])
        doubts = (matches @ doubt)[np.arange(len(usable)), owner]
        least = _MIN_DOUBT * self._starvation[owner]
        while (doubts >= least).any():
            best = int(np.where(doubts >= least, appeal * doubts / turns[owner], -1).argmax())
            least[best] = np.inf
            if found := self._spelled(int(usable[best]), self.labels[owner[best]], _BAR_RANGE[0]):
                yield found
                # Its answer will settle most of what others on the same documents would.
                doubt[found.rows] /= 4
                turns[owner[best]] += 1
                own = owner == owner[best]
                doubts[own] = (matches @ doubt[:, owner[best]])[own]

    def _spelled(self, number: int, label: str, least_precision: float) -> Suggestion | None:
        phrase = Phrase(self.documents.phrases.words(number, self.documents.content.index))
        rows = self.documents.matcher.rows(phrase)
        text = None if self._pruner.is_known(phrase, label, rows) else self._pruner.spelling(phrase)
        if text is None:
            return None
        found = self.assess(Rule(phrase, label, text), rows)
        # Its matches in quoted replies count too, since the reviewer will see them.
        if found.precision < least_precision * self.lenience:
            return None
        self._pruner.remember(found.rule)
        return found

    @cached_property
    def _pruner(self) -> PhrasePruner:
        documents = self.documents
        return PhrasePruner(documents.matcher, documents.content, [*self.verdicts, *self.asked])

    @cached_property
    def _covered(self) -> Mask:
        accepted = [rule for rule in self.verdicts if rule.accepted]
        covered: Mask = match_matrix(accepted, self.documents.matcher).sum(axis=1) > 0
        return covered

    @cached_property
    def _starvation(self) -> Floats:
        """More for a class that is rare, or that rules cover little."""
        sizes = self.probabilities.sum(axis=0) + 1
        need: Floats = 1 / (sizes + self._covered @ self.probabilities)
        return need * float(sizes.mean())

    @cached_property
    def _doubt(self) -> Floats:
        """Documents by classes: the variance of the label, less where verdicts have been."""
        judged = match_matrix([*self.verdicts, *self.asked], self.documents.matcher).sum(axis=1)
        novelty = (self.documents.distinct / (1 + judged) ** 2).astype(np.float32)
        doubt: Floats = self.probabilities * (1 - self.probabilities) * novelty[:, None]
        return doubt * self._starvation

    @cached_property
    def _bar(self) -> float:
        """The least estimated precision to ask about. Rejections raise it."""
        rejected = sum(not rule.accepted for rule in self.verdicts)
        share = (rejected + 10 * (1 - _ACCEPTANCE_GOAL)) / (len(self.verdicts) + 10)
        bar = ACCEPTED_ABOVE + _BAR_RESPONSE * (share - (1 - _ACCEPTANCE_GOAL))
        return float(np.clip(bar, *_BAR_RANGE)) * self.lenience


def _smoothed(hits: Floats, counts: Floats | int) -> Floats:
    """One imagined hit and one miss keep a few matches from looking certain."""
    return (hits + 1) / (counts + 2)
