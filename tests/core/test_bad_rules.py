import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regal_core.corpus.corpus import Corpus
from regal_core.errors import LimitError, MissingToolError, RuleError
from regal_core.kinds.protocol import Supervision
from regal_core.round import run_round
from regal_core.rules.knowledge import english
from regal_core.rules.library import Library
from regal_core.rules.matcher import Matcher
from regal_core.rules.query_parser import parse_query
from regal_core.rules.rules_file import parse_rules
from regal_core.rules.screening import screen
from regal_core.rules.source import Source
from support import LABELS, ROOT, needs_knowledge


def compiled(text, **others):
    source = Source.of("p.tal", text)
    sources = [Source.of(f"{name}.tal", other) for name, other in others.items()]
    return Library([source, *sources]).program(source)


@pytest.mark.parametrize(
    ("query", "column", "reason"),
    [
        ("a AND", 6, "missing at the end"),
        ("(a OR b", 8, 'closing ")"'),
        ('a "b', 3, "never closed"),
        ("OR a", 1, 'before "OR"'),
        ('a ""', 3, "empty"),
        ("a NEAR b", 3, "NEAR/5"),
        ("a NEAR/x b", 3, "NEAR/5"),
        ("a NEAR/3 NOT b", 3, "cannot stand inside NEAR"),
        ("a BEFORE/3 (b AND NOT c)", 3, "cannot stand inside BEFORE"),
        ("a /b(c/", 7, "bad regex"),
        ("a /bc", 3, 'no closing "/"'),
        ("/usr/bin", 1, "use quotes"),
        ("/((a{999}){999}){999}/", 2, "multiply"),
        ("/(?x)a{9 999 999}/", 2, "x flag"),
        ("/" + "(" * 900 + ")" * 900 + "/", 2, "too deep"),
        ("pos:ADJJ", 1, 'Did you mean "ADJ"'),
        ("x dict:nothing", 3, "unknown dictionary"),
        ("field:stars", 1, "field:stars<=2"),
        ("function:f", 1, "only Python code"),
        ("NOT " * 100 + "a", 1, "nested"),
        ("a NEAR/1 " * 1000 + "a", 1, "nested"),
        ("a " * 20_000, 1, "longer than"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_query_is_explained_at_its_column(query, column, reason):
    with pytest.raises(RuleError) as caught:
        parse_query(query)
    assert reason in caught.value.reason
    assert caught.value.column == column


@pytest.mark.parametrize(
    ("program", "place", "reason"),
    [
        ('a() <- "x"\nb() <- "y".', (2, 1), "expected"),
        ('a() <- "x', (1, 8), "never closed"),
        ('a() <- ("x"', (1, 12), '")"'),
        ("a() <- b().", (1, 8), 'unknown rule "b"'),
        ('?goal\na() <- "x".', (1, 1), 'unknown rule "goal"'),
        ("a() <- #lemm(X).", (1, 8), 'Did you mean "lemma"'),
        ('a() <- "x" {Span:=Y;}', (1, 19), "Y has no value"),
        ('a() <- NOT "x".', (1, 8), "no text by itself"),
        ('a() <- "x"?, "y"*.', (1, 8), "always there"),
        ('b(X) <- X:"x".\na() <- b(X, Y).', (2, 8), "takes 1"),
        ("a() <- b().\nb() <- a().", (1, 1), "a → b → a"),
        ('\n#import::"p"\na() <- "x".', (2, 1), "uses itself"),
        ('a() <- #query("program:p").', (1, 8), "uses itself"),
        ('a() <- #query("like:x").', (1, 8), "how alike"),
        ('a() <- #regex("(").', (1, 8), "bad regex"),
        ("Language::Italian\na() <- #lemma(X).", (2, 1), "not Italian"),
        ("a() <- " + "NOT " * 5000 + '"x".', (1, 136), "nested"),
        ("// nothing", (1, 1), "no rule"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_program_is_explained_at_its_line_and_column(program, place, reason):
    with pytest.raises(RuleError) as caught:
        compiled(program)
    assert reason in caught.value.reason
    assert (caught.value.line, caught.value.column) == place


def test_an_error_in_an_import_names_both_places():
    with pytest.raises(RuleError, match=r"p.tal:2:1: q.tal:1:8: unknown rule"):
        compiled('\n#import::"q"', q="a() <- b().")


def pieces(*words):
    return st.lists(st.sampled_from(words) | st.text(max_size=2), max_size=14).map("".join)


QUERY_TEXT = pieces(
    *"""a b* ( ) " ' “ / \\ [ ] { ^ : = < > ~ * NEAR/2 BEFORE/s NEAR/ field: field:x= dict: like/
    program: (? {9} |""".split(),  # noqa: SIM905
    *(" ", " AND ", " OR ", "NOT ", " NEAR/1 "),
)
PROGRAM_TEXT = pieces(
    *"""a() b(X) X X: <- <<- "a" " , . ( ) [ ] { } := ; ? * + = != @string @Sentence ?a CR( #regex
    #regex("a",X) #query("a") #import:: Tool:: Passages:: Y:=X _ 1""".split(),  # noqa: SIM905
    *(" ", "\n", " AND ", " OR ", "NOT "),
)
MATCHER = Matcher(Corpus(["a b. a a", "", "b"]))


@settings(max_examples=1000)
@given(QUERY_TEXT)
def test_any_query_runs_or_is_refused_at_a_place_in_it(text):
    try:
        found, column = MATCHER.offsets(parse_query(text)), 1
    except RuleError as error:
        found, column = {}, error.column
    assert 1 <= column <= len(text) + 1
    assert 1 not in found


@settings(max_examples=1000)
@given(st.sampled_from(["", "a() <- ", 'b(X) <- X:"a". a() <<- "a"']), PROGRAM_TEXT)
def test_any_program_runs_or_is_refused_at_a_place_in_it(start, rest):
    source = Source.of("p.tal", start + rest)
    library, lines = Library([source]), source.text.split("\n")
    try:
        library.program(source)
        found, line, column = MATCHER.offsets(parse_query("program:p", library)), 1, 1
    except RuleError as error:
        found, line, column = {}, error.line, error.column
    assert 1 <= column <= len(lines[line - 1]) + 1
    assert 1 not in found


@pytest.mark.parametrize(
    "query",
    [
        f'dict:"{ROOT}/examples/services.csv"',
        "dict:../examples/services",
        "program:../examples/dates",
        "dict:services",
    ],
)
def test_a_name_reaches_no_file_outside_its_library(query, monkeypatch):
    monkeypatch.chdir(ROOT / "examples")
    for library in (Library(), Library(folders=[ROOT / "docs"])):
        with pytest.raises(RuleError, match="unknown"):
            parse_query(query, library)


def test_rdf_fetches_nothing(tmp_path):
    (tmp_path / "private.txt").write_text("secret")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        text = f"""<!DOCTYPE r SYSTEM "{address}/a" [<!ENTITY web SYSTEM "{address}/b">
            <!ENTITY file SYSTEM "file://{tmp_path}/private.txt">]>
            <r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#"
                xmlns:s="http://www.w3.org/2000/01/rdf-schema#">
            <r:Description r:about="{address}/c"><s:label>dog&file;&web;</s:label></r:Description>
            </r:RDF>"""
        assert parse_query("dict:t", Library([Source.of("t.rdf", text)])).terms.spellings == ["dog"]
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("rules", "reason"),
    [
        ("/(a|aa)+$/ => A", "takes too long"),
        ("(x NEAR/9000 x) NEAR/9000 x => A", "matches"),
        ('program: p\n| p() <<- "x", "x", "x", "x".\nprogram:p => A', "too many ways"),
    ],
)
def test_a_runaway_is_set_aside_and_the_others_go_on(rules, reason):
    matcher = Matcher(Corpus(["a" * 60 + "!", "x " * 3000]))
    screened = screen(parse_rules(f"{rules}\nx => B"), matcher, ["A", "B"])
    [error] = screened.set_aside.values()
    assert isinstance(error, LimitError)
    assert reason in str(error)
    assert [*map(str, screened.rules)] == ["x => B"]


def test_rules_that_each_call_the_last_twice_cost_no_more_than_their_number():
    chain = "".join(f"r{n + 1}() <- r{n}() OR r{n}().\n" for n in range(1200))
    query = parse_query("program:p", Library([Source.of("p.tal", f'r0() <- "b".\n{chain}')]))
    assert MATCHER.rows(query).tolist() == [0, 2]


def test_a_round_reports_what_it_set_aside(tickets, seeds):
    bad = parse_rules("/(.|..)+\\d{9}/ => Billing\nfield:nothing=1 => Billing")
    outcome = run_round(tickets, Supervision(LABELS, seeds + bad), suggestions=3, passed_over=bad)
    assert (outcome.report.rules, len(outcome.suggestions)) == (len(seeds), 3)
    assert ["too long" in outcome.remarks()[0], "unknown field" in outcome.remarks()[1]] == [
        True
    ] * 2


def test_a_missing_tool_gives_its_install_command(monkeypatch, tmp_path):
    monkeypatch.setenv("WNSEARCHDIR", str(tmp_path))
    monkeypatch.setattr(english, "MODEL", "en_core_web_none")
    monkeypatch.setattr(english, "pipeline", english.pipeline.__wrapped__)
    rules = parse_rules('pos:ADJ => A\nprogram: p\n| p() <- #synonym("car").\nprogram:p => A')
    spacy, wordnet = screen(rules, Matcher(Corpus(["a car"])), ["A"]).set_aside.values()
    assert isinstance(spacy, MissingToolError)
    assert "spacy download" in str(spacy)
    assert "apt-get install wordnet-base" in str(wordnet)


def test_an_unknown_sense_lists_those_there_are():
    query = parse_query(
        "program:p", Library([Source.of("p.tal", 'p() <- #synonym("car", "n", 9)')])
    )
    with needs_knowledge(), pytest.raises(RuleError, match=r"car.n.01 \(a motor vehicle"):
        MATCHER.rows(query)


def test_a_program_whose_labels_would_go_unused_is_refused():
    text = 'program: p\n| f() <- "a" {label:="A";}\n| g() <- "b" {Label:="B";}\nprogram:p => *'
    with pytest.raises(RuleError, match="f would never run"):
        parse_rules(text)
