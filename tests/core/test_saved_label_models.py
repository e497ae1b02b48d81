"""A saved model predicts what its round did, for every row that is not annotated."""

from tempfile import TemporaryDirectory

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from regal_core.corpus.corpus import Corpus
from regal_core.documents import Documents
from regal_core.kinds.protocol import Supervision
from regal_core.round import run_round
from regal_core.rules.rules_file import parse_rules
from regal_core.saved_model import load_model, save_model
from support import LABELS, TEXTS

SAMPLE_TEXTS = TEXTS[:150]
KEYWORDS = ["my", "order", "is", "xyzzy"]
ALL_LABELS = [*LABELS, "Other"]
RULE_LINES = st.tuples(
    st.sampled_from(["", "", "reject:", "always:"]),
    st.sampled_from(KEYWORDS),
    st.sampled_from(["=>", "=> NOT"]),
    st.sampled_from(ALL_LABELS),
).map(" ".join)


@pytest.fixture(scope="module")
def documents(encodings):
    return Documents(Corpus(SAMPLE_TEXTS), encodings)


@pytest.mark.parametrize("kind", ["classification", "multilabel"])
@settings(max_examples=12)
@given(
    rule_lines=st.lists(RULE_LINES, max_size=4),
    label_count=st.integers(2, len(ALL_LABELS)),
    annotated_keyword=st.sampled_from(KEYWORDS),
    annotated_label=st.sampled_from(ALL_LABELS[:2]),
)
@example(
    rule_lines=["my => NOT Account"],
    label_count=4,
    annotated_keyword="my",
    annotated_label="Account",
)
def test_saved_model_predicts_what_its_round_did(
    documents, seeds, kind, rule_lines, label_count, annotated_keyword, annotated_label
):
    labels = ALL_LABELS[:label_count]
    rules = [rule for rule in seeds + parse_rules("\n".join(rule_lines)) if rule.label in labels]
    # Eight like answers on the matches of one keyword refute the rules that disagree with them.
    [probe] = parse_rules(f"{annotated_keyword} => {annotated_label}")
    answer = annotated_label if kind == "classification" else [annotated_label]
    annotations = dict.fromkeys(documents.matcher.rows(probe.query)[:8].tolist(), answer)
    outcome = run_round(documents, Supervision(labels, rules, annotations), kind=kind)
    with TemporaryDirectory() as directory:
        save_model(outcome.model, directory)
        predictions = load_model(directory).predict(documents.corpus, documents.cache)
    for row, (result, score, source) in enumerate(outcome.predictions):
        if row not in annotations:
            assert predictions[row] == (result, pytest.approx(score, abs=1e-3), source)
