"""The arithmetic under spans, against brute force."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regal_core.corpus.corpus import Corpus
from regal_core.corpus.tokens import tokenize
from regal_core.denoise.span_votes import Marked, SpanVotes, apart, enclosing, outermost
from regal_core.encoder.token_states import TokenStates
from regal_core.learn.lattice import IMPOSSIBLE, Passages
from regal_core.options import ENGLISH_ENCODER
from regal_core.rules.context import MAX_FILLING, Context
from regal_core.rules.matcher import Matcher
from regal_core.rules.rules_file import parse_rules
from regal_core.rules.spans import Spans

PLACES = st.lists(st.tuples(st.integers(0, 12), st.integers(1, 5)), max_size=8)


def spans_of(places):
    firsts, lengths = np.array(places, np.int64).reshape(-1, 2).T
    return Spans.union([Spans.of_tokens(firsts, lengths)])


def pairs(spans):
    return list(zip(spans.firsts.tolist(), spans.afters.tolist(), strict=True))


def cuttings(start, end, longest, classes):
    if start == end:
        yield []
        return
    yield from cuttings(start + 1, end, longest, classes)
    for length in range(min(longest, end - start)):
        for rest in cuttings(start + length + 1, end, longest, classes):
            yield from ([(start, length, label), *rest] for label in range(classes))


@given(st.lists(st.integers(1, 5), min_size=1, max_size=3), st.integers(0, 99))
def test_marginals_sum_over_every_way_to_cut_a_passage(lengths, seed):
    passages = Passages.between(np.cumsum([0, *lengths]))
    scores = np.random.default_rng(seed).normal(0, 3, (sum(lengths), 3, 2)).astype(np.float32)
    scores[np.arange(3) >= passages.room[:, None]] = IMPOSSIBLE
    expected = np.zeros(scores.shape)
    for start, length in zip(passages.starts, lengths, strict=True):
        ways = list(cuttings(start, start + length, 3, 2))
        weights = [math.exp(sum(scores[cell] for cell in way)) for way in ways]
        for way, weight in zip(ways, weights, strict=True):
            for cell in way:
                expected[cell] += weight / sum(weights)
    assert passages.marginals(scores) == pytest.approx(expected, abs=1e-4)


def test_a_long_run_of_certain_spans_does_not_overflow():
    passages = Passages.between(np.array([0, 1000]))
    assert passages.marginals(np.full((1000, 1, 1), 99, np.float32)) == pytest.approx(1)


@given(PLACES, PLACES)
def test_nesting_and_overlap(one, other):
    spans, others = spans_of(one), spans_of(other)
    for (a, b), found in zip(pairs(spans), enclosing(spans, others), strict=True):
        around = [n for n, (c, d) in enumerate(pairs(others)) if c <= a and b <= d]
        assert found in (around or [-1])
    inside = [sum(c <= a and b <= d for c, d in pairs(spans)) > 1 for a, b in pairs(spans)]
    assert (~outermost(spans)).tolist() == inside
    taken = []
    for a, b in reversed(pairs(spans)):
        taken += [(a, b)] * all(b <= c or d <= a for c, d in taken)
    assert pairs(spans[apart(spans.starts, spans.ends, np.arange(len(spans))[::-1])]) == sorted(
        taken
    )


@given(
    st.lists(
        st.lists(st.sampled_from(["x", "y", "z", "the", ","]), max_size=9), min_size=1, max_size=4
    ),
    st.sampled_from(["x _", "_ x", "the _ y", "x y _", "_ the y", "the _ ,"]),
)
def test_a_context_matches_what_fills_its_blank(rows, pattern):
    before, after = (part.split() for part in pattern.split("_"))
    expected, base = [], 0
    for words in rows:
        fills = [word not in ("the", ",") for word in words] + [False]
        for a in range(len(before), len(words)):
            ends = [
                b
                for b in range(a + 1, min(a + MAX_FILLING, len(words)) + 1)
                if all(fills[a:b])
                and words[a - len(before) : a] == before
                and (words[b : b + len(after)] == after if after else not fills[b])
                and (before or not fills[a - 1])
            ]
            expected += [(base + a, base + b) for b in (ends[:1] if before else ends)]
        base += len(words)
    matcher = Matcher(Corpus(map(" ".join, rows)))
    assert pairs(matcher.all_spans(Context.of(pattern))) == expected


def test_of_classifiers_that_disagree_the_one_that_errs_gets_least_say():
    random = np.random.default_rng(0)
    truth = random.integers(3, size=600)
    said = {
        name: np.where(random.random(600) < accuracy, truth, random.integers(3, size=600))
        for name, accuracy in {"a": 0.9, "b": 0.8, "c": 0.2}.items()
    }
    fields = [{name: own[row] for name, own in said.items()} for row in range(600)]
    matcher, classes = Matcher(Corpus(["fan"] * 600, fields)), ["0", "1", "2"]
    lines = (f"fan AND field:{name}={label} => {label}" for name in said for label in classes)
    votes = SpanVotes.cast(matcher, parse_rules("\n".join(lines)), classes)
    say = votes.weigh(matcher.index, Marked.of(matcher.index, {}, classes)).say
    assert say[6:].max() < say[:6].min() / 2
    assert np.mean(votes.preferences(say).argmax(axis=1) == truth) > 0.87


def test_every_token_of_a_long_or_odd_text_has_its_own_state(encodings):
    texts = [
        "",
        "👍🏽\r\nC++ 手机 \u200b \x00",
        "Stir the soup. " * 300 + "Add garlic.",
        "Add garlic.",
    ]
    states = (
        TokenStates(Corpus(texts), encodings, ENGLISH_ENCODER).of_rows(np.arange(4)).astype(float)
    )
    assert len(states) == sum(len(tokenize(text)) for text in texts)
    assert (states[:-3] @ states[-2]).argmax() == len(states) - 5
