"""One round of REGAL. The RQ job, the commands and the benchmarks all come through here."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from regal_core.denoise.label_matrix import match_matrix
from regal_core.documents import Documents
from regal_core.errors import LimitError, NothingToLearnError
from regal_core.kinds import find_kind
from regal_core.kinds.protocol import Contradiction, Fit, Model, Prediction, Supervision, TaskKind
from regal_core.labels import check_label_count
from regal_core.options import Options
from regal_core.rules.context import Context
from regal_core.rules.query import is_plain
from regal_core.rules.rule import Rule, settle
from regal_core.rules.screening import Screened, screen
from regal_core.suggest.proposer import Suggestion

NOTHING_TO_ASK = (
    "No rule is worth asking about now. Annotating documents will teach the model more."
)
_LONGEST_QUEUE = 3
"""Times its usual length, with the rules that annotations prompt."""


@dataclass(frozen=True)
class Report:
    rules: int
    rejected_rules: int
    annotations: int
    covered_documents: int


@dataclass(frozen=True)
class Trained:
    fit: Fit
    report: Report

    @property
    def model(self) -> Model:
        return self.fit.model

    @property
    def predictions(self) -> list[Prediction]:
        return self.fit.predictions


@dataclass(frozen=True)
class Round(Trained):
    suggestions: list[Suggestion]
    """Best first: the waiting ones that are still worth an answer, and new ones."""
    to_annotate: list[int]
    contradicted: list[Contradiction]
    screened: Screened
    on_annotators: list[str]
    supervision: Supervision
    """As it was used: with the rules that can run, and one annotation for each row."""
    kind: TaskKind
    options: Options

    def remarks(self, *, unmatched: bool = True) -> list[str]:
        on_rules = [*self.screened.remarks(unmatched=unmatched), *map(str, self.contradicted)]
        return on_rules + self.on_annotators


def screened(
    documents: Documents, supervision: Supervision, kind: TaskKind
) -> tuple[Supervision, Screened]:
    """The supervision with only the rules that can run, and what became of the others."""
    rules = supervision.rules
    if kind.usual_labels and supervision.labels:
        rules = [replace(rule, label=supervision.labels[0]) for rule in rules]
    found = screen(
        rules,
        documents.matcher,
        supervision.labels,
        may_add_labels=supervision.may_add_labels,
        needs_places=kind.needs_places,
    )
    return replace(supervision, labels=found.labels, rules=found.rules), found


def apply_rules(
    documents: Documents,
    supervision: Supervision,
    options: Options | None = None,
    *,
    kind: str | TaskKind = "classification",
) -> list[Prediction]:
    """Label only what the rules match, with no model."""
    task, options = find_kind(kind), options or Options()
    documents = documents.select_encoder(options)
    supervision, _ = task.agree(documents, screened(documents, supervision, task)[0], options)
    return task.apply_rules(documents, supervision, options)


def run_round(
    documents: Documents,
    supervision: Supervision,
    options: Options | None = None,
    *,
    kind: str | TaskKind = "classification",
    suggestions: int = 0,
    to_annotate: int = 0,
    waiting: Sequence[Rule] = (),
    passed_over: Sequence[Rule] = (),
    on_trained: Callable[[Trained], None] = lambda trained: None,
) -> Round:
    """Train a model, label the documents, fill a queue of `suggestions` rules, and pick rows.

    `waiting` rules are in that queue already. `passed_over` ones were shown and got no verdict.
    Neither is suggested again. `on_trained` gets the model before suggesting starts.
    """
    if not documents.distinct.any():
        raise NothingToLearnError("No document has any text.")
    check_label_count(len(supervision.labels))
    options = options or Options()
    documents = documents.select_encoder(options)
    task = find_kind(kind).chosen_by(options)
    supervision, screening = screened(documents, supervision, task)
    supervision, on_annotators = task.agree(documents, supervision, options)
    fit = task.fit(documents, supervision, options)
    verdicts = settle(supervision.rules)
    accepted = [rule for rule in verdicts if rule.accepted]
    covered = int(
        documents.matcher.row_mask(match_matrix(accepted, documents.matcher).indices).sum()
    )
    report = Report(
        len(accepted), len(verdicts) - len(accepted), len(supervision.annotations), covered
    )
    on_trained(Trained(fit, report))
    documents.progress("Training", 1, 1)

    waiting = _filter_suggestible(waiting, documents, task)
    passed_over = _filter_suggestible(passed_over, documents, task)
    queue = fit.reassess(waiting) if waiting else []
    if waiting and (room := _LONGEST_QUEUE * suggestions - len(queue)) > 0:
        queue += fit.prompted(min(room, suggestions), [*waiting, *passed_over])
    if len(queue) < suggestions:
        documents.progress("Suggesting", 0, 1)
        asked = [*waiting, *passed_over, *(item.rule for item in queue)]
        queue += fit.suggest(suggestions - len(queue), list(dict.fromkeys(asked)))
        documents.progress("Suggesting", 1, 1)
    queue.sort(key=lambda item: -item.worth)
    rows = fit.next_documents(to_annotate) if to_annotate else []
    return Round(
        fit,
        report,
        queue,
        rows,
        fit.contradicted,
        screening,
        on_annotators,
        supervision,
        task,
        options,
    )


def _filter_suggestible(rules: Sequence[Rule], documents: Documents, kind: TaskKind) -> list[Rule]:
    """Return the `rules` that have the form of a suggestion, and run within the limits.

    No other rule can be suggested, so none is run: a regex, a program or a lemma may be slow, or
    need a tool that is not installed.
    """
    suggestible = []
    for rule in rules:
        if is_plain(rule.query) or isinstance(rule.query, Context):
            with suppress(LimitError):
                documents.matcher.rows(rule.query)
                if kind.needs_places:
                    documents.matcher.all_spans(rule.query)
                suggestible.append(rule)
    return suggestible
