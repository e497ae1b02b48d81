import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regal_backend.review import cards
from regal_backend.review.box import read_line
from regal_backend.review.imports import news_to
from regal_backend.review.previews import preview
from regal_backend.review.verdicts import read_review
from regal_core.corpus.corpus import Corpus
from regal_core.corpus.tokens import tokenize
from regal_core.rules.matcher import Matcher
from regal_core.rules.query_parser import literal
from regal_core.rules.rule import Rule, parse_rule, settle
from regal_core.rules.rules_file import parse_rule_set
from regal_core.rules.screening import screen
from regal_core.suggest.proposer import Suggestion
from support import answer

LABELS = ["A", "B"]


def previewed(decision, review, texts):
    matcher = Matcher(Corpus(texts))
    return preview(decision, matcher, review.library, lambda r: screen(r, matcher, LABELS), False)


def task(card, *results, number=1, **fields):
    annotations = [
        {"id": place, "updated_at": f"2027-01-{place:02}T10:00:00Z", "result": result, **fields}
        for place, result in enumerate(results, number)
    ]
    dates = dict.fromkeys(
        ["created_at", "updated_at"], f"2027-01-{number + len(results):02}T09:00Z"
    )
    return card | dates | {"id": number, "annotations": annotations}


def suggested(query="goal", texts=("a goal",)):
    found = Suggestion(Rule.of(query, "A"), np.arange(len(texts)), 0.9, 1, 1.0)
    return cards.suggestion_card(found, Matcher(Corpus(texts)), LABELS)


def verdicts(*tasks):
    return [str(rule) for rule in settle(read_review(tasks, LABELS).rules)]


@pytest.mark.parametrize(
    ("line", "rules"),
    [
        ("money back, refund", ['"money back" => A', "refund => A"]),
        ("C++ (beta); a.b*", ['"C++ (beta)" => A', '"a.b*" => A']),
        ("$1,000", ['"$1,000" => A']),
        ("手机，电脑", ["手机 => A", "电脑 => A"]),
        ('"a b", "c"', ['"a b" => A', '"c" => A']),
        ("a AND NOT b", ["a AND NOT b => A"]),
        ("refund*, bill", ["refund* => A", "bill => A"]),
        ("bill, money back => B", ["bill => B", '"money back" => B']),
        ("/a{1,2}=>b/i", ["/a{1,2}=>b/i => A"]),
        ("lemma:go, ^hi", ["lemma:go => A", "^hi => A"]),
        ("field:stars>=4", ["field:stars>=4 => A"]),
        ("#tag OR x", ["(#tag OR x) => A"]),
        ("always: a b => B", ["always: a b => B"]),
        ("a OR b => b", ["a OR b => B"]),
    ],
)
def test_what_a_typed_line_means(line, rules):
    assert [str(rule) for rule in read_line(line, "A", LABELS)] == rules


def test_a_verdict_binds_to_the_rule_and_label_in_the_annotation():
    assert verdicts(task(suggested(), answer("Accept", "own goal", "B"))) == ['"own goal" => B']


def test_the_latest_verdict_counts():
    assert verdicts(task(suggested(), answer("Accept"), answer("Reject"))) == ["reject: goal => A"]


@pytest.mark.parametrize(("verdict", "fields"), [("Unsure", {}), ("Accept", {"was_cancelled": 1})])
def test_unsure_and_skipped_rules_are_neither_used_nor_waiting(verdict, fields):
    review = read_review([task(suggested(), answer(verdict), **fields)], LABELS)
    assert (review.rules, review.waiting) == ([], {})
    assert review.passed_over == [Rule.of("goal", "A")]


def test_a_bad_line_comes_back_once_and_the_good_lines_count():
    typed = task(cards.blank_card(LABELS), answer("Accept", "goal\n<b> AND (x", "A"))
    review = read_review([typed], LABELS)
    assert review.rules == [Rule.of("goal", "A")]
    [mistake] = review.mistakes
    card = cards.mistake_card(mistake, LABELS)
    assert 'closing ")"' in card["data"]["stats"]
    assert "<b>" not in card["data"]["examples"]
    assert read_review([typed, task(card, number=2)], LABELS).mistakes == []


def test_a_rule_without_a_label_comes_back():
    [mistake] = read_review(
        [task(cards.blank_card(LABELS), answer("Accept", "x"))], LABELS
    ).mistakes
    assert "no label" in mistake.error.reason


def test_examples_are_escaped_and_highlighted():
    examples = suggested(texts=["<img src=x> a GOAL & more"])["data"]["examples"]
    assert examples == "<p>&lt;img src=x&gt; a <mark>GOAL</mark> &amp; more</p>"


TERMS = st.text("ab ,;()*=>\"'#:/^<-|", min_size=1).filter(tokenize).map(literal)


@given(
    st.lists(TERMS | st.sampled_from(["a,b", "ab*", "a=>b"]), min_size=1, max_size=3), st.booleans()
)
def test_an_imported_rule_reads_back_as_itself(terms, accepted):
    rule = Rule.of(" ".join(terms), "B", accepted=accepted)
    card = cards.imported_card(rule, LABELS, "From a file")
    [again] = read_review([task(card, card["annotations"][0]["result"])], LABELS).rules
    assert (again, again.accepted) == (rule, accepted)


PROGRAM = 'late() <- #dictionary("carriers"), "is", "late".'
TEXTS = ["the van is late", "the <b>courier</b>", "a goal"]


def typed(text, label=None, verdict="Accept", **fields):
    return task(cards.blank_card(LABELS), answer(verdict, text, label), **fields)


def preview_of(review):
    decision = review.unseen[-1]
    shown = previewed(decision, review, TEXTS)
    return cards.preview_card(decision, *shown, LABELS)


