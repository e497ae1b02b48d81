"""A project's texts between rounds: their copy on disk, their encodings, and forgetting them."""

import gc
import re
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress, islice

import numpy as np

from regal_backend.jobs.shards import Orders
from regal_backend.jobs.snapshot import Snapshot, fingerprint
from regal_backend.jobs.task_kind import task_kind
from regal_backend.project_texts import ProjectTexts
from regal_backend.shelf import Shelf
from regal_backend.store import Copied, ProjectStore
from regal_backend.tables import read_parquet
from regal_core.arrays import Mask
from regal_core.corpus.corpus import Corpus
from regal_core.documents import Documents
from regal_core.encoder.revisions import get_cache_directory
from regal_core.errors import DataError
from regal_core.progress import Progress
from regal_core.readings import Reading, do_all, rows_done
from regal_core.rules.knowledge import english
from regal_core.shards import keep_only

_FIRST_SECONDS = 5
"""The first suggestions come from what is encoded by then."""
_LATER_SECONDS = 1.5
"""More new text than this covers is left to shard jobs."""
_PARSED_IN_A_ROUND = 60_000
"""In characters. A rule that needs more parsed waits for shard jobs."""
_ANNOTATED_AHEAD = 200
"""Annotated tasks that a round encodes out of turn."""


