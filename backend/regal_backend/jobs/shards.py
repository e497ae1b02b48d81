"""Encoding and parsing as shard jobs, which any worker with the same MODEL_DIR can take.

A round leaves an order, a file of texts, for each shard. An order is removed only when its
results are written, so that of a killed worker is handed out again.
"""

import logging
import shutil
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Literal

from pydantic import ValidationError

from regal_backend.jobs.queue import Jobs
from regal_backend.logs import explain
from regal_backend.store import Backlog, ProjectStore, Record
from regal_core.files import write_text

if TYPE_CHECKING:
    from regal_core.readings import Reading

log = logging.getLogger(__name__)


class Order(Record):
    tool: Literal["vectors", "tokens", "answers", "grammar"]
    model: str
    texts: list[str]
    sampled: list[str]


class Orders:
    def __init__(self, store: ProjectStore) -> None:
        self._store = store
        self._folder = store.folder / "orders"

    @property
    def names(self) -> list[str]:
        return sorted(path.stem for path in self._folder.glob("*.json"))

    def are_placed_for(self, inputs_fingerprint: str) -> bool:
        backlog = self._store.read(Backlog)
        return bool(backlog and backlog.texts == inputs_fingerprint and self.names)

    def place(self, readings: Sequence[Reading], inputs_fingerprint: str, mark: str) -> None:
        """In place of any others, unless those have the same `mark`."""
        if self.names and (self._store.read(Backlog) or Backlog()).mark == mark:
            return
        self.cancel()
        count = 0
        for number, reading in enumerate(readings):
            for place, part in enumerate(reading.parts(self._store.encodings)):
                sampled = [key.hex() for key in part.sampled]
                order = Order(
                    tool=part.tool, model=part.model, texts=part.corpus.texts, sampled=sampled
                )
                path = self._folder / f"{place:06}-{number}-{mark}.json"
                write_text(path, order.model_dump_json(), private=True)
                count += 1
        self._store.write(Backlog(texts=inputs_fingerprint, mark=mark, orders=count))

    def cancel(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._store.remove(Backlog)

    def hand_out(self, encoding: Jobs) -> None:
        """Only as many as there are workers, so that projects take turns."""
        encoding.offer([f"{self._store.project_id}/{name}" for name in self.names])

    def fulfil(self, name: str) -> None:
        from regal_core.corpus.corpus import Corpus
        from regal_core.readings import Reading

        path = self._folder / f"{name}.json"
        # The next round places again what a damaged order asked for.
        with suppress(FileNotFoundError, ValidationError):
            order = Order.model_validate_json(path.read_bytes())
            sampled = {*map(bytes.fromhex, order.sampled)}
            Reading(order.tool, order.model, Corpus(order.texts), sampled).do(self._store.encodings)
        path.unlink(missing_ok=True)


def run_shard(store: ProjectStore, name: str, encoding: Jobs, rounds: Jobs) -> None:
    orders, subject = Orders(store), f"{store.project_id}/{name}"
    with encoding.lease(subject) as check_lease:
        if check_lease is None or name not in orders.names:
            return
        try:
            orders.hand_out(encoding)
            orders.fulfil(name)
        except Exception as error:
            encoding.postpone(subject)
            _note(store, explain(error))
            return
    _note(store, None)
    if orders.names:
        orders.hand_out(encoding)
    else:
        rounds.request(store.project_id)


def _note(store: ProjectStore, error: str | None) -> None:
    if (backlog := store.read(Backlog)) and backlog.error != error:
        if error:
            log.warning("Project %d: %s", store.project_id, error)
        with suppress(OSError):
            store.write(backlog.model_copy(update={"error": error}))
