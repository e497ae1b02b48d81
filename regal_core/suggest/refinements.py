"""Narrower forms of an accepted rule that is often wrong: `x AND y`, and `x AND NOT y`."""

from collections.abc import Iterator, Sequence

import numpy as np

from regal_core.arrays import Floats
from regal_core.documents import Documents
from regal_core.rules.query import AllOf, Phrase, is_plain
from regal_core.rules.rule import Rule
from regal_core.suggest.pruner import PhrasePruner

_WEAK_BELOW = 0.77
_MIN_GAIN = 0.1
_MIN_KEPT = 0.25
_PARTNERS_TRIED = 5


def refinements(
    documents: Documents,
    labels: Sequence[str],
    probabilities: Floats,
    known: Sequence[Rule],
    verdicts: Sequence[Rule],
    pruner: PhrasePruner,
) -> Iterator[Rule]:
    """One for each weak rule that has had none, starting with the rule that errs most."""
    refined = {rule.query.operands[0] for rule in known if isinstance(rule.query, AllOf)}
    weak = []
    for rule in verdicts:
        is_open_to_it = rule.verdict == "accept" and is_plain(rule.query)
        if is_open_to_it and rule.query not in refined and not isinstance(rule.query, AllOf):
            rows = documents.matcher.rows(rule.query)
            rows = rows[documents.distinct[rows]]
            right = probabilities[rows, labels.index(rule.label)]
            if len(rows) >= 3 * pruner.min_count and right.mean() < _WEAK_BELOW:
                weak.append((float(len(rows) - right.sum()), rule, rows, right))

    for _, rule, rows, right in sorted(weak, key=lambda item: -item[0]):
        within = documents.phrases.matches[:, rows]
        with_it, hits = within.sum(axis=1), within @ right
        # The first half of each array is for AND, and the second for AND NOT.
        kept = np.concatenate([with_it, len(rows) - with_it])
        precision = (np.concatenate([hits, right.sum() - hits]) + 1) / (kept + 2)
        gain = precision - right.mean()
        usable = (gain >= _MIN_GAIN) & (kept >= max(pruner.min_count, _MIN_KEPT * len(rows)))
        candidates = np.flatnonzero(usable)
        for best in candidates[np.argsort(-(gain * kept)[candidates])][:_PARTNERS_TRIED]:
            negated, number = divmod(int(best), len(with_it))
            partner = Phrase(documents.phrases.words(number, documents.content.index))
            repeats = isinstance(rule.query, Phrase) and {*rule.query.words} & {*partner.words}
            if (negated or not repeats) and (text := pruner.spelling(partner)):
                first = rule.text if isinstance(rule.query, Phrase) else f"({rule.text})"
                yield Rule.of(f"{first} AND {'NOT ' * negated}{text}", rule.label)
                break
