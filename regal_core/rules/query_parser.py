"""From the text of a query to its parts."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken

from regal_core.corpus.tokens import Tokenizer, tokenize
from regal_core.errors import RuleError
from regal_core.rules.conditions import Field, Like
from regal_core.rules.context import Context
from regal_core.rules.knowledge.dictionaries import Dictionary, Lemma
from regal_core.rules.knowledge.grammar import PartOfSpeech
from regal_core.rules.library import Library
from regal_core.rules.patterns import Regex
from regal_core.rules.query import AllOf, AnyOf, Condition, Near, Not, Opening, Phrase, Query, parts
from regal_core.rules.source import PROGRAM
from regal_core.rules.tal.runner import ProgramTerm

MAX_LENGTH = 20_000
MAX_DEPTH = 32
MAX_GAP = 10_000
PART = " > "
"""Stands between a dictionary and its concept, or a program and its label."""

_QUOTES = '"“”„'
_NEEDS_QUOTES = re.compile(r"""[\s()"“”„*/\\#,:]|=>|^['‘^|]|^(AND|OR|NOT|NEAR|BEFORE)$""")
_DISTANCE = re.compile(r"(NEAR|BEFORE)/(?:([0-9]{1,9})|s|sentence)", re.IGNORECASE)
_FIELD = re.compile(
    r"""field:(["“”„](?:\\.|[^"“”„\\])*["“”„]|[^<>=!~]*?)\s*([<>!]?=|[<>~])\s*(.+)""", re.I | re.S
)


def parse_query(text: str, library: Library | None = None) -> Query:
    """Parse a query, or raise a RuleError that gives the column.

    >>> parse_query('"Prime Minister"')
    Phrase(words=('prime', 'minister'), prefix=False, word_breaks=())
    """
    if len(text) > MAX_LENGTH:
        raise RuleError(f"the query is longer than {MAX_LENGTH:,} characters. Split it.")
    try:
        tree = _parser().parse(text)
    except UnexpectedInput as error:
        raise _explain(error, text) from None
    return _Builder(library or Library()).build(tree, 0)


def with_likeness(text: str, bar: Callable[[Like], int]) -> str:
    """The query with a figure given to each `like:` that has none."""
    for token in reversed(list(_parser().lex(text))):
        if token.type == "NAMED" and token.lower().startswith("like:"):
            like, place = parse_query(token.value), (token.start_pos or 0) + len("like")
            assert isinstance(like, Like)
            text = f"{text[:place]}/{bar(like)}{text[place:]}"
    return text


def inner_query(text: str, library: Library) -> Query:
    """A query within a program, whose text cannot be given a figure afterwards."""
    query = parse_query(text, library)
    if any(isinstance(part, Like) and part.percent is None for part in parts(query)):
        raise RuleError('in a program, say how alike, as in like/50:"an example".')
    return query


def literal(text: str) -> str:
    """The query that matches exactly this text, whatever symbols are in it.

    >>> literal("C++ (beta)"), literal("goal")
    ('"C++ (beta)"', 'goal')
    """
    text = " ".join(text.split())
    if not _NEEDS_QUOTES.search(text):
        return text
    return '"' + re.sub(r'["“”„\\]', r"\\\g<0>", text) + '"'


def unquoted(text: str) -> str:
    if text[0] in _QUOTES:
        return re.sub(r'\\(["“”„\\])', r"\1", text[1:-1])
    return text[1:-1] if len(text) > 2 and text[0] in "'‘" and text[-1] in "'’" else text


def parse_phrase(text: str, tokenizer: Tokenizer, prefix: bool = False) -> Phrase:
    phrase = Phrase.from_text(text, tokenizer, prefix)
    if not phrase.words:
        raise RuleError("this phrase is empty.")
    return phrase


