"""`.rules` files: one rule a line, and the dictionaries and programs that travel with them."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from regal_core.errors import DataError, RuleError
from regal_core.files import read_text
from regal_core.labels import label_key
from regal_core.rules.knowledge.dictionaries import read_terms
from regal_core.rules.library import Library, read_source
from regal_core.rules.rule import (
    ARROW,
    OWN_LABEL,
    Rule,
    parse_rule,
    program_query,
    standing_verdicts,
)
from regal_core.rules.source import DICTIONARY_FORMATS, PROGRAM, WORD_LIST, Source, Stamp

_HEADER = re.compile(rf"(dictionary|program):\s((?:(?!{ARROW}).){{1,200}})", re.IGNORECASE)
_STAMP = re.compile(r"#:(.{0,300}?)(\d{4}-\d\d-\d\d\S*)")
_IN_BLOCK = re.compile(r"\s*\| ?")


@dataclass(frozen=True)
class RuleSet:
    rules: list[Rule] = field(default_factory=list)
    """Every verdict, oldest first."""
    defined: list[Source] = field(default_factory=list)
    """Dictionaries and programs, whether or not a rule uses them."""

    @classmethod
    def join(cls, sets: Iterable[RuleSet]) -> RuleSet:
        sets = list(sets)
        return cls([r for one in sets for r in one.rules], [s for one in sets for s in one.defined])

    @property
    def sources(self) -> list[Source]:
        used = (source for rule in self.rules for source in rule.sources)
        named: dict[tuple[str, bool], Source] = {}
        for source in [*self.defined, *used]:
            if named.setdefault((label_key(source.name), source.is_program), source) != source:
                raise DataError(f"Two different files are both named {source.name}. Rename one.")
        return sorted(named.values(), key=lambda source: source.file_name)

    def text(self) -> str:
        """As a file, which `parse_rule_set` reads back with nothing lost."""
        lines = []
        for source in self.sources:
            lines += [*_stamp_line(source.stamp), header(source)]
            lines += [f"| {line}" if line else "|" for line in source.text.split("\n")] + [""]
        # Sorted by rule, so that in git a change shows as itself.
        verdicts = standing_verdicts(self.rules).values()
        for own in sorted(verdicts, key=lambda own: (own[-1].vote, own[-1].text)):
            lines += [line for rule in own for line in (*_stamp_line(rule.stamp), str(rule))]
        return "".join(f"{line}\n" for line in lines)


def header(source: Source) -> str:
    name = source.name if source.format in (PROGRAM, WORD_LIST) else source.file_name
    return f"{'program' if source.is_program else 'dictionary'}: {name}"


def headed_source(line: str, text: str, stamp: Stamp = Stamp()) -> Source | None:  # noqa: B008
    """The dictionary or program that this line announces, if it is a header."""
    found = _HEADER.fullmatch(line.strip())
    if not found:
        return None
    source = Source.of(found[2], text, stamp)
    return replace(source, format=PROGRAM) if found[1].lower() == "program" else source


def check_source(source: Source, library: Library) -> None:
    if source.is_program:
        library.program(source)
    else:
        read_terms(source)


def parse_rule_set(
    text: str,
    labels: Sequence[str] | None = None,
    name: str = "rules",
    folders: Sequence[Path] = (),
    known: Iterable[Source] = (),
) -> RuleSet:
    """Names are looked up in the text itself, then among `known`, then in `folders`."""
    defined, lines = [], []
    for number, line, block, stamp in _entries(text):
        if source := headed_source(line, "\n".join(block), stamp):
            defined.append(source)
        else:
            lines.append((number, line, stamp))
    library, rules = Library([*known, *defined], folders), []
    for number, line, stamp in lines:
        try:
            rules.append(replace(parse_rule(line, labels, library), stamp=stamp))
        except RuleError as error:
            raise error.within(name, number) from None
    return RuleSet(rules, defined)


def parse_rules(text: str, labels: Sequence[str] | None = None, name: str = "rules") -> list[Rule]:
    return parse_rule_set(text, labels, name).rules


def read_rule_set(
    path: Path | str, labels: Sequence[str] | None = None, known: Iterable[Source] = ()
) -> RuleSet:
    """A `.rules` file, a `.tal` program, which gives its own labels, or a dictionary."""
    path = Path(path)
    if path.suffix.lower() not in (PROGRAM, *DICTIONARY_FORMATS) or _holds_rules(path):
        return parse_rule_set(read_text(path), labels, str(path), [path.parent], known)
    source = read_source(path)
    library = Library([*known, source], [path.parent])
    try:
        check_source(source, library)
    except RuleError as error:
        raise error.within(str(path)) from None
    rules = [Rule.of(program_query(source), OWN_LABEL, library)] if source.is_program else []
    return RuleSet(rules, [source])


def read_rules(path: Path | str, labels: Sequence[str] | None = None) -> list[Rule]:
    found = read_rule_set(path, labels)
    if found.defined and not found.rules:
        name = found.defined[0].name
        raise DataError(
            f"{path} has no rule. To use a dictionary, write: dict:{name} {ARROW} label"
        )
    return found.rules


def _holds_rules(path: Path) -> bool:
    # Editors on Windows like to add .txt to a name.
    return path.suffix.lower() == WORD_LIST and ARROW in read_text(path)


def _entries(text: str) -> list[tuple[int, str, list[str], Stamp]]:
    """Each rule or header, with its line number, the block under it and the stamp above it."""
    entries: list[tuple[int, str, list[str], Stamp]] = []
    stamp, has_header = Stamp(), False
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text), 1):
        if has_header and (margin := _IN_BLOCK.match(line)):
            entries[-1][2].append(line[margin.end() :])
        elif line.lstrip().startswith("#"):
            stamp = _read_stamp(line.strip())
        elif line.strip():
            entries.append((number, line, [], stamp))
            stamp, has_header = Stamp(), bool(_HEADER.fullmatch(line.strip()))
    return entries


def _read_stamp(line: str) -> Stamp:
    if found := _STAMP.fullmatch(line):
        with suppress(ValueError):
            date = datetime.fromisoformat(found[2])
            return Stamp(found[1].strip(), date if date.tzinfo else date.replace(tzinfo=UTC))
    return Stamp()


def _stamp_line(stamp: Stamp) -> list[str]:
    if not stamp.date:
        return []
    date = stamp.date.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return [" ".join(["#:", *stamp.author.split(), date])]
