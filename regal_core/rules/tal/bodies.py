"""From the parse tree of one TAL rule to a Clause."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lark import Token, Tree

from regal_core.errors import RuleError
from regal_core.rules.library import Library
from regal_core.rules.query_parser import MAX_DEPTH, parse_phrase
from regal_core.rules.tal import syntax
from regal_core.rules.tal.builtins import Finder, builtin
from regal_core.rules.tal.syntax import Argument, Pattern, Step, Test, Variable

Node = Tree[Token]

_WEAK_ARROWS = ("<<-", "«-")
_JOINS = ("both", "either", "negation")


def text_of(token: Token) -> str:
    r"""In quotes, `\"` and `\\` stand for one character. Any other backslash stays."""
    return re.sub(r"""\\(["'“”\\])""", r"\1", token[1:-1]) if token.type == "STRING" else str(token)


def error_at(place: Token | Node, reason: str) -> RuleError:
    at: Any = place if isinstance(place, Token) else place.meta
    return RuleError(reason, getattr(at, "column", 1), getattr(at, "line", 1))


@contextmanager
def located(place: Token | Node) -> Iterator[None]:
    try:
        yield
    except RuleError as error:
        raise error_at(place, str(error)) from None


class ClauseBuilder:
    def __init__(self, rule: Node, library: Library) -> None:
        head, arrow, body, *assignments = _children(rule)
        self._library = library
        self._is_strict = arrow not in _WEAK_ARROWS
        self._bound: set[str] = set()
        self.name: Token = head.children[0]
        self.calls: list[tuple[Token, int]] = []
        self.finders: list[Finder] = []
        _check_depth(body)
        pattern = self._pattern(body)
        assigned = []
        for name, value in (item.children for group in assignments for item in group.children):
            meaningful = name.capitalize() in (*syntax.LABEL_NAMES, *syntax.MARK_NAMES)
            assigned.append((name.capitalize() if meaningful else str(name), self._known(value)))
            self._bound.add(name)
        self.clause = syntax.Clause(_arguments(head), pattern, tuple(assigned))

    def _pattern(self, node: Node) -> Pattern:
        parts = _children(node)
        match node.data:
            case "words" | "builtin":
                with located(node):
                    found = (
                        syntax.Found(
                            Finder(parse_phrase(text_of(parts[0]), self._library.tokenizer))
                        )
                        if node.data == "words"
                        else builtin(parts[0][1:], _arguments(node), self._library)
                    )
                self.finders.append(found.finder)
                self._bind(found.arguments)
                return found
            case "call" if len(parts) == 1 and isinstance(_argument(parts[0]), Variable):
                self._known(parts[0])
                return Variable(str(parts[0]))
            case "call":
                self.calls.append((parts[0], len(_arguments(node))))
                self._bind(_arguments(node))
                return syntax.Call(str(parts[0]), _arguments(node))
            case "whole":
                return syntax.Whole()
            case "bind":
                if not isinstance(variable := _argument(parts[0]), Variable):
                    raise error_at(node, "a variable's name starts with a capital letter.")
                named = syntax.Named(variable, self._pattern(parts[1]))
                self._bind([variable])
                return named
            case "sequence":
                steps = tuple(map(self._step, parts))
                if all(step.is_optional or step.is_negated for step in steps):
                    raise error_at(node, "a sequence needs a part that is always there.")
                return syntax.Series(steps, self._is_strict)
            case "repeat" if parts[1] == "+":
                return syntax.Repeated(self._pattern(parts[0]))
            case "either":
                return syntax.Either(tuple(map(self._pattern, parts)))
            case "contained":
                outer = self._pattern(parts[1])
                return syntax.Contained(self._pattern(parts[0]), outer)
            case "where":
                return syntax.Where(self._pattern(parts[0]), self._test(parts[1], False))
            case "both":
                first = next((p for p in parts if p.data not in ("negation", "comparison")), None)
                if first is not None:
                    pattern = self._pattern(first)
                    tests = (self._test(part, True) for part in parts if part is not first)
                    return syntax.Where(pattern, syntax.Every(tuple(tests)))
        raise error_at(
            node,
            "this matches no text by itself. Join it to something that does, by AND or a comma.",
        )

    def _step(self, node: Node) -> Step:
        parts = _children(node)
        if node.data == "negation":
            return Step(self._hidden(parts[0]), is_negated=True)
        inner = parts[1] if node.data == "bind" else node
        if inner.data != "repeat" or inner.children[1] == "+":
            return Step(self._pattern(node))
        element, repeat = _children(inner)
        required = Tree("repeat", [element, "+"], inner.meta) if repeat == "*" else element
        named = Tree("bind", [parts[0], required], node.meta) if node.data == "bind" else required
        return Step(self._pattern(named), is_optional=True)

    def _hidden(self, node: Node) -> Pattern:
        """What is named under NOT has no value outside it."""
        before = set(self._bound)
        pattern = self._pattern(node)
        self._bound = before
        return pattern

    def _test(self, node: Node, is_same_piece: bool) -> Test:
        parts = _children(node)
        if node.data == "comparison":
            equal = syntax.Equal(self._known(parts[0]), self._known(parts[2]))
            return syntax.Unless(equal) if parts[1] == "!=" else equal
        if node.data not in _JOINS:
            return syntax.Occurs(self._pattern(node), is_same_piece and node.data != "contained")
        before = set(self._bound)
        tests = tuple(self._test(part, is_same_piece) for part in parts)
        if node.data == "negation":
            self._bound = before
            return syntax.Unless(tests[0])
        return syntax.Every(tests) if node.data == "both" else syntax.Some(tests)

    def _bind(self, arguments: Sequence[Argument]) -> None:
        self._bound.update(item.name for item in arguments if isinstance(item, Variable))

    def _known(self, token: Token) -> Argument:
        argument = _argument(token)
        if isinstance(argument, Variable) and argument.name not in self._bound:
            raise error_at(
                token, f'the variable {token} has no value here. For the word, write "{token}".'
            )
        return argument


def _children(node: Node) -> list[Any]:
    return list(node.children)


def _argument(token: Token) -> Argument:
    is_variable = token.type == "NAME" and (token[0].isupper() or token == "_")
    return Variable(str(token)) if is_variable else text_of(token)


def _arguments(node: Node) -> tuple[Argument, ...]:
    return tuple(map(_argument, _children(node)[2:]))


def _check_depth(body: Node) -> None:
    level = [body]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in node.children if isinstance(child, Tree)]
    if level:
        raise error_at(level[0], f"this is nested more than {MAX_DEPTH} deep. Split the rule.")
