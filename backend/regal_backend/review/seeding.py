"""Importing the rules of `regal connect --rules`."""

from collections.abc import Callable, Sequence

from regal_backend.records import Records
from regal_backend.review.backup import Backup
from regal_backend.review.imports import unknown_to
from regal_backend.review.rules_project import FILE_ORIGIN, RulesProject
from regal_backend.review.verdicts import read_review
from regal_core.rules.rule import Rule, settle
from regal_core.rules.rules_file import RuleSet


def import_seeds(
    project: RulesProject | None,
    kept: Records,
    seeds: RuleSet,
    labels: Sequence[str],
    announce: Callable[[str], None],
    *,
    dry_run: bool = False,
) -> None:
    """Import the `seeds` that the rules project has never had, and name the withdrawn ones.

    Args:
        project: None in a dry run that would have created it.
        kept: The parent's records under `keep/`.
        seeds: The content of the rules files.
        labels: The labels of the parent project.
        announce: Receives a description of each change, before it is made.
        dry_run: Whether to change nothing.
    """
    if not seeds.rules and not seeds.defined:
        return
    backup = Backup.load(kept)
    history = backup.history.entries
    review = project.read(labels, history) if project else read_review([], labels, str, history)
    if new := unknown_to(review, seeds):
        rule_count = sum(isinstance(item, Rule) for item in new)
        announce(f"Add {rule_count:,} rule{'s' * (rule_count != 1)} to the rules project.")
    if project is None or dry_run:
        return
    review = project.synchronize(labels, kept, seeds, FILE_ORIGIN, announce)
    for rule in filter(review.is_withdrawn, settle(seeds.rules)):
        announce(f"Skip {rule}, which was withdrawn. `regal rules add` restores it.")
