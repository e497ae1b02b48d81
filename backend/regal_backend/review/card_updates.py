"""What each existing card must display, given the current verdicts."""

from collections.abc import Mapping, Sequence

from regal_backend.review import cards
from regal_backend.review.answers import Card
from regal_backend.review.card_state import FORMAT
from regal_backend.review.entries import InvalidText, Subject
from regal_backend.review.verdicts import Review
from regal_core.corpus.annotations import Json
from regal_core.rules.rule import Rule

_INACTIVE_STATS = (
    "Nothing on this card counts. To use its rule, change the verdict to Accept and update, or "
    "write the rule again."
)


def render_card(
    card: Card, review: Review, labels: Sequence[str], disputes: Mapping[Rule, str]
) -> Json:
    """Return the card's whole `data`. An obsolete card is rendered as closed."""
    data = card.data | {"format": FORMAT}
    if card.is_labeled or review.is_obsolete(card):
        return data | _render_decided(card, review, disputes)
    if card.kind == "blank" and "kind" in data:
        return {**data, **cards.blank_card(labels)["data"]}
    if data.get("decision"):
        # Annotations that were created from predictions have been deleted.
        data["title"] = cards.format_title(card.kind, review.shown[card.id])
    return data | {"decision": "", "labels": cards.label_options(labels)}


def _render_decided(card: Card, review: Review, disputes: Mapping[Rule, str]) -> Json:
    decisions = review.decisions_by_task.get(card.id, [])
    stats = card.data.get("stats", "")
    if line := cards.decision_line(decisions, disputes):
        latest = next(item for item in reversed(decisions) if cards.list_subjects(item))
        kind = "preview" if latest.answer.is_typed else latest.answer.kind
        return {
            "title": cards.format_title(kind, cards.list_subjects(latest)),
            "stats": cards.WITHDRAWAL_HELP if stats == _INACTIVE_STATS else stats,
            "decision": line,
        }

    subjects = review.shown[card.id]
    if decisions:
        subjects = [entry.subject for entry in decisions[-1].entries]
    status = _describe_status(card, review, subjects)
    line = cards.shorten_title(f"{status}: {cards.format_subjects(subjects) or '(no rule)'}")
    if card.is_labeled and not card.answers and not card.is_closed:
        # It returns to the queue unchanged if the annotations made in bulk are deleted.
        return {"title": line, "decision": line}
    if card.kind == "suggestion" and decisions and decisions[-1].answer.is_as_shown:
        return {"title": line, "decision": line}
    return {"title": line, "decision": line, "stats": _INACTIVE_STATS, "examples": ""}


def _describe_status(card: Card, review: Review, subjects: Sequence[Subject]) -> str:
    decisions = review.decisions_by_task.get(card.id, [])
    if any(decision.invalid_texts for decision in decisions):
        return "Not usable"
    if any(map(review.is_current, subjects)):
        return "Decided on another card"
    if card.is_labeled and not card.answers and not card.is_closed and not card.is_import:
        return "No verdict, since it was created from a prediction"
    if card.kind == "suggestion" or all(isinstance(item, InvalidText) for item in subjects):
        return "No verdict"
    return "Withdrawn"
