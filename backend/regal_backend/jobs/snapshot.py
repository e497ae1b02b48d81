"""What a project holds at one moment, in the form that a round takes."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from regal_backend.annotation_table import HumanAnswers
from regal_backend.audit import compute_audit_share, lot
from regal_backend.settings import ProjectOptions
from regal_backend.studio.documents import Document
from regal_backend.studio.label_config import LabelConfig
from regal_backend.studio.task_text import row_fields
from regal_core.corpus.annotations import Prefill
from regal_core.corpus.corpus import Corpus, content_key
from regal_core.kinds.protocol import Supervision
from regal_core.rules.rule import Rule, disputes, settle
from regal_core.rules.source import Source


def fingerprint(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()


def rule_set(rules: Iterable[Rule]) -> list[str]:
    """The rules in a form that ignores their order and how they were typed."""
    return sorted({repr((rule.query, rule.vote, rule.verdict)) for rule in rules})


@dataclass(frozen=True)
class Snapshot:
    project_id: int
    newest_id: int
    tasks: dict[int, Document]
    rules: list[Rule]
    sources: list[Source]
    config: LabelConfig
    options: ProjectOptions
    pretrained_models: tuple[str, ...] = ()
    """The pinned names of the encoder and the reader."""

    def only(self, task_ids: Iterable[int]) -> Snapshot:
        return replace(self, tasks={task_id: self.tasks[task_id] for task_id in sorted(task_ids)})

    @property
    def texts(self) -> list[str]:
        return [document.text for document in self.tasks.values()]

    def corpus(self) -> Corpus:
        fields = [row_fields(item.data, item.texts, self.config) for item in self.tasks.values()]
        return Corpus(self.texts, fields)

    @cached_property
    def opinions(self) -> dict[int, dict[str, Any]]:
        """By task id, each annotator's result, oldest first."""
        given = [(n, own) for n, item in self.tasks.items() for own in item.annotations.opinions]
        is_lone = len(self.config.controls) == 1
        used_since: dict[str, str] = {}
        for _, opinion in sorted(given, key=lambda pair: str(pair[1].stamp.date), reverse=True):
            used_since |= {
                name: str(opinion.stamp.date) for name, own in opinion.results.items() if own
            }
        found: dict[int, dict[str, Any]] = {}
        for task_id, opinion in given:
            # Silence says "none" only once a control is in use. It may have been added later.
            results = {
                name: result
                for name, result in opinion.results.items()
                if is_lone or str(opinion.stamp.date) >= used_since.get(name, "never")
            }
            if results:
                people = found.setdefault(task_id, {})
                people[opinion.stamp.author] = next(iter(results.values())) if is_lone else results
        return found

    @property
    def supervision(self) -> Supervision:
        rows = enumerate(self.tasks)
        opinions = {row: self.opinions[task] for row, task in rows if task in self.opinions}
        latest = {row: [*people.values()][-1] for row, people in opinions.items()}
        return Supervision(
            self.config.labels,
            self.rules,
            latest,
            opinions=opinions,
            default_labels=self.config.default_labels,
        )

    def get_human_answers(self) -> dict[int, HumanAnswers]:
        """Return what people answered by task id, including what cannot be learned from."""
        [first_control, *other_controls] = self.config.controls
        answers_by_task: dict[int, HumanAnswers] = {}
        for task_id, document in self.tasks.items():
            answers: HumanAnswers = {}
            for opinion in document.annotations.opinions:
                # A later answer that is unreadable leaves the round nothing to choose between.
                answers |= {name: [own] for name, own in opinion.unreadable_results.items()}
                learned = self.opinions.get(task_id, {}).get(opinion.stamp.author)
                if learned is not None and opinion.results:
                    results = learned if other_controls else {first_control.name: learned}
                    for name, result in results.items():
                        answers.setdefault(name, []).append(result)
            if answers:
                answers_by_task[task_id] = answers
        return answers_by_task

    def get_prefills(self) -> dict[int, Prefill]:
        """Return, by row, what annotators did with the prediction that they saw, if any."""
        # Format 1 stored an empty prediction on each audit task. A classifier predicts no other
        # empty result. For other kinds, the option bounds every sample that the project has had.
        is_classifier = all(control.kind == "classification" for control in self.config.controls)
        max_share = 1 if is_classifier else self.options.audit_share
        prefills = {}
        for row, (task_id, document) in enumerate(self.tasks.items()):
            annotations = document.annotations
            if annotations.prefill is None:
                continue
            if not (annotations.is_prefill_empty and lot(task_id) < max_share):
                prefills[row] = annotations.prefill
        return prefills

    def get_audit_share(self) -> float:
        """Return the threshold on `lot` below which a task opens with no prefill."""
        prefills = self.get_prefills()
        blind_count = sum(
            task_id in self.opinions and row not in prefills
            for row, task_id in enumerate(self.tasks)
        )
        return compute_audit_share(self.options.audit_share, self.tasks.keys(), blind_count)

    @cached_property
    def supervision_print(self) -> str:
        learning = self.options.model_dump(exclude={"seeds", "store_predictions", "order_tasks"})
        return fingerprint(rule_set(settle(self.rules)), self.opinions, self.config, learning)

    @cached_property
    def texts_print(self) -> str:
        # A download that failed and then succeeds changes the text, though not its address.
        keys = (
            item.key + item.data_key + (b"!" if item.failure else b"")
            for item in self.tasks.values()
        )
        return fingerprint(
            list(self.tasks),
            content_key(b"".join(keys).hex()),
            self.options.chosen_encoder,
            self.config.read,
        )

    @property
    def whole_print(self) -> str:
        return fingerprint(self.supervision_print, self.texts_print, self.pretrained_models)

    def notes(self) -> list[str]:
        failures = Counter(str(item.failure) for item in self.tasks.values() if item.failure)
        notes = [f"Texts left out, because {why}: {n:,}." for why, n in failures.most_common(3)]
        empty = sum(not item.text.strip() and not item.failure for item in self.tasks.values())
        if empty:
            keys = ", ".join(f"${field.key}" for field in self.config.read)
            notes.append(f"Tasks with no text in {keys}, and so no prediction: {empty:,}.")
        return [*self.config.left_out, *notes] + [
            f"Disputed: {rule.text} => {rule.vote}: {sides}."
            for rule, sides in disputes(self.rules).items()
        ]
