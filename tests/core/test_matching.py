import unicodedata

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from regal_core.corpus.corpus import Corpus
from regal_core.corpus.index import TokenIndex
from regal_core.corpus.tokens import token_spans, tokenize
from regal_core.rules.matcher import Matcher
from regal_core.rules.query import Phrase
from regal_core.rules.query_parser import literal, parse_query


def matches(query, text):
    return len(Matcher(Corpus([text])).rows(parse_query(query))) == 1


@pytest.mark.parametrize(
    ("query", "text", "expected"),
    [
        ("goal", "What a GOAL!", True),
        ("goal", "goalkeeper", False),
        ("goal*", "goalkeeper", True),
        ('"prime minister"', "the Prime\r\n  Minister", True),
        ('"prime minister"', "minister, prime", False),
        ("“prime minister”", "prime minister", True),
        ("don't", "I don’t", True),
        ("café", unicodedata.normalize("NFD", "Café"), True),
        ("café", "cafe", False),
        ("straße", "STRASSE", True),
        ("手机", "这个手机很好", True),
        ("手机", "机手", False),
        ("C++", "I write c++.", True),
        ("C++", "I write C.", False),
        ("$5", "only $5!", True),
        ("👍", "great 👍🏽", True),
        ("a b", "b then a", True),
        ("a OR b AND c", "a", True),
        ("(a OR b) AND c", "a", False),
        ("NOT a AND b", "b", True),
        ("a AND NOT b", "a b", False),
        ("a or b", "a b", False),
        ("ORANGE NOTE", "an orange note", True),
        ("NOT a", "   ", False),
        ("‘prime minister’", "prime minister", True),
        ("'don't go'", "don’t go", True),
        ("and/or", "this and/or that", True),
        ("re: ^_^", "Re: hello ^_^", True),
        ("a NEAR/1 a", "a", False),
        ("a NEAR/1 b OR c", "c", True),
        ("NOT a OR b NEAR/0 c", "a b", False),
        ("/a  b/", "a  b", True),
        ("/[/]x\\//", "/x/", True),
        ("/ab/ BEFORE/0 /cd/", "abcd", True),
    ],
)
def test_what_a_query_matches(query, text, expected):
    assert matches(query, text) is expected


def test_a_phrase_does_not_run_from_one_document_into_the_next():
    matcher = Matcher(Corpus(["the prime", "minister spoke", "", "prime minister"]))
    assert matcher.rows(parse_query('"prime minister"')).tolist() == [3]


def test_spans_count_code_points_of_the_untouched_text():
    text = "👍🏽 café\r\nbattery life"
    [(start, end)] = Matcher(Corpus([text])).offsets(parse_query('"battery life" AND café'))[0]
    assert text[start:end] == "battery life"


WORDS = st.sampled_from(["a", "b", "ab", "c"])
PHRASES = st.lists(WORDS, min_size=1, max_size=3).map(" ".join)


def _phrase(words):
    return f'"{words}"', lambda text: f" {words} " in f" {text} "


def _combined(inner):
    def both(pair):
        (left, in_left), (right, in_right) = pair
        return f"({left} AND {right})", lambda text: in_left(text) and in_right(text)

    def either(pair):
        (left, in_left), (right, in_right) = pair
        return f"({left} OR {right})", lambda text: in_left(text) or in_right(text)

    negated = inner.map(lambda one: (f"NOT {one[0]}", lambda text: not one[1](text)))
    return negated | st.tuples(inner, inner).map(both) | st.tuples(inner, inner).map(either)


@given(
    st.recursive(PHRASES.map(_phrase), _combined, max_leaves=6),
    st.lists(st.lists(WORDS, max_size=6).map(" ".join), max_size=8),
)
def test_the_index_agrees_with_a_plain_scan(query, texts):
    written, holds = query
    expected = [row for row, text in enumerate(texts) if text and holds(text)]
    assert Matcher(Corpus(texts)).rows(parse_query(written)).tolist() == expected


@given(st.lists(st.text(), max_size=4))
def test_the_index_holds_each_texts_tokens(texts):
    index = TokenIndex(texts)
    for row, text in enumerate(texts):
        stored = index.tokens[index.row_starts[row] : index.row_starts[row + 1]]
        assert [index.words[token] for token in stored] == tokenize(text)


@given(st.text(), st.data())
def test_any_selection_becomes_a_rule_that_highlights_it(text, data):
    spans = token_spans(text)
    assume(spans)
    first = data.draw(st.integers(0, len(spans) - 1))
    last = data.draw(st.integers(first, len(spans) - 1))
    start, end = spans[first][0], spans[last][1]
    query = parse_query(literal(text[start:end]))
    assert query == Phrase(tuple(tokenize(text[start:end])))
    assert (start, end) in Matcher(Corpus([text])).offsets(query)[0]
