"""Each generated query or program comes with a plain function that says what it must find."""

import re
from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from regal_core.corpus.corpus import Corpus
from regal_core.corpus.index import TokenIndex
from regal_core.corpus.tokens import token_spans
from regal_core.rules.library import Library
from regal_core.rules.matcher import Matcher
from regal_core.rules.query_parser import parse_query
from regal_core.rules.source import Source

WORDS = st.sampled_from(["a", "b", "ab", "!"])
PHRASES = st.lists(WORDS, min_size=1, max_size=2)
TEXTS = st.lists(st.lists(WORDS, max_size=9), max_size=5)
TERMS = [["a"], ["a", "b"], ["b", "ab", "a"], ["!", "b"]]
LIBRARY = Library([Source.of("terms", "\n".join(map(" ".join, TERMS)))])


def occurrences(phrase, words):
    size = len(phrase)
    return {(n, n + size) for n in range(len(words)) if words[n : n + size] == phrase}


def in_dictionary(words):
    found = set().union(*(occurrences(term, words) for term in TERMS))
    return {x for x in found if not any(y != x and y[0] <= x[0] and x[1] <= y[1] for y in found)}


def quoted(phrase):
    return f'"{" ".join(phrase)}"', lambda words: occurrences(phrase, words)


def near(left, right, gap, operator):
    def is_close(a, b, words):
        if gap == "s":
            return a[1] <= b[0] and "!" not in words[a[0] : b[0]]
        return 0 <= b[0] - a[1] <= gap

    def find(words):
        pairs = [*product(left[1](words), right[1](words))]
        pairs += [(b, a) for a, b in pairs if operator == "NEAR"]
        return {(a[0], b[1]) for a, b in pairs if is_close(a, b, words)}

    return f"({left[0]} {operator}/{gap} {right[0]})", find


def either(left, right):
    return f"({left[0]} OR {right[0]})", lambda words: left[1](words) | right[1](words)


def both(left, right):
    return f"({left[0]} {right[0]})", lambda words: left[1](words) if right[1](words) else set()


def opening(inner):
    return f"^({inner[0]})", lambda words: {span for span in inner[1](words) if span[0] == 0}


def starting_with_a(words):
    return {(n, n + 1) for n, word in enumerate(words) if word[0] == "a"}


QUERIES = st.recursive(
    PHRASES.map(quoted)
    | st.sampled_from(
        [("a*", starting_with_a), (r"/\ba\w*/", starting_with_a), ("dict:terms", in_dictionary)]
    ),
    lambda inner: st.one_of(
        st.builds(near, inner, inner, st.sampled_from([0, 1, 3, "s"]), st.just("NEAR")),
        st.builds(near, inner, inner, st.sampled_from([0, 2, "s"]), st.just("BEFORE")),
        st.builds(either, inner, inner),
        st.builds(both, inner, inner),
        inner.map(opening),
    ),
    max_leaves=5,
)


def check(query, find, texts):
    joined = [" ".join(words) for words in texts]
    expected = {}
    for row, words in enumerate(texts):
        edges = token_spans(joined[row])
        if found := find(words):
            expected[row] = sorted((edges[first][0], edges[after - 1][1]) for first, after in found)
    assert Matcher(Corpus(joined)).offsets(query) == expected


@settings(max_examples=500)
@given(QUERIES, st.none() | QUERIES, TEXTS)
def test_queries(wanted, banned, texts):
    written = f"NOT {banned[0]} AND {wanted[0]}" if banned else wanted[0]
    query = parse_query(written, LIBRARY)
    check(query, lambda words: not (banned and banned[1](words)) and wanted[1](words), texts)


def patterns(is_strict):
    def joined(lefts, rights, is_strict=is_strict):
        pairs = product(lefts, rights)
        return {(a[0], b[1]) for a, b in pairs if a[1] == b[0] or (a[1] < b[0] and not is_strict)}

    def series(left, right, is_optional):
        def find(words):
            return joined(left[1](words), right[1](words)) | (
                left[1](words) if is_optional else set()
            )

        return f"({left[0]}, ({right[0]}){'?' * is_optional})", find

    def repeated(inner):
        def find(words):
            runs = once = inner[1](words)
            for _ in words:
                runs = runs | joined(runs, once, True)
            return runs

        return f"(({inner[0]})+)", find

    def same(left, right, is_negated):
        combine = set.difference if is_negated else set.intersection
        text = f"({left[0]} AND {'NOT ' * is_negated}({right[0]} OR {right[0]}))"
        return text, lambda words: combine(left[1](words), right[1](words))

    def contained(inner, outer):
        def find(words):
            pairs = product(inner[1](words), outer[1](words))
            return {a for a, b in pairs if b[0] <= a[0] and a[1] <= b[1]}

        return f"(_:CR({inner[0]}, {outer[0]}))", find

    def unless(inner, banned):
        text = f"({inner[0]} [NOT _:({banned[0]})])"
        return text, lambda words: set() if banned[1](words) else inner[1](words)

    def same_piece(left, right, is_negated):
        return same(left, (f"(_:({right[0]}))", right[1]), is_negated)

    return st.recursive(
        PHRASES.map(quoted) | st.just(('#dictionary("terms")', in_dictionary)),
        lambda inner: st.one_of(
            st.builds(series, inner, inner, st.booleans()),
            st.builds(same_piece, inner, inner, st.booleans()),
            st.builds(either, inner, inner),
            st.builds(contained, inner, inner),
            st.builds(unless, inner, inner),
            inner.map(repeated),
        ),
        max_leaves=4,
    ).map(lambda body: (f"part() {'<-' if is_strict else '<<-'} {body[0]}.", body[1]))


@settings(max_examples=400)
@given(patterns(True) | patterns(False), TEXTS)
def test_programs(rule, texts):
    program = Source.of("p.tal", f"?goal\ngoal() <- part().\n{rule[0]}")
    check(parse_query("program:p", Library([*LIBRARY.sources, program])), rule[1], texts)


@given(st.lists(st.text() | st.text("ab \r\n\t\x0b\xa0é👍手.\u0301"), max_size=4))
def test_the_index_knows_each_tokens_offsets(texts):
    starts, ends = TokenIndex(texts).offsets
    expected = [span for text in texts for span in token_spans(text)]
    assert list(zip(starts.tolist(), ends.tolist(), strict=True)) == expected


@given(st.sampled_from(["a+", r"b\s+a", ".b", r"\s?é\s?"]), st.lists(st.text("ab é👍\r\n")))
def test_a_regex_keeps_its_own_offsets_less_white_space(pattern, texts):
    expected = {}
    for row, text in enumerate(texts):
        for match in re.finditer(pattern, text):
            start = match.start() + len(match[0]) - len(match[0].lstrip())
            expected.setdefault(row, []).append((start, start + len(match[0].strip())))
    assert Matcher(Corpus(texts)).offsets(parse_query(f"/{pattern}/")) == expected
