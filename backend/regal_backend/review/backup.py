"""The copy of a rules project under `MODEL_DIR/keep`."""

from dataclasses import dataclass
from datetime import datetime

from pydantic import Field

from regal_backend.records import Record, Records
from regal_backend.review.history import ORIGIN, SUGGESTED, format_entry
from regal_backend.review.verdicts import Review
from regal_backend.store import RuleBackup
from regal_core.rules.rules_file import RuleSet, parse_rule_set

CONTRADICTION_ORIGIN = "contradicted "
"""Starts the only `data.origin` that does not contain an annotation id."""


class RuleHistory(Record):
    """Written after `RuleBackup`, from the same read."""

    entries: list[str] = Field(default_factory=list)
    """Those of `History`."""
    waiting: list[str] = Field(default_factory=list)
    """The entries of the suggestions that nobody had answered."""
    card_count: int = 0
    newest_card_date: datetime | None = None


@dataclass(frozen=True)
class Backup:
    rules: RuleBackup | None
    history: RuleHistory

    @classmethod
    def load(cls, kept: Records) -> Backup:
        return cls(kept.read(RuleBackup), kept.read(RuleHistory) or RuleHistory())

    def parse_rules(self) -> RuleSet:
        return parse_rule_set(self.rules.rules, self.rules.labels) if self.rules else RuleSet()

    def is_project_lost(self, project_uid: str, card_dates: list[datetime]) -> bool:
        """Return whether the project that was copied has been deleted or emptied since.

        Args:
            project_uid: The uid of the current rules project.
            card_dates: The `created_at` of each of its tasks.
        """
        if self.rules is None:
            return False
        if self.rules.source != project_uid or not card_dates:
            return True
        # A round or a command may have added cards after the project was emptied.
        newest_date = self.history.newest_card_date
        return newest_date is not None and min(card_dates) > newest_date

    def list_portable_entries(self) -> list[str]:
        """Return the history for a new rules project, where waiting suggestions are made again."""
        return [
            entry
            for entry in self.history.entries
            if entry not in self.history.waiting
            and (not entry.startswith(ORIGIN) or entry.startswith(ORIGIN + CONTRADICTION_ORIGIN))
        ]


def write_backup(kept: Records, project_uid: str, review: Review, labels: list[str]) -> None:
    kept.write(RuleBackup(source=project_uid, labels=labels, rules=review.rule_set.text()))
    history = RuleHistory(
        entries=sorted(review.history.entries),
        waiting=sorted(format_entry(rule, SUGGESTED) for rule in review.waiting),
        card_count=len(review.cards),
        newest_card_date=max((card.created_at for card in review.cards.values()), default=None),
    )
    kept.write(history)
