from collections import Counter

import pytest

from regal_core.corpus.corpus import Corpus
from regal_core.documents import Documents
from regal_core.errors import DataError, NothingToLearnError
from regal_core.kinds.protocol import NO_PREDICTION, Prediction, Supervision
from regal_core.options import Options
from regal_core.round import run_round
from regal_core.rules.rules_file import parse_rules
from regal_core.saved_model import load_model, save_model
from support import LABELS, TEXTS, TOPICS, accuracy


def labels_from(documents, rules=(), annotations=None, labels=LABELS, **options):
    outcome = run_round(
        documents, Supervision(labels, rules, annotations or {}), Options(**options)
    )
    return [prediction.result for prediction in outcome.predictions]


@pytest.mark.parametrize("denoiser", ["accuracy", "majority", "snorkel", "snorkel-balanced"])
def test_twelve_keywords_label_the_documents_that_they_do_not_match(tickets, seeds, denoiser):
    outcome = run_round(tickets, Supervision(LABELS, seeds), Options(denoiser=denoiser))
    assert outcome.report.covered_documents < len(TEXTS) / 4
    assert accuracy([item.result for item in outcome.predictions]) > 0.8


def test_annotations_alone_are_enough(tickets):
    assert accuracy(labels_from(tickets, annotations=dict(enumerate(TOPICS[:60])))) > 0.8


def test_label_names_alone_are_a_start(tickets):
    assert accuracy(labels_from(tickets)) > 0.6


@pytest.mark.parametrize("labels", [LABELS, ["Billing"]])
def test_rules_for_one_class_do_not_make_everything_that_class(tickets, labels):
    found = Counter(labels_from(tickets, parse_rules("invoice => Billing"), labels=labels))
    assert 0 < found["Billing"] < 0.6 * len(TEXTS)


def test_a_human_label_wins_on_its_own_document(tickets, seeds):
    row = next(row for row, text in enumerate(TEXTS) if "invoice" in text)
    outcome = run_round(tickets, Supervision(LABELS, seeds, {row: "Product"}))
    assert outcome.predictions[row] == Prediction("Product", 1.0, "human")


def test_an_accepted_rule_moves_its_matches_and_a_rejected_one_does_not(tickets, seeds):
    rows = [row for row, text in enumerate(TEXTS) if "courier" in text.lower()]

    def moved(rule):
        found = labels_from(tickets, seeds + parse_rules(rule))
        return sum(found[row] == "Product" for row in rows) / len(rows)

    assert moved("courier => Product") > 0.5 > moved("reject: courier => Product")


def test_the_order_of_rules_changes_nothing(tickets, seeds):
    forwards, backwards = (run_round(tickets, Supervision(LABELS, r)) for r in (seeds, seeds[::-1]))
    assert forwards.predictions == backwards.predictions


@pytest.mark.parametrize("texts", [["invoice"], ["invoice", "invoice"], ["invoice", "?", "x y"]])
def test_a_tiny_corpus_with_empty_texts_works(encodings, seeds, texts):
    documents = Documents(Corpus([*texts, "", " \n"]), encodings)
    outcome = run_round(documents, Supervision(LABELS, seeds), suggestions=5)
    assert outcome.predictions[0].result == "Billing"
    assert outcome.predictions[-2:] == [NO_PREDICTION] * 2
    assert outcome.suggestions == []


def test_a_corpus_without_text_is_refused(encodings, seeds):
    with pytest.raises(NothingToLearnError):
        run_round(Documents(Corpus(["", " "]), encodings), Supervision(LABELS, seeds))


def test_a_saved_model_predicts_what_the_round_did(tickets, seeds, tmp_path):
    outcome = run_round(tickets, Supervision(LABELS, seeds))
    save_model(outcome.model, tmp_path)
    again = load_model(tmp_path).predict(Corpus(TEXTS[:50]), tickets.cache)
    for found, expected in zip(again, outcome.predictions, strict=False):
        assert found == (expected.result, pytest.approx(expected.score, abs=1e-3), expected.source)


def test_a_model_from_a_later_release_is_refused(tmp_path):
    (tmp_path / "model.json").write_text('{"format": 99}')
    with pytest.raises(DataError, match="newer release"):
        load_model(tmp_path)


def test_a_catch_all_class_without_keywords_keeps_what_the_others_do_not_claim(tickets, seeds):
    rules = [rule for rule in seeds if rule.label == "Delivery"]
    truth = [topic if topic == "Delivery" else "Other" for topic in TOPICS]
    assert accuracy(labels_from(tickets, rules, labels=["Delivery", "Other"]), truth) > 0.85


def test_a_rare_class_stays_rare(encodings, seeds):
    rows = [row for row, topic in enumerate(TOPICS) if topic == "Product"]
    rows += [row for row, topic in enumerate(TOPICS) if topic == "Billing"][:30]
    rules = [rule for rule in seeds if rule.label in ("Billing", "Product")]
    documents = Documents(Corpus(TEXTS[row] for row in rows), encodings)
    found = labels_from(documents, rules, labels=["Billing", "Product"])
    assert accuracy(found, [TOPICS[row] for row in rows]) > 0.85


def test_a_rule_that_annotations_contradict_is_flagged_and_loses_its_hold(tickets, seeds):
    [wrong] = parse_rules("courier => Product")
    rows = [row for row, text in enumerate(TEXTS) if "courier" in text.lower()]
    annotations = dict.fromkeys(rows[:6], "Delivery")
    outcome = run_round(tickets, Supervision(LABELS, [*seeds, wrong], annotations))
    assert outcome.contradicted == [(wrong, 0, 6)]
    assert (
        Counter(outcome.predictions[row].result for row in rows[6:])["Product"] < len(rows[6:]) / 2
    )


def test_the_documents_to_annotate_are_uncertain_and_new(tickets, seeds):
    outcome = run_round(tickets, Supervision(LABELS, seeds), to_annotate=20)
    scores = [prediction.score for prediction in outcome.predictions]
    assert max(scores[row] for row in outcome.to_annotate) < sorted(scores)[len(scores) // 3]
    answered = {row: TOPICS[row] for row in outcome.to_annotate}
    later = run_round(tickets, Supervision(LABELS, seeds, answered), to_annotate=20)
    assert len({*later.to_annotate, *answered}) == 40