class _Builder:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._tokenizer = library.tokenizer

    def build(self, tree: Tree[Token], depth: int) -> Query:
        if depth > MAX_DEPTH:
            raise RuleError(f"the query is nested more than {MAX_DEPTH} deep. Split it.")
        tokens = [child for child in tree.children if isinstance(child, Token)]
        below = depth + (len(tokens) if tree.data == "near" else 1)
        operands = tuple(self.build(c, below) for c in tree.children if isinstance(c, Tree))
        match tree.data:
            case "all_of":
                return AllOf(operands)
            case "any_of":
                return AnyOf(operands)
            case "negation":
                return Not((operands[0],))
            case "opening":
                with _at(tokens[0]):
                    return Opening((_placed(operands[0], "^"),))
            case "near":
                query = operands[0]
                for token, operand in zip(tokens, operands[1:], strict=True):
                    with _at(token):
                        query = _near(token, query, operand)
                return query
        leaf: Callable[[Any], Query] = getattr(self, f"_{tree.data}")
        with _at(tokens[0]):
            return leaf(tokens[0].value)

    def _term(self, text: str) -> Query:
        if re.match(r"/\S", text) and len(tokenize(text)) > 1:
            raise RuleError(
                'this regex has no closing "/" or "]". To match it as text, put it in quotes.'
            )
        if text.lower().startswith("field:"):
            raise RuleError("write a condition as field:stars<=2, with =, !=, <, <=, >, >= or ~.")
        prefix = len(text) > 1 and text.endswith("*")
        return parse_phrase(text[:-1] if prefix else text, self._tokenizer, prefix)

    def _phrase(self, text: str) -> Query:
        return parse_phrase(unquoted(text), self._tokenizer)

    def _regex(self, text: str) -> Query:
        pattern, _, flags = text[1:].rpartition("/")
        if set(flags) - set("ims"):
            raise RuleError("a regex can end in i, m or s. To match this as text, use quotes.")
        try:
            Regex.of(pattern)
        except RuleError as error:
            raise error.within("", column=2) from None
        return Regex.of(f"(?{flags}){pattern}" if flags else pattern)

    def _field(self, text: str) -> Query:
        found = _FIELD.fullmatch(text)
        if not found or not found[1]:
            raise RuleError("put this field's name in double quotes.")
        return Field(unquoted(found[1]), found[2], unquoted(found[3]))

    def _named(self, text: str) -> Query:
        written, _, rest = text.partition(":")
        kind, _, percent = written.lower().partition("/")
        value = unquoted(rest)
        parse_phrase(value, self._tokenizer)
        name, _, part = map(str.strip, value.partition(">"))
        match kind:
            case "lemma":
                return Lemma((value,))
            case "pos":
                return PartOfSpeech((value.upper(),))
            case "context":
                return Context.of(value, self._tokenizer)
            case "dict":
                return Dictionary(self._library.require(name), part.rpartition(">")[2].strip())
            case "program":
                source = self._library.require(name, [PROGRAM])
                try:
                    return ProgramTerm(self._library.program(source), part)
                except RuleError as error:
                    raise RuleError(str(error)) from None
            case "function" if value in self._library.functions:
                return self._library.functions[value]
            case "function":
                raise RuleError(f'"{name}" is a Python function, which only Python code can pass.')
        if len(percent) > 2:
            raise RuleError("likeness goes from like/0 to like/99.")
        return Like(" ".join(value.split()), int(percent) if percent else None)


def _near(token: Token, left: Query, right: Query) -> Near:
    operator, found = token.partition("/")[0], _DISTANCE.fullmatch(token)
    if not found or int(found[2] or 0) > MAX_GAP:
        raise RuleError(
            f"write {operator}/5 for at most 5 tokens between, up to {MAX_GAP:,}, "
            f"or {operator}/s for one sentence."
        )
    operands = (_placed(left, operator), _placed(right, operator))
    return Near(operands, int(found[2]) if found[2] else None, operator == "BEFORE")


def _placed(query: Query, operator: str) -> Query:
    if any(isinstance(part, Not | Condition) for part in parts(query)):
        raise RuleError(
            f"NOT, field: and like: cannot stand inside {operator}, since they match no place in "
            "the text. Join them to it with AND."
        )
    return query


@contextmanager
def _at(token: Token) -> Iterator[None]:
    try:
        yield
    except RuleError as error:
        column = (token.start_pos or 0) + min(error.column, len(token))
        raise RuleError(error.reason, column) from None


def _explain(error: UnexpectedInput, text: str) -> RuleError:
    if not isinstance(error, UnexpectedToken):
        return RuleError("this quote is never closed.", (error.pos_in_stream or 0) + 1)
    if error.token.type != "$END":
        column = (error.token.start_pos or 0) + 1
        return RuleError(f'expected a word or a phrase before "{error.token}".', column)
    missing = 'a closing ")"' if "RPAR" in error.expected else "a word or a phrase"
    return RuleError(f"{missing} is missing at the end.", len(text.rstrip()) + 1)


@cache
def _parser() -> Lark:
    return Lark.open("query.lark", rel_to=__file__, parser="lalr", lexer="basic")
