"""What the text in a task's box means: phrases, queries, whole rules, a dictionary or a program."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from regal_core.errors import RuleError
from regal_core.labels import find_label, unknown_label
from regal_core.rules.library import MAX_SOURCE_BYTES, Library
from regal_core.rules.query_parser import literal
from regal_core.rules.rule import ARROW, OWN_LABEL, Rule, parse_rule, program_query
from regal_core.rules.rules_file import check_source, headed_source, header
from regal_core.rules.source import PROGRAM, Source, Stamp
from regal_core.rules.tal.runner import ProgramTerm

MAX_RULES = 1000

_QUERY_SYNTAX = re.compile(
    r"""["“”„]|^\s*[(^]|\b(AND|OR|NOT|NEAR|BEFORE)\b|^\w+\*$|^/\S.*/[ims]*$"""
    r"|^(?i:lemma|pos|context|dict|program|function|field|like(/\d+)?):[^\s,;]+(\s[^,;]*)?$"
)
_LIST_SEPARATOR = re.compile(r"[;；，、]|(?<!\d),|,(?!\d)")
_QUOTED = re.compile(r'(?<!\\)["“”„](?:\\.|[^"“”„\\])*["“”„]')
_REGEX = re.compile(r"(?<![^\s(])/\S(?:\\.|[^/\\])*/")
_QUOTED_LIST = re.compile(r'(?:\s*["“”„][^"“”„]+["“”„]\s*,)+\s*["“”„][^"“”„]+["“”„]\s*')
_TAL_HEAD = re.compile(r"(?:^|\s)(\w+)[ \t]*(?:\([^()\n]{0,500}\))?\s{0,9}(?:<<?-|«-|←)")
_TAL_GOAL = re.compile(r"(?:^|\s)\?(\w+)")


def read_source(text: str, stamp: Stamp = Stamp()) -> Source | None:  # noqa: B008
    """The dictionary or program that the whole box holds. A bare program is named by its goal."""
    first, _, rest = text.partition("\n")
    if source := headed_source(first, rest, stamp):
        return source
    code = _REGEX.sub("", _QUOTED.sub("", text)) if len(text) <= MAX_SOURCE_BYTES else ""
    heads = _TAL_HEAD.findall(code)
    if not heads or ARROW in code:
        return None
    return Source.of((_TAL_GOAL.findall(code) or heads)[-1] + PROGRAM, text, stamp)


def source_text(source: Source) -> str:
    return f"{header(source)}\n{source.text}"


def source_rules(
    source: Source, text: str, label: str, labels: Sequence[str], library: Library
) -> list[Rule]:
    """A program that gives labels votes with them. Otherwise it takes a picked label to vote."""
    lines_above = text.rstrip().count("\n") - source.text.count("\n")
    if len(source.text) > MAX_SOURCE_BYTES or ">" in source.name:
        size = MAX_SOURCE_BYTES // 10**6
        raise RuleError(f'it must be under {size} MB, and have no ">" in its name.')
    try:
        check_source(source, library)
    except RuleError as error:
        raise error.within("", line=1 + lines_above) from None
    query = program_query(source) if source.is_program else f"dict:{literal(source.name)}"
    rule = Rule.of(query, OWN_LABEL, library)
    if isinstance(rule.query, ProgramTerm) and rule.query.program.gives_labels:
        return [rule]
    return [Rule.of(query, _known(label, labels, 1), library)] if label else []


def read_line(
    line: str, label: str, labels: Sequence[str], library: Library | None = None
) -> list[Rule]:
    """A whole rule, a query, or literal phrases separated by commas.

    >>> [str(rule) for rule in read_line("money back, C++ (beta)", "A", ["A"])]
    ['"money back" => A', '"C++ (beta)" => A']
    """
    if not line:
        return []
    if ARROW in _REGEX.sub("", _QUOTED.sub("", line)):
        whole = parse_rule(line, labels, library)
        if whole.is_open and label and not isinstance(whole.query, ProgramTerm):
            whole = replace(whole, label=_known(label, labels, len(line) + 1))
        if _QUERY_SYNTAX.search(whole.text) or whole.verdict != "accept":
            return [whole]
        listed = read_line(whole.text, whole.label, [whole.label], library)
        return [replace(rule, against=whole.against) for rule in listed]
    known = _known(label, labels, len(line) + 1)
    if _QUOTED_LIST.fullmatch(line):
        queries = _QUOTED.findall(line)
    elif _QUERY_SYNTAX.search(line):
        queries = [line]
    else:
        items = filter(None, map(str.strip, _LIST_SEPARATOR.split(line)))
        queries = [item if _QUERY_SYNTAX.search(item) else literal(item) for item in items]
    if len(queries) > MAX_RULES:
        raise too_many_rules()
    return [Rule.of(query, known, library) for query in queries]


def too_many_rules() -> RuleError:
    return RuleError(
        f"this would make more than {MAX_RULES:,} rules. Make it one dictionary: write "
        '"dictionary: a_name" on the first line, and then one term a line.'
    )


def rule_text(rule: Rule) -> str:
    """The rule as the box must hold it, where bare words would be read as a list of phrases."""
    library, ending = Library(rule.sources), f" {ARROW} {rule.vote}"
    # The label picker can say neither "any label" nor "against".
    needed = ending if rule.is_open or rule.against else ""
    for text in (rule.text + needed, f"({rule.text}){needed}"):
        with suppress(RuleError):
            is_plain_line = read_source(text) is None
            if is_plain_line and read_line(text, rule.label, [rule.label], library) == [rule]:
                return text
    return f"({rule.text}){ending}"


def read_seeds(
    seeds: Mapping[str, list[str] | str], labels: Sequence[str], library: Library | None = None
) -> tuple[list[Rule], list[str]]:
    """The rules that the `seeds` option gives, and what is wrong with the rest of it."""
    rules, problems = [], []
    for label, lines in seeds.items():
        for line in [lines] if isinstance(lines, str) else lines:
            try:
                rules += read_line(line.strip(), label, labels, library)
            except RuleError as error:
                problems.append(f'Seed "{line}" in the extra params: {error.reason}')
    return rules, problems


def _known(label: str, labels: Sequence[str], column: int) -> str:
    known = find_label(label, labels)
    if known is None:
        reason = unknown_label(label, labels) if label else "it has no label. Pick one."
        raise RuleError(reason, column)
    return known
