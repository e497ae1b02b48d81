"""A connected project's rounds: read, train, serve, suggest, assess. Each skips what is done."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from regal_backend.connection.follower import Connected
from regal_backend.jobs.accounting import record_annotations
from regal_backend.jobs.assessing import assess_round
from regal_backend.jobs.corpus_keeper import CorpusKeeper
from regal_backend.jobs.serving import shelve
from regal_backend.jobs.snapshot import Snapshot, fingerprint, rule_set
from regal_backend.jobs.task_kind import task_kind
from regal_backend.review.box import read_seeds
from regal_backend.review.rules_project import QUEUE_LENGTH, RulesProject
from regal_backend.review.verdicts import Review
from regal_backend.settings import Settings
from regal_backend.shelf import Shelf
from regal_backend.store import Activity, Assessed, Current, ProjectStore, Records, kept
from regal_backend.studio.client import Project, Studio
from regal_backend.studio.documents import Document, ProjectDocuments
from regal_backend.studio.downloads import Downloader
from regal_backend.studio.label_config import parse_config
from regal_core.documents import Documents
from regal_core.files import write_text
from regal_core.kinds.protocol import Supervision
from regal_core.round import NOTHING_TO_ASK, Round, Trained, run_round, screened

log = logging.getLogger(__name__)

_REFILLS_SKIPPED = 2
"""In a row. The queue of suggestions outlasts that many rounds."""
_ASSESSED_EVERY_SECONDS = 120
"""At least, however fast answers come."""
_WORTH_ANNOTATING = 60
_TELLING_SAMPLE = 3000


class OvertakenError(Exception):
    """Somebody answered during the round, and their model comes before the rest of it."""


@dataclass(frozen=True)
class Turn:
    """What one job knows of its project and its queue."""

    project: Project
    connected: Connected
    check_lease: Callable[[], None]
    has_news: Callable[[], bool]
    on_served: Callable[[], None]
    started_at: float
    prefetched_tasks: dict[int, Document] | None


class Rounds:
    """Lives as long as its worker, so a round reads and encodes only what is new."""

    def __init__(self, studio: Studio, settings: Settings, uid: str, store: ProjectStore) -> None:
        self._studio, self._settings, self._uid, self._store = studio, settings, uid, store
        self._shelf = Shelf(store, uid)
        self._keeper = CorpusKeeper(store, self._shelf, self._progress)
        self._rules: RulesProject | None = None
        self._tasks: ProjectDocuments | None = None
        self._refills_skipped = 0
        self._assessed_at = time.monotonic()

    def prefetch_tasks(self) -> dict[int, Document] | None:
        """Read the changed tasks for the next `advance`, before anything writes to Label Studio.

        A bulk action sends its webhook and then updates its tasks' counters. On SQLite, a write
        from us during that update aborts it. Reading those tasks takes longer than the update.
        """
        return self._tasks.sync(self._progress) if self._tasks else None

    def advance(self, turn: Turn) -> bool:
        """Returns whether work is left for another job."""
        self._record_deleted_directory()
        if self._shelf.repair():
            self._store.note("A damaged model was found and replaced.")
        rules, review, snapshot = self._read(turn)
        self._keeper.copy(snapshot, rules.scrub)
        record_annotations(self._store, snapshot)
        if not any(map(str.strip, snapshot.texts)):
            return False
        snapshot = replace(snapshot, pretrained_models=self._keeper.pin_models(snapshot))
        if review.unseen or not self._is_done(snapshot.whole_print, review):
            self._train(turn, rules, review, snapshot)
        assessed = self._store.read(Assessed)
        return bool(assessed and rules.show_figures(review, assessed.findings.rules, turn.has_news))

    def _record_deleted_directory(self) -> None:
        # A round that is running during the loss rewrites every other file.
        marker_path = self._store.folder / "rounds.marker"
        if marker_path.exists():
            return
        if self._tasks:
            self._store.note("Its files under MODEL_DIR were lost, and rebuilt from Label Studio.")
        write_text(marker_path, "", private=True)

    def _is_done(self, mark: str, review: Review) -> bool:
        latest, assessed = self._store.latest(self._uid), self._store.read(Assessed)
        asked = _suggestion_print(mark, review, rule_set(review.waiting))
        return bool(
            latest
            and assessed
            and (latest.fingerprint, latest.version) == (mark, assessed.version)
            and asked == (self._store.read(Activity) or Activity()).suggested_for
        )

    def _train(self, turn: Turn, rules: RulesProject, review: Review, snapshot: Snapshot) -> None:
        latest = self._store.latest(self._uid)
        seen, documents = self._keeper.encoded(snapshot, is_first=latest is None)
        is_sample = len(seen.tasks) < len(snapshot.tasks)
        labels, kind = snapshot.config.labels, task_kind(snapshot.config)
        # First, since their authors are waiting, and the round uses the same matches.
        rules.show_previews(
            review,
            documents.matcher,
            labels,
            lambda typed: screened(documents, Supervision(labels, typed), kind)[1],
            is_sample,
        )
        supervision, mark = seen.supervision, seen.whole_print
        screened(documents, supervision, kind)
        if documents.matcher.postponed:
            mark = fingerprint(mark, "without the rules that wait for parsing")
        order_rest = partial(self._keeper.order_rest, snapshot, documents)
        # The first suggestions get the processor to themselves.
        if latest:
            order_rest()
        if self._is_done(mark, review) or (is_sample and _outdoes(latest, turn.project, seen)):
            return

        def serve(trained: Trained) -> None:
            nonlocal latest
            if latest is None or latest.fingerprint != mark:
                latest = shelve(
                    *(self._store, turn.project, seen, documents, trained),
                    mark=mark,
                    task_count=len(snapshot.tasks),
                    audit_share=snapshot.get_audit_share(),
                    seconds=lambda: time.monotonic() - turn.started_at,
                    check_lease=turn.check_lease,
                    most_bytes=self._settings.models_gb * 1e9,
                )
                told = (turn.project.id, latest.version, latest.seconds)
                log.info("Project %d: serving %s, after %.1f s.", *told)
            if review.waiting and self._refills_skipped < _REFILLS_SKIPPED and turn.has_news():
                self._refills_skipped += 1
                raise OvertakenError
            self._refills_skipped = 0

        try:
            outcome = run_round(
                documents,
                supervision,
                snapshot.options,
                kind=kind,
                suggestions=QUEUE_LENGTH,
                to_annotate=_WORTH_ANNOTATING,
                waiting=list(review.waiting),
                passed_over=review.passed_over,
                on_trained=serve,
            )
            turn.check_lease()
            rules.offer(review, outcome.suggestions, documents.matcher, labels, is_sample)
            rules.question(review, outcome.contradicted, labels, outcome.screened.written_rules)
            self._record(review, seen, outcome, mark, is_sample)
        finally:
            order_rest()
        turn.on_served()
        assert latest
        self._assess(turn, latest, seen, documents, outcome)

    def _record(
        self, review: Review, seen: Snapshot, outcome: Round, mark: str, is_sample: bool
    ) -> None:
        waiting = rule_set([*review.waiting, *(item.rule for item in outcome.suggestions)])
        ids, remarks = list(seen.tasks), outcome.remarks(unmatched=not is_sample)
        self._store.report(
            open_suggestions=len(outcome.suggestions),
            round_notes=remarks + [NOTHING_TO_ASK] * (not outcome.suggestions),
            suggested_for=_suggestion_print(mark, review, waiting),
            to_annotate=[ids[row] for row in outcome.to_annotate],
        )

    def _assess(
        self, turn: Turn, model: Current, seen: Snapshot, documents: Documents, outcome: Round
    ) -> None:
        if (earlier := self._store.read(Assessed)) and earlier.version == model.version:
            return
        is_overdue = time.monotonic() > self._assessed_at + _ASSESSED_EVERY_SECONDS

        def give_way() -> None:
            if not is_overdue and turn.has_news():
                raise OvertakenError

        assessed = assess_round(
            self._store, model.version, seen, documents, outcome, model.audit_share, give_way
        )
        turn.check_lease()
        # It may have been pinned meanwhile.
        for folder in {self._store.models / model.version, self._store.folder_of(model)}:
            if folder.is_dir():
                Records(folder).write(assessed)
        self._store.write(assessed)
        self._assessed_at = time.monotonic()

    def _read(self, turn: Turn) -> tuple[RulesProject, Review, Snapshot]:
        project, connected = turn.project, turn.connected
        options = connected.options
        config = parse_config(project.fields["label_config"], options.control, options.question)
        tasks = turn.prefetched_tasks
        if self._tasks is None or self._tasks.config != config:
            tasks = None
            downloader = Downloader(self._studio, self._settings)
            self._tasks = ProjectDocuments(self._studio, downloader, project.id, config)
        if tasks is None:
            tasks = self._tasks.sync(self._progress)
        labels = config.labels

        if self._rules is None or self._rules.uid != connected.rules_project.uid:
            self._rules = RulesProject(self._studio, connected.rules_project)
        highlighted = [r for task in tasks.values() for r in task.annotations.rules]
        backups = kept(self._settings.model_dir, self._uid)
        review = self._rules.read_and_back_up(labels, backups, highlighted, self._store.note)
        self._rules.tidy(review, labels)
        seeds, problems = read_seeds(options.seeds, labels, review.library)
        seeds, withdrawal_notes = review.filter_seeds(seeds)
        rules, sources = seeds + review.rules, review.library.sources
        snapshot = Snapshot(
            project.id, max(tasks, default=0), tasks, rules, sources, config, options
        )
        notes = problems + withdrawal_notes + snapshot.notes()
        self._store.report(connection_notes=connected.notes, notes=notes)
        return self._rules, review, snapshot

    def _progress(self, step: str, done: int, total: int) -> None:
        self._store.report(doing=f"{step}: {done:,} of {total:,}" if total > 1 else step)


def _outdoes(model: Current | None, project: Project, sample: Snapshot) -> bool:
    """While texts are encoded anew, a model of many is not replaced by one of the first few."""
    if model is None or model.label_config != project.fields["label_config"]:
        return False
    return len(sample.tasks) < min(model.encoded_tasks / 2, _TELLING_SAMPLE)


def _suggestion_print(model: str, review: Review, waiting: list[str]) -> str:
    return fingerprint(model, rule_set(review.passed_over), waiting)
