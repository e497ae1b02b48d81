"""The one definition of a rule's state.

1. A person has at most one verdict on a rule. It belongs to the annotation that gave it.
2. An annotation retires its author's earlier verdicts on the rules in its box, and on the rules
   that its card opened with. Unsure does that, and gives no new verdict.
3. A verdict ends when its annotation is deleted or updated. What it retired stays retired, because
   that is recorded on the card of the retired annotation (`CardState.retired`).
4. A preview that its author submits unchanged is one verdict with the annotation that it shows.
   Deleting or changing either ends it.

Dictionaries, programs and invalid lines follow the same steps as rules.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from regal_backend.review import box
from regal_backend.review.answers import ALWAYS, REJECT, Answer, Card
from regal_backend.review.entries import (
    Entry,
    InvalidText,
    Subject,
    parse_entries,
    parse_shown_source,
    parse_shown_subjects,
)
from regal_core.labels import label_key
from regal_core.rules.library import Library
from regal_core.rules.rule import Rule
from regal_core.rules.source import Source

_WHOLE_ANNOTATION = "*"
"""In `CardState.retired`, in place of the id of every entry."""


@dataclass(eq=False)
class Decision:
    """What one annotation holds, and how much of that counts."""

    answer: Answer
    source_entry: Entry | None = None
    rule_entries: list[Entry] = field(default_factory=list)
    """Rules and invalid lines."""
    retired_ids: Collection[str] = ()
    """As recorded on the card before this read."""
    is_void: bool = False
    """Whether the whole annotation is retired."""
    rules: list[Rule] = field(default_factory=list)
    """The verdicts that count."""

    @property
    def entries(self) -> list[Entry]:
        return [*filter(None, [self.source_entry]), *self.rule_entries]

    @property
    def is_active(self) -> bool:
        return self.answer.has_verdict and not self.is_void and not self.answer.is_inert

    @property
    def active_entries(self) -> list[Entry]:
        return [entry for entry in self.entries if self.is_active and not entry.is_retired]

    @property
    def written_source(self) -> Source | None:
        subject = self.source_entry and self.source_entry.subject
        return subject if isinstance(subject, Source) else None

    @property
    def source(self) -> Source | None:
        """The dictionary or program in the box, unless it is retired."""
        is_current = self.is_active and self.source_entry and not self.source_entry.is_retired
        return self.written_source if is_current else None

    @property
    def invalid_texts(self) -> list[InvalidText]:
        if self.source_entry and not self.source:
            return []
        subjects = (entry.subject for entry in self.active_entries)
        return [subject for subject in subjects if isinstance(subject, InvalidText)]

    @property
    def usable_text(self) -> str:
        if self.source_entry and self.invalid_texts:
            return ""
        valid = (item for item in self.active_entries if not isinstance(item.subject, InvalidText))
        return "\n".join(dict.fromkeys(entry.text for entry in valid))

    @property
    def is_intact(self) -> bool:
        """Whether it has something usable, and none of that is retired."""
        valid = (entry for entry in self.entries if not isinstance(entry.subject, InvalidText))
        return bool(self.usable_text) and not any(entry.is_retired for entry in valid)

    def restore_retired(self, entries: Iterable[Entry]) -> None:
        for entry in entries if self.retired_ids else ():
            entry.is_retired = entry.id in self.retired_ids or entry.line_id in self.retired_ids

    def list_retired_ids(self) -> list[str]:
        if self.is_void:
            return [_WHOLE_ANNOTATION]
        retired = [entry for entry in self.entries if entry.is_retired]
        remaining_lines = {entry.text for entry in self.entries if not entry.is_retired}
        # A line with nothing left must not come back as a mistake if its label is removed.
        line_ids = (entry.line_id for entry in retired if entry.text not in remaining_lines)
        return sorted({*self.retired_ids, *(entry.id for entry in retired), *line_ids})


@dataclass(frozen=True)
class Resolution:
    decisions: list[Decision]
    """One for each answer, oldest first."""
    library: Library
    shown: dict[int, list[Subject]]
    """By task id, what the card opens with."""
    withdrawal_dates: dict[tuple[Subject, str], datetime]
    """By subject and author, the latest annotation that ended a verdict and gave no other."""


def resolve_decisions(cards: Mapping[int, Card], labels: Sequence[str]) -> Resolution:
    """Apply the definition to every annotation of `cards`, which are keyed by task id."""
    answers = [answer for card in cards.values() for answer in card.answers]
    answers.sort(key=lambda answer: (answer.date, answer.id))
    decisions = [_create_decision(answer) for answer in answers]
    _resolve_previews(decisions, cards)

    # Sources come first, because a rule cannot be parsed without them.
    shown: dict[int, list[Subject]] = {
        task_id: [*filter(None, [parse_shown_source(card.data)])] for task_id, card in cards.items()
    }
    withdrawal_dates = _retire_replaced(decisions, shown)
    defined = (item.source for item in decisions if item.answer.verdict != REJECT)
    library = Library(filter(None, defined))

    for decision in decisions:
        _parse_rules(decision, labels, library)
    for task_id, card in cards.items():
        shown[task_id] += parse_shown_subjects(card.data, labels, library)
    withdrawal_dates |= _retire_replaced(decisions, shown)
    _retire_earlier_definitions(decisions)

    for decision in decisions:
        subjects = (entry.subject for entry in decision.active_entries)
        decision.rules = [
            _apply_verdict(rule, decision.answer) for rule in subjects if isinstance(rule, Rule)
        ]
    _drop_replaced_votes(decisions)
    return Resolution(decisions, library, shown, withdrawal_dates)


def _create_decision(answer: Answer) -> Decision:
    retired_ids = set(answer.card.state.retired.get(answer.version, ()))
    decision = Decision(answer, retired_ids=retired_ids, is_void=_WHOLE_ANNOTATION in retired_ids)
    if source := box.read_source(answer.text, answer.stamp):
        decision.source_entry = Entry(source, answer.text)
        decision.restore_retired([decision.source_entry])
    return decision


def _parse_rules(decision: Decision, labels: Sequence[str], library: Library) -> None:
    answer, source = decision.answer, decision.written_source
    is_imported_source = source is not None and answer.kind == "imported"
    if is_imported_source and answer.is_as_shown:
        return
    entries = parse_entries(answer.text, answer.label, source, labels, library)
    # The rules of an imported source are tasks of their own, unless a label is picked for it.
    if is_imported_source and (answer.is_legacy or not answer.label):
        entries = [entry for entry in entries if isinstance(entry.subject, InvalidText)]
    decision.rule_entries = entries
    decision.restore_retired(decision.rule_entries)


def _resolve_previews(decisions: Sequence[Decision], cards: Mapping[int, Card]) -> None:
    """Apply step 4, and format 1's rule that a changed preview replaces what it shows."""
    by_key = {decision.answer.key: decision for decision in decisions}
    for card in cards.values():
        origin = by_key.get(card.data["origin"]) if card.kind == "preview" else None
        if origin and card.state.origin_author is None:
            card.state.origin_task = origin.answer.card.id
            card.state.origin_author = origin.answer.author
    for decision in decisions:
        answer = decision.answer
        if answer.kind != "preview":
            continue
        state, origin = answer.card.state, by_key.get(answer.card.data["origin"])
        if answer.is_legacy:
            is_by_author = origin and origin.answer.author == answer.author
            if origin and is_by_author and answer.has_verdict and not answer.is_inert:
                origin.is_void = True
        elif answer.is_confirmation and origin is None:
            # Deleting an annotation sets its task's `updated_at`. A preview that was submitted
            # after that, before the backend could close it, is a new verdict.
            origin_card = cards.get(state.origin_task or 0)
            if origin_card is None or origin_card.updated_at > answer.updated_at:
                decision.is_void = True


