"""Which parts of a rules file a rules project does not have yet."""

from regal_backend.review.verdicts import Review
from regal_core.rules.rule import Rule, prevailing, standing_verdicts
from regal_core.rules.rules_file import RuleSet
from regal_core.rules.source import DICTIONARY_FORMATS, PROGRAM, Source


def unknown_to(review: Review, found: RuleSet) -> list[Rule | Source]:
    """What it has never had. Anything given or withdrawn in Label Studio outranks the file."""
    passed_over = set(review.passed_over)
    rules = (rule for own in standing_verdicts(found.rules).values() for rule in own)
    items: list[Rule | Source] = [*found.sources, *rules]
    return [
        item for item in items if item not in passed_over and not review.history.has_judged(item)
    ]


def news_to(review: Review, found: RuleSet) -> list[Rule | Source]:
    """What would change it. A dated entry does not undo what was decided after its date."""
    present = standing_verdicts(review.rules)
    # A rule stays the same rule when its dictionary or program is edited.
    by_text = {(item.text, item.vote): own for own in present.values() for item in own}

    def is_news(rule: Rule) -> bool:
        verdicts = present.get(rule) or by_text.get((rule.text, rule.vote))
        if not verdicts or not rule.stamp.date:
            return not verdicts or prevailing(verdicts).verdict != rule.verdict
        own = next((item for item in verdicts if item.stamp.author == rule.stamp.author), None)
        return own is None or (own.verdict != rule.verdict and not _is_later(own, rule))

    def is_new_text(source: Source) -> bool:
        own = _namesake(review, source)
        return own is None or (own != source and not _is_later(own, source))

    changed: list[Rule | Source] = [
        *filter(is_new_text, found.sources),
        *(rule for own in standing_verdicts(found.rules).values() for rule in own if is_news(rule)),
    ]
    return [item for item in changed if not is_withdrawn_later(review, item)]


def is_withdrawn_later(review: Review, item: Rule | Source) -> bool:
    """Return whether the item's author chose Unsure on it, or corrected it, after its date."""
    withdrawal_date = review.withdrawal_dates.get((item, item.stamp.author))
    return bool(withdrawal_date and item.stamp.date and withdrawal_date >= item.stamp.date)


def _namesake(review: Review, source: Source) -> Source | None:
    return review.library.find(source.name, [PROGRAM] if source.is_program else DICTIONARY_FORMATS)


def _is_later(own: Rule | Source, given: Rule | Source) -> bool:
    return bool(own.stamp.date and given.stamp.date and own.stamp.date > given.stamp.date)
