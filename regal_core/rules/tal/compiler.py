"""From the text of a TAL program to a Program, with its imports, or to a located error."""

from functools import cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

from lark import Lark, Token, UnexpectedCharacters, UnexpectedToken

from regal_core.corpus.passages import Unit
from regal_core.errors import RuleError
from regal_core.labels import unknown
from regal_core.rules.library import Library
from regal_core.rules.query import Cost, Query, sources_of
from regal_core.rules.query_parser import inner_query
from regal_core.rules.source import DICTIONARY_FORMATS, PROGRAM, Source
from regal_core.rules.tal.bodies import ClauseBuilder, error_at, located, text_of
from regal_core.rules.tal.syntax import LABEL_NAMES, Predicate, Program

MAX_LENGTH = 100_000

_SETTINGS = ("Language", "Passages", "Tool")
_EXPECTED = {
    "ARROW": '"<-"',
    "COMMA": '","',
    "DOT": '"."',
    "RPAR": '")"',
    "RSQB": '"]"',
    "RBRACE": '"}"',
    "STRING": "text in quotes",
    "BUILTIN": "a built-in",
    "NAME": "a name",
    "__ANON_0": '":="',
}


def compile_program(source: Source, library: Library) -> Program:
    if len(source.text) > MAX_LENGTH:
        raise RuleError(f"the program is longer than {MAX_LENGTH:,} characters. Split it.")
    compiler = _Compiler(source, library)
    items = _parse(source.text)
    # Directives hold for the whole program, wherever they stand.
    for item in sorted(items, key=lambda item: item.data == "rule"):
        if item.data == "rule":
            compiler.add_rule(ClauseBuilder(item, library))
        else:
            with located(item):
                getattr(compiler, item.data)(*item.children)
    return compiler.finish()


class _Compiler:
    def __init__(self, source: Source, library: Library) -> None:
        self._source = source
        self._library = library
        self._sources = [source]
        self._predicates: dict[str, Predicate] = {}
        self._calls: list[tuple[Token, int]] = []
        self._heads: dict[str, Token] = {}
        self._goal: Token | None = None
        self._unit = Unit.DOCUMENT
        self._passages: Query | None = None
        self._language = "English"

    def setting(self, written: Token, value: Token) -> None:
        name = written.rstrip(": \t").capitalize()
        if name not in _SETTINGS:
            raise RuleError(unknown("setting", name, _SETTINGS))
        if name == "Language":
            self._language = text_of(value)
        elif name == "Passages":
            self._passages = inner_query(text_of(value), self._library)
            self._sources += sources_of(self._passages)

    def import_(self, _: Token, written: Token) -> None:
        name = text_of(written)
        program = self._library.find(name, [PROGRAM])
        dictionary = self._library.find(name, DICTIONARY_FORMATS)
        if dictionary or not program:
            self._sources.append(self._library.require(name))
        if program and not (dictionary and program == self._source):
            imported = self._library.program(program)
            self._sources += imported.sources
            for own, predicate in imported.predicates.items():
                if self._predicates.setdefault(own, predicate).source != predicate.source:
                    raise RuleError(f"{own} is in {self._predicates[own].source.name} too.")

    def goal(self, written: Token) -> None:
        if self._goal:
            raise RuleError(f"a program has one goal, and this one has {self._goal} already.")
        self._goal = written

    def unit(self, written: Token) -> None:
        if written[1:].lower() not in set(Unit):
            raise RuleError(unknown("passage", written, (f"@{unit.title()}" for unit in Unit)))
        self._unit = Unit(written[1:].lower())

    def add_rule(self, rule: ClauseBuilder) -> None:
        name = str(rule.name)
        predicate = self._predicates.setdefault(name, Predicate(self._source, [], [], []))
        if predicate.source != self._source:
            raise error_at(
                rule.name, f"{name} is imported from {predicate.source.name}. Rename it."
            )
        if predicate.clauses and len(predicate.clauses[0].head) != len(rule.clause.head):
            raise error_at(rule.name, f"each rule for {name} must have as many variables.")
        is_english = self._language.lower() in ("english", "en")
        if not is_english and any(finder.cost >= Cost.GRAMMAR for finder in rule.finders):
            raise error_at(rule.name, f"this rule's built-ins know English, not {self._language}.")
        predicate.clauses.append(rule.clause)
        predicate.calls.extend(str(called) for called, _ in rule.calls)
        predicate.finders.extend(rule.finders)
        self._sources += [source for item in rule.finders for source in sources_of(item.query)]
        self._calls += rule.calls
        self._heads.setdefault(name, rule.name)

    def finish(self) -> Program:
        for name, given in self._calls:
            taken = len(self._require(name, name).clauses[0].head)
            if given not in (0, taken):
                raise error_at(name, f"{name} takes {taken} variable(s), or none, but has {given}.")
        if self._goal:
            self._require(self._goal[1:], self._goal)
        elif not self._heads:
            raise RuleError('the program has no rule. Write one as: name() <- "some words".')
        calls = {name: predicate.calls for name, predicate in self._predicates.items()}
        if not self._goal:
            self._refuse_unused_labels({name for names in calls.values() for name in names})
        try:
            order = list(TopologicalSorter(calls).static_order())
        except CycleError as error:
            cycle = error.args[1][::-1]
            reason = f"rules cannot call themselves: {' → '.join(cycle[:9])}. Repeat with + or *."
            raise error_at(self._heads[cycle[0]], reason) from None
        return Program(
            tuple(dict.fromkeys(self._sources)),
            {name: self._predicates[name] for name in order},
            self._goal[1:] if self._goal else list(self._heads)[-1],
            self._unit,
            self._passages,
        )

    def _refuse_unused_labels(self, called: set[str]) -> None:
        """Only the last rule would run, and the labels of these would silently go missing."""
        *others, goal = self._heads
        for name in others:
            given = (key for item in self._predicates[name].clauses for key, _ in item.assignments)
            if name not in called and any(key in LABEL_NAMES for key in given):
                reason = f"{name} would never run. Call it {goal} too, or name the goal: ?{goal}"
                raise error_at(self._heads[name], reason)

    def _require(self, name: str, place: Token) -> Predicate:
        if name not in self._predicates:
            raise error_at(place, f"{unknown('rule', name, self._predicates)} A word needs quotes.")
        return self._predicates[name]


def _parse(text: str) -> list[Any]:
    try:
        return list(_parser().parse(text).children)
    except UnexpectedCharacters as error:
        is_quote = error.char in "\"'“„"
        reason = "this quote is never closed." if is_quote else f'unexpected "{error.char}".'
        raise RuleError(reason, error.column, error.line) from None
    except UnexpectedToken as error:
        token, possible = error.token, error.accepts or error.expected
        expected = " or ".join(said for name, said in _EXPECTED.items() if name in possible)
        if token.type == "$END":
            place = (token.end_column or 1, token.end_line or 1)
            raise RuleError(f"expected {expected} at the end.", *place) from None
        if token in ("or", "and", "not"):
            raise error_at(token, f"write {token.upper()} in capitals.") from None
        met = token[:40].strip('"')
        raise error_at(token, f'expected {expected or "the end"} before "{met}".') from None


@cache
def _parser() -> Lark:
    return Lark.open("tal.lark", rel_to=__file__, parser="lalr", propagate_positions=True)
