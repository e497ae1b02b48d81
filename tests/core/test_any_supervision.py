"""Whatever the texts, rules and annotations, a round gives well-formed results or says why not."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regal_core.claims import claims
from regal_core.corpus.corpus import Corpus
from regal_core.documents import Documents
from regal_core.errors import NothingToLearnError
from regal_core.kinds.protocol import Supervision
from regal_core.round import apply_rules, run_round
from regal_core.rules.rules_file import parse_rules

TEXTS = ["", " \r\n", "fan", "the fan 👍🏽\r\nthe lid.", "手机 fan5 lid, it", "!!!", "a lid " * 90]
QUERIES = ["fan", '"the fan"', "/an|5/", "it", 'context:"the _"', "NOT lid", "/(?s).+/", "absent"]
LABELS = ["A", "A > x", "B"]


@st.composite
def cases(draw, kind):
    texts = draw(st.lists(st.sampled_from(TEXTS), min_size=1, max_size=4))
    labels = LABELS[: 1 if kind == "answers" else draw(st.integers(1, 3))]
    label = st.sampled_from(labels)
    line = st.tuples(
        st.sampled_from(["", "", "reject:", "always:"]),
        st.sampled_from(QUERIES),
        st.sampled_from(["=>", "=>", "=> NOT"]),
        label | st.just("*"),
    )
    rules = parse_rules("\n".join(map(" ".join, draw(st.lists(line, max_size=4)))))

    def result(text):
        if kind in ("classification", "multilabel"):
            return label if kind == "classification" else st.lists(label, unique=True)
        ends = st.lists(st.integers(0, len(text)), min_size=2, max_size=2, unique=True).map(sorted)
        span = st.builds(
            lambda at, name: {"start": at[0], "end": at[1], "label": name}, ends, label
        )
        return st.lists(span, max_size=3) if text else st.just([])

    rows = draw(st.sets(st.sampled_from(range(len(texts)))))
    return texts, Supervision(labels, rules, {row: draw(result(texts[row])) for row in rows})


@pytest.mark.parametrize("kind", ["classification", "multilabel", "spans", "answers"])
@settings(max_examples=25)
@given(data=st.data())
def test_results_are_well_formed(kind, encodings, data):
    texts, said = data.draw(cases(kind))
    documents = Documents(Corpus(texts, [{"question": "Which?"}] * len(texts)), encodings)
    outcomes = [apply_rules(documents, said, kind=kind)]
    try:
        outcome = run_round(documents, said, kind=kind, suggestions=3, to_annotate=2)
        outcomes += [outcome.predictions]
        again = outcome.model.predict(documents.corpus, documents.cache)
    except NothingToLearnError:
        again = outcomes[0]
    for predictions in outcomes:
        for row, (result, score, source) in enumerate(predictions):
            assert (source == "human") == (row in said.annotations)
            assert (result is None) == (source == "none") == (score is None)
            assert score is None or 0 <= score <= 1
            if source == "human" and kind != "multilabel":
                assert claims(result) == claims(said.annotations[row])
            elif source != "human" and kind in ("spans", "answers"):
                ends = [span[key] for span in result or () for key in ("start", "end")]
                assert all(a <= b for a, b in pairwise([0, *ends, len(texts[row])]))
    unread = set(range(len(texts))) - set(said.annotations)
    assert all(again[row].result == outcomes[-1][row].result for row in unread)
