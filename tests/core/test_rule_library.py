"""Programs, dictionaries, functions and verdicts, as they reach a model and come back out."""

from dataclasses import replace

import pytest
from snorkel.labeling import labeling_function

from regal_core.analysis_cache import shared_analyses
from regal_core.corpus.corpus import Corpus
from regal_core.corpus.passages import Unit
from regal_core.documents import Documents
from regal_core.errors import RuleError
from regal_core.kinds.protocol import Supervision
from regal_core.round import apply_rules, run_round
from regal_core.rules.knowledge import english
from regal_core.rules.matcher import Matcher
from regal_core.rules.query_parser import parse_query
from regal_core.rules.rule import function_rules
from regal_core.rules.rules_file import parse_rules, read_rules
from regal_core.rules.spans import Spans
from regal_core.saved_model import load_model, save_model
from support import LABELS, ROOT, TEXTS, needs_knowledge

ROUTING = """
dictionary: carriers
| courier
| driver
program: routing
| topic() <- #dictionary("carriers") {Label:="delivery";}
| topic() <- "invoice" {Label:="Billing";}
| topic() <- "weather" OR "the" {Label:="Unheard of";}
program:routing => *
"""


def marked(rules, text, encodings):
    supervision = Supervision([], rules, may_add_labels=True)
    with needs_knowledge():
        documents = Documents(Corpus([text]), encodings)
        for rule in rules:
            documents.matcher.rows(rule.query)
        [found] = apply_rules(documents, supervision, kind="spans")
    return [(text[span["start"] : span["end"]], span["label"]) for span in found.result or []]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("amounts", "👍🏽\r\n$1,200.50, 3 million euros, 2 cats", ["$1,200.50", "3 million euros"]),
        (
            "dates",
            "On 3rd of May, 2021 or March 4 or 2020-01-02",
            ["3rd of May, 2021", "March 4", "2020-01-02"],
        ),
    ],
)
def test_the_shipped_programs(name, text, expected, encodings):
    found = marked(read_rules(ROOT / "examples" / f"{name}.tal"), text, encodings)
    assert found == [(piece, name.title()[:-1]) for piece in expected]


@pytest.mark.parametrize("suffix", ["SPACY", "NLTK", "STANFORD", "ALLEN"])
def test_each_sentiment_classifier(suffix, tmp_path, encodings):
    program = (
        (ROOT / "examples/opinions.tal").read_text().replace("Classifier", f"Classifier{suffix}")
    )
    (tmp_path / "p.tal").write_text(program)
    (tmp_path / "Services.txt").write_text("courier\ninvoice")
    text = "The couriers were wonderful. I hate this terrible invoice."
    found = marked(read_rules(tmp_path / "p.tal"), text, encodings)
    assert found == [("couriers", "positive"), ("invoice", "negative")]


def test_of_overlapping_spans_the_certain_then_the_longest_stays_and_a_tie_gives_none(encodings):
    rules = (
        """hard => A\n"hard drive" => B\nalways: red => A\n"red case" => B\nfan => A\nfan => B"""
    )
    found = marked(parse_rules(rules), "hard drive, red case, fan", encodings)
    assert found == [("hard drive", "B"), ("red", "A")]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Lee met J. Smith in the U.S. today.", "It cost $3.50!", "Why?"],
        ['He said "stop."', "(Really.)", "I can't.", "ok"],
        ["很好。", "真的吗？", "是的"],
    ],
)
def test_sentences(sentences):
    matcher = Matcher(Corpus([("" if "很好。" in sentences else " ").join(sentences), "a\nb\n\nc"]))
    edges = matcher.passages(Unit.SENTENCE)
    assert matcher.texts(Spans.of_tokens(edges[:-1], edges[1:] - edges[:-1])) == [
        *sentences,
        "a\nb",
        "c",
    ]


def test_only_documents_in_question_are_parsed_and_only_once(tmp_path, monkeypatch):
    parsed, analyse = [], english.analyse
    monkeypatch.setattr(english, "analyse", lambda new: parsed.extend(new.texts) or analyse(new))
    texts = ["The mice ran", "A mouse sat", "Nothing here", "It is a big dog"]
    for _ in range(2):
        shared_analyses.cache_clear()
        query = parse_query("lemma:mouse OR pos:ADJ BEFORE/0 dog")
        with needs_knowledge():
            assert Matcher(Corpus(texts), tmp_path).rows(query).tolist() == [0, 1, 3]
    assert sorted(parsed) == sorted(["mouse", *texts[:2], texts[3]])


def test_a_programs_labels_vote_and_the_saved_model_carries_what_it_needs(tickets, seeds, tmp_path):
    rules = parse_rules(ROUTING + 'like:"I forgot my password" => Account', LABELS)
    outcome = run_round(tickets, Supervision(LABELS, seeds + rules))
    like, *own = [str(rule) for rule in outcome.model.rules if rule not in seeds]
    assert like.startswith("like/")
    assert own == [
        'program:"routing > Billing" => Billing',
        'program:"routing > delivery" => Delivery',
    ]
    save_model(outcome.model, tmp_path)
    model = load_model(tmp_path)
    assert model.rules == outcome.model.rules
    # One at a time, since a rule must match a text alike in any company.
    alone = [model.predict(Corpus([text]), tickets.cache)[0] for text in TEXTS[:25]]
    assert [item[::2] for item in alone] == [item[::2] for item in outcome.predictions[:25]]


def test_only_a_person_overrules_a_rule_that_is_always_right(tickets, seeds, tmp_path):
    [rule] = parse_rules("always: password => Delivery")
    first, *others = tickets.matcher.rows(rule.query).tolist()

    def outcome(rule):
        return run_round(tickets, Supervision(LABELS, [*seeds, rule], {first: "Account"}))

    plain, certain = outcome(replace(rule, always=False)), outcome(rule)
    assert {plain.predictions[row].result for row in others} != {"Delivery"}
    assert {certain.predictions[row] for row in others} == {("Delivery", 1.0, "rules")}
    assert certain.predictions[first].result == "Account"
    save_model(certain.model, tmp_path)
    [served] = load_model(tmp_path).predict(Corpus(["login password reset"]), tickets.cache)
    assert served == ("Delivery", 1.0, "rules")


def test_snorkel_functions_vote_beside_rules(tickets, seeds, tmp_path):
    @labeling_function()
    def carriers(x):
        return LABELS.index("Delivery") if "courier" in x.text.lower() else -1

    rules = function_rules([carriers], LABELS)
    alone = apply_rules(tickets, Supervision(LABELS, rules))
    assert [item.result == "Delivery" for item in alone] == ["courier" in t.lower() for t in TEXTS]
    outcome = run_round(tickets, Supervision(LABELS, seeds + rules), suggestions=2)
    assert outcome.remarks() == []
    save_model(outcome.model, tmp_path)
    assert load_model(tmp_path, rules).rules == outcome.model.rules
    with pytest.raises(RuleError, match="carriers"):
        load_model(tmp_path)


def test_a_rule_with_too_many_spans_is_left_out(encodings):
    rules = parse_rules("x NEAR/9000 x => A\ny => B")
    assert marked(rules, "x " * 3000 + "y", encodings) == [("y", "B")]