def test_a_program_uses_the_latest_dictionary_of_a_name_whenever_it_was_written():
    tasks = [
        typed("dictionary: carriers\ncourier", number=1),
        typed(PROGRAM, "A", number=2),
        typed("Dictionary: Carriers\r\nvan", number=3),
    ]
    review = read_review(tasks, LABELS)
    [rule] = review.rules
    assert (str(rule), review.mistakes) == ("program:late => A", [])
    assert Matcher(Corpus(TEXTS)).offsets(rule.query) == {0: [(4, 15)]}


def test_an_error_in_a_program_is_shown_at_its_line_and_column_in_the_box():
    [mistake] = read_review([typed('program: p\n\np() <- "a", q().', "A")], LABELS).mistakes
    data = cards.mistake_card(mistake, LABELS)["data"]
    assert data["stats"].startswith('Line 3, column 13: unknown rule "q"')
    assert "<mark>q</mark>()" in data["examples"]


def test_a_preview_shows_matches_and_changes_nothing_until_it_is_changed():
    first = typed("courier, van", "A")
    card = preview_of(read_review([first], LABELS))
    assert card["data"]["stats"].startswith("Matches 2 of 3 documents.")
    assert "&lt;b&gt;<mark>courier</mark>" in card["data"]["examples"]

    def after(*result, first=first, **fields):
        return verdicts(first, task(card, answer(*result), number=2, **fields))

    assert read_review([first, task(card, answer("Accept"), number=2)], LABELS).unseen == []
    assert after("Accept") == ["courier => A", "van => A"]
    assert after("Unsure") == []
    assert after("Accept", "van") == ["van => A"]
    assert after("Always right", "van", "B") == ["always: van => B"]
    assert after("Accept", first=typed("goal", "A", number=3)) == ["goal => A"]
    assert after("Accept", "goal", completed_by=7) == ["courier => A", "goal => A", "van => A"]


@pytest.mark.parametrize(
    ("given", "stands"),
    [
        ([(1, "Accept"), (2, "Reject")], "reject: goal => A"),
        ([(1, "Accept"), (2, "Always right"), (3, "Reject")], "always: goal => A"),
        ([(1, "Reject"), (1, "Reject"), (2, "Accept")], "goal => A"),
    ],
)
def test_most_people_prevail_and_in_a_tie_the_latest(given, stands):
    tasks = [
        task(suggested(), answer(verdict), number=number, completed_by=person)
        for number, (person, verdict) in enumerate(given, 1)
    ]
    assert verdicts(*tasks) == [stands]


FILE = """\
#: one@example.com 2026-01-02T03:04:05Z
dictionary: carriers.csv
| concept,broader
|
| van,vehicle

#: one@example.com 2026-01-02T03:04:06Z
program: late
| // one => two
| late() <- #dictionary("carriers"),
|     "is" {Label:="A";}

#: two@example.com 2026-02-01T00:00:00Z
always: program:late => *
#: one@example.com 2026-03-01T00:00:00Z
/a  b/ OR dict:"carriers > vehicle" => A
#: one@example.com 2026-03-02T00:00:00Z
goal kick => B
#: two@example.com 2026-03-02T00:00:00Z
reject: goal kick => B
"""


def imported(text):
    found = news_to(read_review([], LABELS), parse_rule_set(text, LABELS))
    made = [cards.imported_card(item, LABELS, "From a file") for item in found]
    tasks = [task(c, c["annotations"][0]["result"], number=n) for n, c in enumerate(made, 1)]
    return read_review(tasks, LABELS)


def test_a_file_comes_out_of_a_project_as_it_went_in():
    review = imported(FILE)
    assert review.rule_set.text() == FILE
    assert (review.mistakes, review.unseen) == ([], [])


def test_an_import_adds_what_was_edited_and_undoes_nothing_newer():
    def news(text):
        return news_to(imported(FILE), parse_rule_set(text, LABELS))

    assert news(FILE) == news(FILE.replace("2026", "2025").replace("van,", "car,")) == []
    assert news("#: one@example.com 2025-01-01\nreject: goal kick => B") == []
    assert [*map(str, news(FILE.replace("reject: ", "")))] == ["goal kick => B"]
    assert [item.name for item in news(FILE.replace("van,", "car,"))] == ["carriers"]


def test_a_dictionary_written_again_keeps_its_vote_unless_it_gets_another():
    first, edit = typed("dictionary: d\nvan", "A"), "dictionary: d\ncourier"
    assert verdicts(first, typed(edit, number=2)) == ["dict:d => A"]
    assert verdicts(first, typed(edit, "B", number=2)) == ["dict:d => B"]


def test_a_rule_with_too_many_matches_to_mark_still_gets_its_preview():
    review = read_review([typed("x NEAR/9000 x", "A")], LABELS)
    told, examples = previewed(review.unseen[0], review, ["x " * 3000])
    assert (told, examples[:8]) == ("Matches 1 of 1 documents.", "<p>x x x")


@pytest.mark.parametrize("line", ["refund => NOT A", "(a OR b) => NOT B", "screen => *"])
def test_a_rule_with_no_label_to_pick_survives_its_card(line):
    rule = parse_rule(line, LABELS)
    card = cards.imported_card(rule, LABELS, "From a file")
    assert read_review([task(card, card["annotations"][0]["result"])], LABELS).rules == [rule]
    asked = cards.suggestion_card(
        Suggestion(rule, np.arange(0), 1, 1, 1), Matcher(Corpus(["a"])), LABELS
    )
    assert list(read_review([task(asked)], LABELS).waiting) == [rule]


def test_a_list_can_vote_against():
    assert [str(rule) for rule in read_line("a, b c => NOT A", "", LABELS)] == [
        "a => NOT A",
        '"b c" => NOT A',
    ]