def _retire_replaced(
    decisions: Sequence[Decision], shown: Mapping[int, Sequence[Subject]]
) -> dict[tuple[Subject, str], datetime]:
    """Apply step 2 to the entries parsed so far. Returns `Resolution.withdrawal_dates`."""
    current: dict[tuple[Subject, str], tuple[Entry, datetime]] = {}
    withdrawal_dates = {}
    for decision in decisions:
        answer = decision.answer
        if decision.is_void or answer.is_inert:
            continue
        author = answer.author
        held = {entry.subject for entry in decision.entries}
        # The card's own text was on screen only when the annotation was created.
        removed = () if answer.is_legacy else shown[answer.card.id]
        for subject in (item for item in removed if item not in held):
            earlier = current.get((subject, author))
            if earlier and earlier[1] <= answer.created_at:
                current.pop((subject, author))[0].is_retired = True
            withdrawal_dates[subject, author] = answer.created_at
        for entry in decision.entries:
            # Under format 1, rejecting a source left its earlier definition in use.
            is_source = entry is decision.source_entry
            if entry.is_retired or (is_source and answer.is_legacy and answer.verdict == REJECT):
                continue
            if earlier := current.pop((entry.subject, author), None):
                earlier[0].is_retired = True
            if answer.has_verdict:
                current[entry.subject, author] = entry, answer.date
            else:
                withdrawal_dates[entry.subject, author] = answer.date
    return withdrawal_dates


def _retire_earlier_definitions(decisions: Sequence[Decision]) -> None:
    """Retire a source that its author wrote again, and its vote if the later one has another."""
    by_name: dict[tuple[str, bool], list[Decision]] = defaultdict(list)
    for decision in decisions:
        if decision.is_active and (source := decision.written_source):
            by_name[_get_source_key(source)].append(decision)
    for namesakes in by_name.values():
        definitions = [item for item in namesakes if item.source and item.answer.verdict != REJECT]
        for later in (item for item in definitions if item.usable_text):
            votes = {entry.subject for entry in later.rule_entries}
            for earlier in namesakes[: namesakes.index(later)]:
                if earlier.answer.author == later.answer.author:
                    for entry in earlier.entries:
                        is_replaced = votes and entry.subject not in votes
                        entry.is_retired |= bool(entry is earlier.source_entry or is_replaced)
        # A vote outlives its own definition only while another of that name is in use.
        for decision in () if definitions else namesakes:
            decision.is_void |= decision.source is None


def _drop_replaced_votes(decisions: Sequence[Decision]) -> None:
    """Leave a source only the votes of its latest author, for as long as those count."""
    latest: dict[tuple[str, bool], Decision] = {}
    for item in reversed(decisions):
        if item.written_source and item.rules and item.answer.verdict != REJECT:
            newest = latest.setdefault(_get_source_key(item.written_source), item)
            item.rules = [rule for rule in item.rules if rule in newest.rules]


def _get_source_key(source: Source) -> tuple[str, bool]:
    return label_key(source.name), source.is_program


def _apply_verdict(rule: Rule, answer: Answer) -> Rule:
    if answer.is_as_shown and (query := answer.card.data.get("query")):
        # Without the parentheses that the box may have needed.
        rule = replace(rule, text=query)
    accepted = rule.accepted and answer.verdict != REJECT
    always = accepted and (rule.always or answer.verdict == ALWAYS)
    return replace(rule, accepted=accepted, always=always, stamp=answer.stamp)
