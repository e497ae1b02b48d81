"""A label gets rows only as far as the corpus holds evidence for it."""

import json

import pytest

from regal_core.corpus.corpus import Corpus
from regal_core.documents import Documents
from regal_core.kinds.protocol import Supervision
from regal_core.round import run_round
from regal_core.rules.rules_file import parse_rules, read_rules
from support import EXAMPLES, LABELS, TEXTS, TOPICS, accuracy

LEGAL_RULES = "lawyer => Legal\nsolicitor => Legal\nlawsuit => Legal"
LEGAL_TEXTS = [
    "My solicitor will be writing to you about this breach of contract.",
    "I have instructed a lawyer and intend to recover damages from your company.",
    "Unless this is settled in fourteen days I will file a lawsuit.",
    "Please give me the address at which court papers can be served on you.",
    "This is a formal letter before action under the Consumer Rights Act.",
    "I am taking you to the small claims court over this.",
    "You are using my photograph without a licence, which infringes my copyright.",
    "Clause nine of your terms is unlawful and no judge would enforce it.",
    "Our attorney requires you to preserve all records for the coming litigation.",
    "I will sue you for negligence and claim my costs as well.",
]
ANNOTATIONS = dict(enumerate(TOPICS[:100]))
MAX_STRAY_ROWS = 12


def predict_results(documents, labels, rules=(), annotations=None, kind="classification"):
    outcome = run_round(documents, Supervision(labels, rules, annotations or {}), kind=kind)
    return [prediction.result for prediction in outcome.predictions]


@pytest.mark.parametrize(
    ("absent_labels", "rule_text", "annotations"),
    [
        (["Legal"], LEGAL_RULES, {}),
        (["Legal"], LEGAL_RULES, ANNOTATIONS),
        (["Legal"], "", {}),
        (["Legal"], f"{LEGAL_RULES}\nlegal => Legal", {}),
        (["Legal", "Recipes", "Astronomy", "Careers"], LEGAL_RULES, {}),
    ],
    ids=["unmatched rules", "annotations", "name only", "stray match", "several"],
)
def test_absent_label_gets_almost_no_rows(tickets, seeds, absent_labels, rule_text, annotations):
    rules = seeds + parse_rules(rule_text)
    results = predict_results(tickets, LABELS + absent_labels, rules, annotations)
    assert sum(result in absent_labels for result in results) <= MAX_STRAY_ROWS
    assert accuracy(results) > 0.92


@pytest.mark.parametrize("annotations", [{}, ANNOTATIONS], ids=["names", "annotations"])
def test_absent_label_gets_almost_no_rows_without_any_rule(tickets, annotations):
    results = predict_results(tickets, [*LABELS, "Legal"], annotations=annotations)
    assert results.count("Legal") <= MAX_STRAY_ROWS
    assert accuracy(results) > 0.85


@pytest.mark.parametrize("labels", [["Legal"], ["Legal", "Other"], ["Legal", "Delivery", "Other"]])
def test_absent_label_gets_almost_no_rows_beside_a_catch_all(tickets, seeds, labels):
    rules = [rule for rule in seeds + parse_rules(LEGAL_RULES) if rule.label in labels]
    assert predict_results(tickets, labels, rules).count("Legal") <= MAX_STRAY_ROWS


@pytest.mark.parametrize("rule_text", [LEGAL_RULES, ""], ids=["unmatched rules", "name only"])
def test_absent_multilabel_label_changes_no_result(encodings, rule_text):
    lines = (EXAMPLES / "feedback.jsonl").read_text(encoding="utf-8").splitlines()
    documents = Documents(Corpus(json.loads(line)["text"] for line in lines), encodings)
    rules = read_rules(EXAMPLES / "feedback.rules")
    labels = sorted({rule.label for rule in rules})
    expected = predict_results(documents, labels, rules, kind="multilabel")
    rules += parse_rules(rule_text)
    results = predict_results(documents, [*labels, "Legal"], rules, kind="multilabel")
    assert not any("Legal" in result for result in results)
    assert accuracy(results, expected) > 0.97


@pytest.mark.parametrize("rule_text", [LEGAL_RULES, "lawyer => Legal"])
def test_class_of_ten_rows_is_found_and_stays_small(encodings, seeds, rule_text):
    documents = Documents(Corpus([*LEGAL_TEXTS, *TEXTS]), encodings)
    results = predict_results(documents, [*LABELS, "Legal"], seeds + parse_rules(rule_text))
    assert results[:10].count("Legal") >= 6
    assert results[10:].count("Legal") <= 5


@pytest.mark.parametrize("label", LABELS)
def test_real_class_whose_rules_match_nothing_is_found(tickets, seeds, label):
    rules = [rule for rule in seeds if rule.label != label] + parse_rules(f"xyzzy => {label}")
    assert accuracy(predict_results(tickets, LABELS, rules)) > 0.88


def test_rules_of_an_absent_label_apply_to_new_texts(tickets, seeds):
    supervision = Supervision([*LABELS, "Legal"], seeds + parse_rules(LEGAL_RULES))
    predictions = run_round(tickets, supervision).model.predict(LEGAL_TEXTS[:3], tickets.cache)
    assert [prediction.result for prediction in predictions] == ["Legal"] * 3


def test_more_classes_than_the_full_mixture_takes_are_learned(tickets, seeds):
    absent_labels = [f"Code {number}" for number in range(170)]
    annotations = dict(enumerate(TOPICS[:300]))
    results = predict_results(tickets, LABELS + absent_labels, seeds, annotations)
    assert accuracy(results[300:], TOPICS[300:]) > 0.85
