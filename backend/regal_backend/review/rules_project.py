"""Reading and updating the tasks of a rules project. They are never deleted or reused."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from html import unescape

from regal_backend.records import Records
from regal_backend.review import cards
from regal_backend.review.backup import CONTRADICTION_ORIGIN, Backup, write_backup
from regal_backend.review.card_state import merge_meta
from regal_backend.review.card_updates import render_card
from regal_backend.review.imports import news_to, unknown_to
from regal_backend.review.previews import Trial, preview
from regal_backend.review.verdicts import Review, read_review
from regal_backend.studio.client import (
    Project,
    Studio,
    StudioError,
    suppress_not_found,
)
from regal_backend.studio.importing import import_tasks
from regal_backend.studio.mirror import ANNOTATION_FIELDS, TaskMirror
from regal_backend.studio.people import People
from regal_core.assess.findings import RuleFindings
from regal_core.corpus.annotations import Json
from regal_core.kinds.protocol import Contradiction
from regal_core.rules.matcher import Matcher
from regal_core.rules.rule import Rule, disputes
from regal_core.rules.rules_file import RuleSet
from regal_core.rules.source import Source
from regal_core.suggest.proposer import Suggestion

QUEUE_LENGTH = 10
FILE_ORIGIN = "From a rules file"

_BLANK_CARDS = 2
"""While one is being replaced, the other keeps the stream from ending."""
_FIGURES_SECONDS = 2
_READ_ATTEMPTS = 3
_DELETION_BATCH_SIZE = 500
"""Label Studio empties a project in transactions of this many tasks."""
_DELETION_POLL_SECONDS = 5
_EXAMPLE = re.compile(r"<p>(.*?)</p>", re.DOTALL)


class RulesProject:
    def __init__(self, studio: Studio, project: Project) -> None:
        self._studio = studio
        self.id, self.uid = project.id, project.uid
        fields = f"data,meta,score,{ANNOTATION_FIELDS}"
        self._mirror: TaskMirror[Json] = TaskMirror(studio, project.id, fields, lambda task: task)
        self._people = People(studio)

    def read(self, labels: Sequence[str], stored_history: Sequence[str] = ()) -> Review:
        self._sync_all_tasks()
        return self._parse_tasks(labels, stored_history)

    def read_and_back_up(
        self,
        labels: Sequence[str],
        kept: Records,
        highlighted: Sequence[Rule],
        note: Callable[[str], None],
    ) -> Review:
        """Run `synchronize` with the rules that annotators highlighted."""
        found = RuleSet(list(highlighted))
        return self.synchronize(labels, kept, found, "Highlighted in a document", note)

    def synchronize(
        self,
        labels: Sequence[str],
        kept: Records,
        found: RuleSet,
        origin: str,
        note: Callable[[str], None],
    ) -> Review:
        """Restore a deleted or emptied project, import new rules, and write the backup.

        Args:
            labels: The labels of the parent project.
            kept: The parent's records under `keep/`.
            found: Rules and sources to import, unless the project has ever had them.
            origin: Where those come from, as their cards say it.
            note: Receives a message if rules were restored.
        """
        backup = Backup.load(kept)
        self._sync_all_tasks()
        if backup.history.card_count - len(self._mirror.items) >= _DELETION_BATCH_SIZE:
            self._wait_for_deletion()
        history, tasks = backup.history.entries, self._mirror.items.values()
        card_dates = [datetime.fromisoformat(task["created_at"]) for task in tasks]
        if backup.is_project_lost(self.uid, card_dates):
            history = backup.list_portable_entries()
            self._restore_rules(backup.parse_rules(), labels, note)

        review = self._parse_tasks(labels, history)
        new = [cards.imported_card(item, labels, origin) for item in unknown_to(review, found)]
        # The blank cards also tell a project whose rules were deleted from one that was emptied.
        blanks = (card for card in review.cards.values() if card.kind == "blank")
        new += [cards.blank_card(labels)] * (_BLANK_CARDS - sum(not c.is_labeled for c in blanks))
        if new:
            self._add(new)
            review = self.read(labels, history)
        write_backup(kept, self.uid, review, list(labels))
        return review

    def add_imported(
        self,
        items: Sequence[Rule | Source],
        labels: Sequence[str],
        origin: str = FILE_ORIGIN,
    ) -> None:
        self._add([cards.imported_card(item, labels, origin) for item in items])

    def tidy(self, review: Review, labels: Sequence[str]) -> None:
        """Store each card's state, update its text, close obsolete cards, and return mistakes."""
        blanks = (c for c in review.cards.values() if c.kind == "blank" and not c.is_labeled)
        # In Label Studio too, so that it survives the loss of MODEL_DIR.
        if review.unrecorded and (blank := next(blanks, None)):
            blank.state.history = sorted({*blank.state.history, *review.unrecorded})
        disputed = disputes(review.rules)
        # Newest first: a preview's state depends on the `updated_at` of the task that it shows.
        for card in sorted(review.cards.values(), key=lambda card: -card.id):
            data = render_card(card, review, labels, disputed)
            self._update(card.task, data, merge_meta(card.task, card.state))
            if not card.is_labeled and review.is_obsolete(card):
                with suppress_not_found():
                    annotation = cards.create_closing_annotation(data)
                    self._studio.post(f"api/tasks/{card.id}/annotations/", annotation)
        self._add([cards.mistake_card(mistake, labels) for mistake in review.mistakes])

    def show_previews(
        self, review: Review, matcher: Matcher, labels: Sequence[str], trial: Trial, is_sample: bool
    ) -> None:
        """What was typed comes back with its matches, which its own task shows too."""
        for decision in review.unseen:
            if not (found := preview(decision, matcher, review.library, trial, is_sample)):
                continue
            told, examples = found
            self._add([cards.preview_card(decision, told, examples, labels)])
            task = decision.answer.card.task
            self._update(task, task["data"] | {"stats": told, "examples": examples})

    def offer(
        self,
        review: Review,
        queue: Sequence[Suggestion],
        matcher: Matcher,
        labels: Sequence[str],
        is_sample: bool,
    ) -> None:
        """Make the stream show `queue`, in order. Other waiting suggestions sink to its end."""
        offered = {
            item.rule: cards.suggestion_card(item, matcher, labels, is_sample) for item in queue
        }
        self._add([card for rule, card in offered.items() if rule not in review.waiting])
        for rule, task in review.waiting.items():
            card = offered.get(rule)
            score = card["predictions"][0]["score"] if card else cards.POINTLESS_SCORE
            for prediction in task["predictions"]:
                if prediction["score"] != score:
                    with suppress_not_found():
                        self._studio.patch(f"api/predictions/{prediction['id']}/", {"score": score})
            if card:
                self._update(task, card["data"])

    def question(
        self,
        review: Review,
        contradicted: Sequence[Contradiction],
        labels: Sequence[str],
        written_rules: Mapping[Rule, Rule],
    ) -> None:
        """Bring back, once and as it was written, a rule that annotations contradict."""
        for screened_rule, agreeing, annotated in contradicted:
            rule = written_rules.get(screened_rule, screened_rule)
            origin = f"{CONTRADICTION_ORIGIN}{rule}"
            format_1_origin = f"{CONTRADICTION_ORIGIN}{screened_rule}"
            if any(map(review.history.has_origin, (origin, format_1_origin))):
                continue
            reason = (
                f"This rule is accepted, but only {agreeing} of its {annotated} annotated "
                "matches have its label. Reject it, or accept it again to keep it."
            )
            # A verdict on a whole program is not one on each of its labels.
            if rule in review.rules:
                reason += " Unsure withdraws your verdict."
            self._add([cards.doubt_card(rule, reason, origin, labels)])

    def show_figures(
        self, review: Review, findings: Sequence[RuleFindings], has_news: Callable[[], bool]
    ) -> bool:
        """On each accepted rule's task, for a short while. Returns whether some are left."""
        by_rule = {(item.query, item.label): item for item in findings}
        by_task: dict[int, dict[str, str]] = defaultdict(dict)
        for task_id, decisions in review.decisions_by_task.items():
            for rule in (rule for decision in decisions for rule in decision.rules):
                if item := by_rule.get((rule.text, rule.vote)):
                    by_task[task_id][rule.text] = str(item)
        deadline = time.monotonic() + _FIGURES_SECONDS
        for task_id in sorted(review.answered, reverse=True):
            task, shown = self._mirror.items[task_id], cards.figures_line(by_task[task_id])
            if task["data"].get("figures") != shown:
                if has_news() or time.monotonic() > deadline:
                    return True
                self._update(task, task["data"] | {"figures": shown})
        return False

    def scrub(self, texts: Sequence[str]) -> None:
        """Take out the examples that came from these texts."""
        gone = "\0".join(texts)

        def kept(example: re.Match[str]) -> str:
            plain = unescape(re.sub("</?mark>", "", example[1])).removeprefix("… ")
            return "" if plain.removesuffix(" …") in gone else example[0]

        for task in self._mirror.items.values():
            if (data := task["data"]).get("kind") != "mistake" and data.get("examples"):
                self._update(task, data | {"examples": _EXAMPLE.sub(kept, data["examples"])})

    def remove_examples(self) -> None:
        """Remove every quotation of the parent's documents."""
        self._mirror.sync()
        for task in self._mirror.items.values():
            data = task["data"]
            # A mistake quotes its author, and an unanswered blank card holds the help text.
            is_help = data.get("examples") == cards.WRITING_HELP
            is_own_text = data.get("kind") == "mistake" and "<code>" in data.get("examples", "")
            if data.get("examples") and not is_help and not is_own_text:
                self._update(task, data | {"examples": ""})

    def _sync_all_tasks(self) -> None:
        """Read the project, and raise unless the result is complete.

        A task that is missing from a read counts as withdrawn, and leaves the backup.
        """
        for _ in range(_READ_ATTEMPTS):
            self._mirror.sync()
            read_count, task_count = len(self._mirror.items), self._count_tasks()
            if read_count == task_count:
                return
        raise StudioError(
            f"Label Studio returned {read_count:,} of the {task_count:,} tasks of rules project "
            f"{self.id}. The rules and their backup are unchanged until all can be read."
        )

    def _count_tasks(self) -> int:
        reply = self._studio.get("api/tasks/", project=self.id, page_size=1, include="id")
        return int(reply["total"])

    def _wait_for_deletion(self) -> None:
        previous_count = None
        while self._mirror.items and len(self._mirror.items) != previous_count:
            previous_count = len(self._mirror.items)
            time.sleep(_DELETION_POLL_SECONDS)
            self._sync_all_tasks()

    def _parse_tasks(self, labels: Sequence[str], stored_history: Sequence[str] = ()) -> Review:
        tasks = self._mirror.items.values()
        return read_review(tasks, labels, self._people.name_of, stored_history)

    def _restore_rules(
        self, backed_up: RuleSet, labels: Sequence[str], note: Callable[[str], None]
    ) -> None:
        # The cards outrank the backup, which may be old or come from another MODEL_DIR.
        review = self._parse_tasks(labels)
        if lost := [item for item in news_to(review, backed_up) if not review.is_withdrawn(item)]:
            self.add_imported(lost, labels, "Restored from the last copy")
            self._sync_all_tasks()
            note(f"The rules project was deleted. Rules restored: {len(lost):,}.")

    def _add(self, new: Sequence[Json]) -> None:
        if new:
            import_tasks(self._studio, self.id, new)

    def _update(self, task: Json, data: Json, meta: Json | None = None) -> None:
        changes = {"data": data} if data != task["data"] else {}
        if meta is not None and meta != (task.get("meta") or {}):
            changes["meta"] = meta
        if changes:
            with suppress_not_found():
                self._studio.patch(f"api/tasks/{task['id']}/", changes)
            task.update(changes)
