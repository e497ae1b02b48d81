from dataclasses import replace

import numpy as np
import pytest
import torch

from regal_core.corpus.corpus import Corpus
from regal_core.corpus.tokens import tokenize
from regal_core.documents import Documents
from regal_core.kinds.protocol import Supervision
from regal_core.learn.snippet_selector import SnippetSelector, select_snippets
from regal_core.round import run_round
from regal_core.rules.matcher import Matcher
from regal_core.rules.query import Phrase
from regal_core.rules.query_parser import parse_query
from regal_core.rules.rule import Rule
from regal_core.rules.rules_file import parse_rules
from regal_core.suggest.pruner import PhrasePruner
from regal_core.suggest.refinements import refinements
from support import LABELS, TEXTS, TOPICS

FILLER = [
    "red",
    "old",
    "new",
    "big",
    "hot",
    "top",
    "low",
    "raw",
    "dry",
    "tax",
    "ceo",
    "app",
    "ads",
    "law",
]


def suggest(documents, rules, count=20, **more):
    return run_round(documents, Supervision(LABELS, rules), suggestions=count, **more).suggestions


@pytest.fixture(scope="module")
def first(tickets, seeds):
    return suggest(tickets, seeds)


def test_most_suggestions_are_right_and_cover_every_label(first):
    right = [np.mean([TOPICS[row] == item.rule.label for row in item.rows]) > 0.7 for item in first]
    assert np.mean(right) >= 0.7
    assert {item.rule.label for item in first} == set(LABELS)


def test_a_suggestions_text_matches_the_rows_it_reports(tickets, first):
    for item in first:
        found = tickets.matcher.rows(parse_query(item.rule.text))
        assert found.tolist() == item.rows.tolist()


def test_nothing_judged_or_passed_over_is_asked_again(tickets, seeds, first):
    rules = [item.rule for item in first]
    verdicts = [*rules[:5], *(replace(rule, accepted=False) for rule in rules[5:15])]
    later = suggest(tickets, seeds + verdicts, passed_over=rules[15:])
    assert later
    assert not {item.rule.query for item in later} & {rule.query for rule in seeds + rules}


def test_a_waiting_rule_leaves_the_queue_when_a_verdict_covers_it(tickets, seeds):
    waiting = parse_rules("courier => Delivery\nwarranty => Product")
    rules = seeds + parse_rules("courier OR driver => Delivery")
    queue = [item.rule for item in suggest(tickets, rules, 5, waiting=waiting)]
    assert len(queue) == 5
    assert [rule in queue for rule in waiting] == [False, True]


def test_numbers_and_markup_are_not_suggested(encodings, seeds):
    debris = {"Billing": "&quot; 4711", "Delivery": "<br />", "Account": "#39;s", "Product": "!!!"}
    texts = [f"{text} {debris[topic]}" for text, topic in zip(TEXTS, TOPICS, strict=True)]
    found = suggest(Documents(Corpus(texts), encodings), seeds, 30)
    words = {word for item in found for word in tokenize(item.rule.text)}
    assert found
    assert not words & {"quot", "4711", "br", "39", "!"}


@pytest.mark.parametrize(
    ("query", "known"), [("refunds", True), ('"full refund"', True), ("parcel", False)]
)
def test_another_form_of_an_accepted_rule_is_known(query, known):
    texts = ["a full refund", "refunds", "my parcel"]
    corpus = Corpus(texts)
    pruner = PhrasePruner(Matcher(corpus), corpus, [Rule.of("refund", "Billing")])
    parsed = parse_query(query)
    assert pruner.is_known(parsed, "Billing", Matcher(corpus).rows(parsed)) is known


def test_the_selector_attends_to_the_token_that_decides_the_class():
    random = np.random.default_rng(0)
    classes, places = random.integers(2, size=400), random.integers(10, size=400)
    states = random.normal(size=(400, 10, 16)).astype(np.float32)
    states[np.arange(400), places, classes] += 6
    found = select_snippets(states.reshape(-1, 16), np.full(400, 10), np.eye(2)[classes])
    attention = found.attention.reshape(400, 10, 2)
    assert attention.sum(axis=1) == pytest.approx(1, abs=1e-4)
    assert (attention[np.arange(400), :, classes].argmax(axis=1) == places).mean() > 0.9
    assert (found.probabilities.argmax(axis=1) == classes).mean() > 0.95


def test_the_document_embedding_mixes_the_class_vectors():
    states, attention = torch.tensor([[2.0, 0], [0, 4]]), torch.eye(2)
    mixed = SnippetSelector.document_embedding(states, attention, torch.tensor([0.75, 0.25]))
    assert mixed.tolist() == [1.5, 1.0]


def test_the_phrase_matrix_agrees_with_the_matcher(tickets):
    phrases, index = tickets.phrases, tickets.content.index
    for number in range(0, len(phrases.tokens), 7):
        expected = tickets.matcher.rows(Phrase(phrases.words(number, index)))
        assert phrases.matches[[number]].indices.tolist() == expected.tolist()


def test_nothing_is_suggested_once_everything_is_annotated(tickets, seeds):
    supervision = Supervision(LABELS, seeds, dict(enumerate(TOPICS)))
    assert run_round(tickets, supervision, suggestions=10).suggestions == []


def test_a_weak_rule_is_refined_by_the_word_that_marks_its_mistakes(encodings):
    fruit = [f"apple {word} pie {other}" for word in FILLER[:4] for other in FILLER[4:9]]
    firms = [f"apple {word} {other}" for word in FILLER[9:] for other in FILLER[:9]]
    documents = Documents(Corpus(fruit + firms), encodings)
    probabilities = np.eye(2)[[0] * len(fruit) + [1] * len(firms)]
    rules = [Rule.of("apple", "Firm")]
    pruner = PhrasePruner(documents.matcher, documents.content, rules)

    def refined(known):
        return list(refinements(documents, ["Fruit", "Firm"], probabilities, known, rules, pruner))

    [found] = refined(rules)
    assert str(found) == "apple AND NOT pie => Firm"
    assert refined([*rules, found]) == []
