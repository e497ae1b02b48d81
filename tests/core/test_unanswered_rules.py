import pytest

from regal_core.kinds.protocol import Supervision
from regal_core.round import run_round
from regal_core.rules.rule import parse_rule
from support import LABELS

UNUSABLE_LINES = [
    r"/(.|..)+\d{9}/ => Billing",
    r"invoice AND /(.|..)+\d{9}/ => Billing",
    "field:missing=1 => Billing",
    "lemma:pay => Billing",
    "invoice => Removed",
]


@pytest.mark.parametrize("parameter", ["waiting", "passed_over"])
def test_an_unusable_rule_with_no_verdict_does_not_stop_suggestions(
    tickets, seeds, parameter, monkeypatch
):
    # With no budget for parsing, running the lemma would raise `PostponedError`.
    monkeypatch.setattr(tickets.matcher, "patience", 0)
    rules = [parse_rule(line) for line in UNUSABLE_LINES]
    outcome = run_round(tickets, Supervision(LABELS, seeds), suggestions=3, **{parameter: rules})
    assert len(outcome.suggestions) == 3
    assert not {item.rule for item in outcome.suggestions} & set(rules)
