"""What reviewers decided, read from the tasks of the rules project."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from regal_backend.review.answers import REJECT, Answer, Card, read_card
from regal_backend.review.entries import InvalidText, Subject
from regal_backend.review.history import History
from regal_backend.review.lifecycle import Decision, resolve_decisions
from regal_core.corpus.annotations import Json
from regal_core.corpus.corpus import content_key
from regal_core.errors import RuleError
from regal_core.rules.library import Library
from regal_core.rules.rule import Rule
from regal_core.rules.rules_file import RuleSet
from regal_core.rules.source import Source


@dataclass(frozen=True)
class Mistake:
    """Submitted text that cannot be used. The error's line and column count within it."""

    origin: str
    text: str
    label: str
    verdict: str
    error: RuleError


@dataclass(frozen=True)
class Review:
    cards: dict[int, Card]
    """By task id. Their states include what this read found, which `tidy` then stores."""
    decisions: list[Decision]
    """Oldest first."""
    library: Library
    shown: dict[int, list[Subject]]
    withdrawal_dates: dict[tuple[Subject, str], datetime]
    history: History
    unrecorded: set[str]
    """The entries of `history` that no card holds or implies."""

    @cached_property
    def rules(self) -> list[Rule]:
        return [rule for decision in self.decisions for rule in decision.rules]

    @property
    def rule_set(self) -> RuleSet:
        return RuleSet(self.rules, self.library.sources)

    @cached_property
    def answered(self) -> set[int]:
        """The ids of the tasks that have left the queue."""
        return {task_id for task_id, card in self.cards.items() if card.is_labeled}

    @cached_property
    def waiting(self) -> dict[Rule, Json]:
        """Suggestions that nobody has answered or skipped, with their tasks."""
        return {
            rule: card.task
            for card in self.cards.values()
            if card.kind == "suggestion" and not card.task["annotations"]
            if not self.is_obsolete(card)
            for rule in self.shown[card.id]
            if isinstance(rule, Rule)
        }

    @cached_property
    def passed_over(self) -> list[Rule]:
        """Rules that must not be suggested again, apart from those with a verdict."""
        known = self.history.suggested | self.history.judged
        return [rule for rule in known if rule not in self.waiting and rule not in self._current]

    @property
    def mistakes(self) -> list[Mistake]:
        """Those that have not come back as a task yet."""
        mistakes = self._mistakes.values()
        return [item for item in mistakes if not self.history.has_origin(item.origin)]

    @property
    def unseen(self) -> list[Decision]:
        """What people typed and have not been shown the matches of."""
        return [
            item
            for item in self.decisions
            if item.answer.is_typed
            and item.answer.verdict != REJECT
            and not self.history.has_origin(item.answer.key)
            and item.is_intact
        ]

    @cached_property
    def decisions_by_task(self) -> dict[int, list[Decision]]:
        """Oldest first. A confirmed preview is also listed under the task that it shows."""
        by_task: dict[int, list[Decision]] = defaultdict(list)
        for decision in self.decisions:
            answer = decision.answer
            by_task[answer.card.id].append(decision)
            if answer.is_confirmation and (origin := self.find_origin(answer.card)):
                by_task[origin.answer.card.id].append(decision)
        return by_task

    def find_origin(self, preview: Card) -> Decision | None:
        return self._decisions_by_key.get(preview.data["origin"])

    def is_current(self, subject: Subject) -> bool:
        """Return whether anybody has a verdict on the rule, or the source is in use."""
        return subject in self._current

    def is_withdrawn(self, item: Rule | Source) -> bool:
        """Return whether the project had the rule or source, and has no version of it now."""
        is_current = item in self._current or self._current_history.has_judged(item)
        return self.history.has_judged(item) and not is_current

    def is_obsolete(self, card: Card) -> bool:
        """Return whether an unanswered card asks about something that is settled or gone."""
        if card.kind == "blank":
            return False
        if card.state.was_answered or card.is_import:
            return True
        if card.kind == "preview":
            origin = self.find_origin(card)
            return origin is None or not origin.is_intact
        if card.kind == "mistake":
            return card.data["origin"] not in self._mistakes
        judged = [rule for rule in self.shown[card.id] if rule in self.history.judged]
        if card.kind == "doubt":
            return bool(judged) and not any(rule.accepted for rule in self.rules if rule in judged)
        return bool(judged)

    def filter_seeds(self, seeds: Sequence[Rule]) -> tuple[list[Rule], list[str]]:
        """Return the extra params' `seeds` that count, and a note on each withdrawn one."""
        notes = [
            f'Seed "{seed}" in the extra params does not count, because it was withdrawn in the '
            "rules project. Accept it there to restore it."
            for seed in seeds
            if self.is_withdrawn(seed)
        ]
        return [seed for seed in seeds if not self.is_withdrawn(seed)], notes

    @cached_property
    def _current(self) -> set[Subject]:
        return {*self.rules, *self.library.sources}

    @cached_property
    def _current_history(self) -> History:
        history = History()
        for item in self._current:
            assert not isinstance(item, InvalidText)
            history.add_judged(item)
        return history

    @cached_property
    def _decisions_by_key(self) -> dict[str, Decision]:
        return {decision.answer.key: decision for decision in self.decisions}

    @cached_property
    def _mistakes(self) -> dict[str, Mistake]:
        mistakes = (
            _create_mistake(decision.answer, invalid)
            for decision in self.decisions
            # A rejected rule that cannot be used loses nothing.
            if decision.answer.verdict != REJECT
            for invalid in decision.invalid_texts
        )
        return {mistake.origin: mistake for mistake in mistakes}


