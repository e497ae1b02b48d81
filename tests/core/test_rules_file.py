import pytest

from regal_core.errors import DataError, RuleError
from regal_core.rules.rule import settle
from regal_core.rules.rules_file import parse_rules, read_rules

LABELS = ["Business", "Sci/Tech", "Sports", "World"]


def test_a_file_saved_on_windows_reads_like_a_clean_one(tmp_path):
    path = tmp_path / "news.rules"
    path.write_bytes(b"\xef\xbb\xbf# note\r\n\r\n goal  => sports \r\nReject: night => Sports\r\n")
    assert [*map(str, read_rules(path, LABELS))] == ["goal => Sports", "reject: night => Sports"]


def test_an_unknown_label_is_placed_and_a_near_one_offered():
    with pytest.raises(RuleError) as caught:
        parse_rules("# a\n\nfootball OR goal => Sprots", LABELS, "news.rules")
    assert str(caught.value) == (
        'news.rules:3:21: unknown label "Sprots". Did you mean "Sports"? '
        "The choices are: Business, Sci/Tech, Sports, World."
    )


def test_the_last_arrow_splits_and_a_hash_inside_a_line_is_text():
    [rule] = parse_rules('"a => b" OR c# => World', LABELS)
    assert (rule.text, rule.label) == ('"a => b" OR c#', "World")


def test_a_comment_after_a_rule_does_not_become_a_label():
    with pytest.raises(RuleError, match="a line of its own"):
        parse_rules("goal => Sports # mine")


def test_the_later_verdict_counts_however_the_rule_was_typed():
    [rule] = settle(parse_rules('Goal => Sports\nreject: "goal" => Sports'))
    assert not rule.accepted


def test_a_file_in_another_encoding_is_refused_with_its_line(tmp_path):
    path = tmp_path / "old.rules"
    path.write_bytes("a => World\ncafé => World".encode("latin-1"))
    with pytest.raises(DataError, match=r"old\.rules:2: this is not UTF-8"):
        read_rules(path)
