"""Span scores and sources, small corpora, and the length limit."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regal_core.assess.confidence import get_confidences
from regal_core.assess.metrics import calibration_error
from regal_core.claims import claims
from regal_core.corpus.corpus import Corpus
from regal_core.documents import Documents
from regal_core.errors import DataError
from regal_core.inputs import read_inputs
from regal_core.kinds import KINDS
from regal_core.kinds.length_limit import MAX_SPAN_CHARACTERS, check_text_lengths
from regal_core.kinds.protocol import Supervision
from regal_core.kinds.several import Part, Several
from regal_core.learn.tagging import sum_by_token
from regal_core.round import run_round
from regal_core.rules.rules_file import parse_rules
from regal_core.saved_model import load_model, save_model
from support import EXAMPLES

CITY_RULE = "Lisbon OR Oslo => LOC"
FLIGHTS = [f"We flew to {city} for {n} nights." for n, city in enumerate(["Lisbon", "Oslo"] * 3, 2)]
TRIPS = [
    f"{subject} {verb} {city} {ending}."
    for subject in ("We", "My parents")
    for verb in ("flew to", "stayed in")
    for city in ("Lisbon", "Oslo")
    for ending in ("for three nights", "last summer", "on a business trip")
]
DIARY = [
    "Maria moved to Lisbon last spring.",
    "Tom works in Oslo as a nurse.",
    "The train from Lisbon was late again.",
    "Maria called her brother yesterday.",
    "It rained all week in Madrid.",
    "Nothing much happened today.",
    "We flew from Oslo to Madrid.",
]
ANNOTATION_COUNT = 50


def run_span_round(cache_directory, texts, rules_text, annotations=None):
    rules = parse_rules(rules_text)
    labels = sorted({rule.label for rule in rules}) or ["LOC"]
    supervision = Supervision(labels, rules, annotations or {})
    return run_round(Documents(Corpus(texts), cache_directory), supervision, kind="spans")


def get_span_texts(texts, predictions):
    return [
        [text[span["start"] : span["end"]] for span in prediction.result]
        for text, prediction in zip(texts, predictions, strict=True)
    ]


@pytest.fixture(scope="module")
def recipes(encodings):
    """The documents, their true spans, and a function from an annotation count to a round."""
    inputs = read_inputs(EXAMPLES / "recipes.jsonl", [EXAMPLES / "recipes.rules"], kind="spans")
    documents = Documents(inputs.corpus, encodings)
    truth = [record["entities"] for record in inputs.table.records]

    @cache
    def train_model(annotation_count):
        annotations = dict(enumerate(truth[:annotation_count]))
        supervision = replace(inputs.supervision, annotations=annotations)
        return run_round(documents, supervision, kind="spans")

    return documents, truth, train_model


@pytest.mark.parametrize(
    ("texts", "rules_text", "entities"),
    [
        (FLIGHTS, CITY_RULE, ["Lisbon", "Oslo"]),
        (FLIGHTS[:1], CITY_RULE, ["Lisbon"]),
        (TRIPS, CITY_RULE, ["Lisbon", "Oslo"]),
        (DIARY, f"{CITY_RULE}\nMaria OR Tom => PER", ["Lisbon", "Oslo", "Madrid", "Maria", "Tom"]),
        (["the battery drains quickly when watching videos"], "battery => Part", ["battery"]),
    ],
)
def test_small_corpus_gets_only_its_entities(encodings, texts, rules_text, entities):
    predictions = run_span_round(encodings, texts, rules_text).predictions

    expected = [[word for word in text.rstrip(".").split() if word in entities] for text in texts]
    assert get_span_texts(texts, predictions) == expected


def test_single_annotation_makes_no_common_word_a_span(encodings):
    texts = [FLIGHTS[0], "The weather was cold and the food expensive.", FLIGHTS[1]]
    annotations = {0: [{"start": 11, "end": 17, "label": "LOC"}]}

    predictions = run_span_round(encodings, texts, "", annotations).predictions

    assert get_span_texts(texts, predictions) == [["Lisbon"], [], ["Oslo"]]


def test_terms_that_cover_a_large_corpus_add_no_common_words(encodings, recipes):
    texts = [f"From Oslo to Lisbon: {text}" for text in recipes[0].corpus.texts[:100]]

    predictions = run_span_round(encodings, texts, CITY_RULE).predictions

    exact_count = get_span_texts(texts, predictions).count(["Oslo", "Lisbon"])
    assert exact_count > 0.9 * len(texts)


def test_source_is_rules_only_if_every_span_is_a_match(encodings):
    predictions = run_span_round(encodings, DIARY, CITY_RULE).predictions

    assert get_span_texts(DIARY, predictions)[-3:] == [["Madrid"], [], ["Oslo", "Madrid"]]
    assert [prediction.source for prediction in predictions[-3:]] == ["model"] * 3
    assert predictions[2].source == "rules"


def test_source_is_model_where_annotations_override_the_label_of_a_match(encodings):
    texts = TRIPS[:12]
    annotations = {
        row: [{"start": text.index("Oslo"), "end": text.index("Oslo") + 4, "label": "ORG"}]
        for row, text in enumerate(texts[:-1])
        if "Oslo" in text
    }

    outcome = run_span_round(encodings, texts, f"{CITY_RULE}\nAcme => ORG", annotations)

    result, _, source = outcome.predictions[-1]
    assert ([span["label"] for span in result], source) == (["ORG"], "model")


@pytest.mark.parametrize("annotation_count", [0, ANNOTATION_COUNT])
def test_score_is_the_probability_that_the_whole_row_is_right(recipes, annotation_count):
    _, truth, train_model = recipes
    pairs = list(zip(train_model(annotation_count).predictions, truth, strict=True))
    unannotated = pairs[annotation_count:]

    scores = np.array([prediction.score for prediction, _ in unannotated])
    is_right = np.array([claims(item.result) == claims(spans) for item, spans in unannotated])

    assert calibration_error(scores, is_right) < 0.15
    kept = is_right[scores >= 0.9]
    assert np.count_nonzero(~kept) <= 1 + 0.1 * len(kept)
    assert len(kept) >= (15 if annotation_count else 0)


def test_saved_model_gives_the_scores_of_its_round(recipes, tmp_path):
    documents, _, train_model = recipes
    outcome = train_model(ANNOTATION_COUNT)
    save_model(outcome.model, tmp_path)

    predictions = load_model(tmp_path).predict(documents.corpus.texts[-20:], documents.cache)

    expected = outcome.predictions[-20:]
    assert [item.source for item in predictions] == [item.source for item in expected]
    expected_scores = [item.score for item in expected]
    assert [item.score for item in predictions] == pytest.approx(expected_scores, abs=1e-3)


@pytest.mark.parametrize(
    "kind", [KINDS["spans"], Several([Part("cities", KINDS["spans"], ["LOC"])])]
)
def test_assessment_confidence_does_not_fall_with_length(encodings, kind):
    documents = Documents(Corpus([FLIGHTS[0], " ".join(TRIPS), " "]), encodings)
    outcome = run_round(documents, Supervision(["LOC"], parse_rules(CITY_RULE)), kind=kind)

    assert outcome.predictions[1].score < 0.5 < outcome.predictions[0].score
    assert get_confidences(outcome.fit) == pytest.approx([1, 1, 0], abs=0.05)


@given(st.integers(1, 12), st.integers(1, 8), st.integers(0, 100))
def test_coverage_sums_the_spans_that_hold_each_token(token_count, max_length, seed):
    probabilities = np.random.default_rng(seed).random((token_count, max_length), np.float32)

    expected = np.zeros(token_count)
    for (first, extra_tokens), probability in np.ndenumerate(probabilities):
        expected[first : first + extra_tokens + 1] += probability
    assert sum_by_token(probabilities) == pytest.approx(expected, rel=1e-5)


def test_overlong_document_is_refused_before_encoding(recipes, tmp_path):
    text_at_limit = "Oslo".ljust(MAX_SPAN_CHARACTERS)
    texts = [FLIGHTS[0], f"{text_at_limit}."]
    message = r"Row 2 \(1,000,001 characters\).* longer than 1,000,000"

    check_text_lengths(Corpus([text_at_limit]))
    with pytest.raises(DataError, match=message):
        run_span_round(tmp_path, texts, CITY_RULE)
    with pytest.raises(DataError, match=message):
        recipes[2](0).model.predict(texts)
    assert not list(tmp_path.rglob("*.safetensors"))
