from dataclasses import replace

from regal_core.assess.labelled_set import LabelledSet
from regal_core.assess.reviewer import Reviewer
from regal_core.assess.simulation import Plan, simulate
from regal_core.corpus.corpus import Corpus
from regal_core.denoise.denoisers import MajorityVote
from regal_core.rules.matcher import Matcher
from regal_core.rules.rule import Rule
from support import LABELS, TEXTS, TOPICS


def reviewer(**options):
    corpus = Corpus(["x y"] * 7 + ["y"] + ["x y"] * 3 + ["z"] * 9)
    return Reviewer(Matcher(corpus), ["A"] * 8 + ["B"] * 12, ["A", "B"], **options)


def test_the_reviewer_accepts_above_seventy_percent():
    assert [reviewer().judge(Rule.of(word, "A")).accepted for word in "xy"] == [False, True]


def test_a_careless_reviewer_flips_a_tenth():
    careless = reviewer(careless=True)
    assert 70 < sum(not careless.judge(Rule.of("y", "A")).accepted for _ in range(1000)) < 130


def test_the_rule_table_counts_by_hand():
    table = reviewer().rule_table([Rule.of("x", "A"), Rule.of("z", "B")], MajorityVote())
    assert (table.rules, table.rule_accuracy, table.rule_coverage) == (2, 0.85, 19 / 40)
    assert (table.coverage, table.label_accuracy) == (0.95, 16 / 19)


def test_training_labels_reach_only_the_reviewer(tickets, seeds):
    data = LabelledSet(
        LABELS, seeds, tickets.corpus, TOPICS, Corpus(TEXTS[:50]), TOPICS[:50], "test"
    )
    shuffled = replace(data, train_truth=TOPICS[1:] + TOPICS[:1])
    honest, misled = (
        list(simulate(item, tickets, Plan(10, batch=10))) for item in (data, shuffled)
    )
    assert honest[0].results == misled[0].results
    assert honest[1].verdicts == misled[1].verdicts
    assert honest[1].figures["rules"] > misled[1].figures["rules"]