def read_review(
    tasks: Iterable[Json],
    labels: Sequence[str],
    name_of: Callable[[int], str] = str,
    stored_history: Iterable[str] = (),
) -> Review:
    """Read the tasks of a rules project. `tasks` are not modified.

    Args:
        tasks: As Label Studio's API lists them, with annotations and predictions.
        labels: The labels of the parent project.
        name_of: Returns the name of a user, given the id.
        stored_history: The entries of `RuleHistory`, which cover deleted tasks.

    Raises:
        RegalError: If a task has a newer format.
    """
    cards = {task["id"]: read_card(task, name_of) for task in tasks}
    resolution = resolve_decisions(cards, labels)
    decisions, library, shown = resolution.decisions, resolution.library, resolution.shown

    history = _derive_history(cards.values(), decisions, shown)
    on_cards = (entry for card in cards.values() for entry in card.state.history)
    history.add_stored(on_cards, labels, library)
    unrecorded = set(stored_history) - history.entries
    history.add_stored(unrecorded, labels, library)

    review = Review(
        cards, decisions, library, shown, resolution.withdrawal_dates, history, unrecorded
    )
    _update_card_states(review)
    return review


def _derive_history(
    cards: Iterable[Card], decisions: Sequence[Decision], shown: dict[int, list[Subject]]
) -> History:
    history = History()
    judged: list[Subject] = []
    for card in cards:
        if origin := card.data.get("origin"):
            history.add_origin(origin)
        if card.is_import or card.kind == "preview":
            judged += shown[card.id]
        for rule in shown[card.id] if card.kind == "suggestion" else ():
            if isinstance(rule, Rule):
                history.add_suggested(rule)
    for decision in (item for item in decisions if not item.answer.is_inert):
        judged += [entry.subject for entry in decision.entries]
        judged += [] if decision.answer.is_legacy else shown[decision.answer.card.id]
    for subject in judged:
        if not isinstance(subject, InvalidText):
            history.add_judged(subject)
    return history


def _update_card_states(review: Review) -> None:
    for card in review.cards.values():
        card.state.retired = {}
        if card.kind == "preview":
            origin, own = review.find_origin(card), review.decisions_by_task.get(card.id, [])
            is_confirmed = any(item.answer.is_confirmation and item.usable_text for item in own)
            card.state.is_detached |= origin is None or not (origin.is_intact or is_confirmed)
    for decision in review.decisions:
        if retired_ids := decision.list_retired_ids():
            decision.answer.card.state.retired[decision.answer.version] = retired_ids


def _create_mistake(answer: Answer, invalid: InvalidText) -> Mistake:
    origin = f"{answer.id}:{content_key(repr((invalid.text, answer.label))).hex()[:8]}"
    return Mistake(origin, invalid.text, answer.label, answer.verdict, invalid.error)