class CorpusKeeper:
    def __init__(self, store: ProjectStore, shelf: Shelf, progress: Progress) -> None:
        self._store, self._shelf, self._progress = store, shelf, progress
        self._orders = Orders(store)
        self._whole: tuple[str, Documents] | None = None
        self._part: tuple[Mask, Documents] | None = None
        self._is_encoded = False

    def copy(self, snapshot: Snapshot, scrub: Callable[[Sequence[str]], None]) -> None:
        """Bring the copy up to date. `scrub` gets the texts that have left the project."""
        options, copied = snapshot.options, self._store.read(Copied) or Copied()
        readers = [options.chosen_encoder or "", options.reader]
        if (copied.texts, copied.readers) != (snapshot.texts_print, readers) or self._is_damaged():
            gone = self._gone(snapshot)
            if gone:
                self._orders.cancel()
                scrub(list(gone.values()))
                self._shelf.forget(gone)
            is_due = copied.needs_purge or bool(gone) or copied.readers not in ([], readers)
            # Before the old copy goes, since only that tells what has left.
            self._store.write(copied.model_copy(update={"needs_purge": is_due}))
            keys = [document.key for document in snapshot.tasks.values()]
            corpus = self._documents(snapshot).corpus
            ProjectTexts.save(self._store.texts, list(snapshot.tasks), keys, corpus)
            copied = Copied(texts=snapshot.texts_print, readers=readers, needs_purge=is_due)
            self._store.write(copied)
        if copied.needs_purge:
            self._purge(snapshot)
            # A shard job that is under way may still write what it was given.
            self._store.write(copied.model_copy(update={"needs_purge": bool(self._orders.names)}))

    def pin_models(self, snapshot: Snapshot) -> tuple[str, ...]:
        """Switch to the current revisions of the pretrained models, and return the pinned names."""
        if self._whole and self._whole[1].is_encoder_outdated():
            self._whole = self._part = None
        return self._get_models(snapshot)

    def encoded(self, snapshot: Snapshot, *, is_first: bool) -> tuple[Snapshot, Documents]:
        """The part of the project that a round can use now."""
        whole, readings = self._documents(snapshot), self._readings(snapshot)
        if self._orders.are_placed_for(self._fingerprint_inputs(snapshot)):
            ready = rows_done(readings, whole.folder)
        else:
            seconds = _FIRST_SECONDS if is_first else _LATER_SECONDS
            ready = do_all(readings, whole.folder, seconds, self._progress)
        self._is_encoded = bool(ready.all())
        if self._is_encoded:
            self._part, seen, documents = None, snapshot, whole
        else:
            kept, documents = self._sample(whole, ready, list(snapshot.supervision.annotations))
            seen = snapshot.only(compress(snapshot.tasks, kept))
        documents.matcher.patience = _PARSED_IN_A_ROUND
        documents.matcher.postponed.clear()
        return seen, documents

    def order_rest(self, snapshot: Snapshot, documents: Documents) -> None:
        readings = [] if self._is_encoded else self._readings(snapshot)
        if postponed := sorted(documents.matcher.postponed):
            readings = [Reading("grammar", english.MODEL, Corpus(postponed)), *readings]
        if readings:
            wanted = [(reading.tool, reading.model) for reading in readings]
            mark = fingerprint(self._fingerprint_inputs(snapshot), wanted)
            self._orders.place(readings, self._fingerprint_inputs(snapshot), mark)
        else:
            self._orders.cancel()

    def _sample(
        self, whole: Documents, ready: Mask, annotated: list[int]
    ) -> tuple[Mask, Documents]:
        """Indexing a sample is slow, so the last serves until twice as much is ready."""
        ready[list(islice((row for row in annotated if not ready[row]), _ANNOTATED_AHEAD))] = True
        if self._part:
            kept = self._part[0]
            if ready.sum() < 2 * kept.sum() and (kept[annotated] >= ready[annotated]).all():
                return self._part
        self._part = ready, whole.select(np.flatnonzero(ready).tolist())
        return self._part

    def _documents(self, snapshot: Snapshot) -> Documents:
        if self._whole is None or self._whole[0] != snapshot.texts_print:
            self._whole = self._part = None
            # The old documents and their matcher refer to each other, and hold large arrays.
            gc.collect()
            encoder, folder = snapshot.options.chosen_encoder, self._store.encodings
            documents = Documents(snapshot.corpus(), folder, encoder, self._progress)
            self._whole = (snapshot.texts_print, documents)
        return self._whole[1]

    def _readings(self, snapshot: Snapshot) -> list[Reading]:
        return task_kind(snapshot.config).readings(self._documents(snapshot), snapshot.options)

    def _get_models(self, snapshot: Snapshot) -> tuple[str, ...]:
        return tuple(sorted({reading.model for reading in self._readings(snapshot)}))

    def _fingerprint_inputs(self, snapshot: Snapshot) -> str:
        return fingerprint(snapshot.texts_print, self._get_models(snapshot))

    def _is_damaged(self) -> bool:
        with suppress(DataError):
            read_parquet(self._store.texts, [])
            return False
        return True

    def _gone(self, snapshot: Snapshot) -> dict[int, str]:
        """The texts of tasks that were deleted or edited."""
        with suppress(DataError):
            earlier, tasks = ProjectTexts(self._store.texts), snapshot.tasks
            pairs = enumerate(zip(earlier.ids.tolist(), earlier.keys, strict=True))
            gone = {n: row for row, (n, key) in pairs if n not in tasks or tasks[n].key != key}
            texts = {task_id: earlier.corpus.texts[row] for task_id, row in gone.items()}
            return {
                n: own for n, own in texts.items() if n not in tasks or own not in tasks[n].text
            }
        return {}

    def _purge(self, snapshot: Snapshot) -> None:
        if not any(map(str.strip, snapshot.texts)):
            shutil.rmtree(self._store.encodings, ignore_errors=True)
            return
        whole, readings = self._documents(snapshot), self._readings(snapshot)
        root, models = (
            self._store.encodings,
            {whole.cache.local_encoder, *(r.model for r in readings)},
        )
        for directory in list(root.glob("*")):
            match = re.fullmatch(r"(.*-)[\da-f]{12}", directory.name)
            if match and all(get_cache_directory(root, match[1], m) != directory for m in models):
                shutil.rmtree(directory, ignore_errors=True)
        corpora = [whole.corpus, whole.content, *(reading.corpus for reading in readings)]
        keys = {key for corpus in corpora for key in (*corpus.keys, *corpus.token_keys)}
        keep_only(root, keys)
