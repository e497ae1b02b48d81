"""What the backend answers, whichever HTTP server asks. Nothing here calls Label Studio."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from redis import RedisError

from regal_backend.jobs.queue import Channel, Jobs, connect_redis
from regal_backend.review.box import read_seeds
from regal_backend.settings import ProjectOptions, Settings, SettingsError
from regal_backend.store import NO_VERSION, Link, ProjectStore
from regal_backend.studio.label_config import parse_config
from regal_core.corpus.annotations import Json
from regal_core.errors import DataError, RegalError

if TYPE_CHECKING:
    from regal_backend.predictor import Predictor

log = logging.getLogger(__name__)

_REDIS_SECONDS = 0.2
_HINT_SECONDS = 5
_PROJECTS_IN_MEMORY = 32


class Service:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._rounds = Jobs(connect_redis(settings, _REDIS_SECONDS), Channel.ROUND)
        self._setups: dict[int, tuple[str, ProjectOptions]] = {}
        self._hinted: dict[int, float] = {}
        self._predictor = lru_cache(_PROJECTS_IN_MEMORY)(self._new_predictor)
        self._warmed = threading.Lock()

    def notify(self, project_id: int) -> bool:
        """Ask for a round. If Redis is away, the sweep makes up for it later."""
        try:
            self._rounds.request(project_id)
        except RedisError:
            return False
        return True

    def setup(self, project_id: int, uid: str | None, label_config: str, extra_params: Any) -> str:
        """Check that we can serve the project, and return the version being served."""
        options = ProjectOptions.read(extra_params, self._settings)
        config = parse_config(label_config, options.control, options.question)
        store = ProjectStore(self._settings.model_dir, project_id)
        link = store.read(Link)
        if link is None or uid not in (None, link.uid):
            # Later, a stale seed is only noted in the status: it must not stop predictions.
            if problems := read_seeds(options.seeds, config.labels)[1]:
                raise SettingsError(problems[0])
            self._hint(project_id)
        elif self._setups.get(project_id) != (label_config, options):
            self.notify(project_id)
        self._setups[project_id] = (label_config, options)
        current = store.get_prediction_model(uid)
        if current and self._warmed.acquire(blocking=False):
            threading.Thread(target=self._warm, args=[project_id], daemon=True).start()
        return current.version if current else NO_VERSION

    def predict(
        self, project_id: int, uid: str | None, label_config: str | None, tasks: Sequence[Json]
    ) -> list[Json | None]:
        """One prediction or None for each task."""
        current = ProjectStore(self._settings.model_dir, project_id).get_prediction_model(uid)
        if current is None:
            self._hint(project_id)
            return [None] * len(tasks)
        config = parse_config(
            label_config or current.label_config, current.control, current.question
        )
        try:
            predictions, all_known = self._predictor(project_id).predict(current, config, tasks)
        except DataError:
            # The model's files are damaged. The round falls back on the one before, and retrains.
            predictions, all_known = [None] * len(tasks), False
        if not all_known:
            # Editing a task sends no webhook.
            self._hint(project_id)
        return predictions

    def _hint(self, project_id: int) -> None:
        # A round makes Label Studio call /setup, which must not ask for round after round.
        now = time.monotonic()
        if now - self._hinted.get(project_id, -_HINT_SECONDS) >= _HINT_SECONDS:
            self._hinted[project_id] = now
            self.notify(project_id)

    def _new_predictor(self, project_id: int) -> Predictor:
        from regal_backend.predictor import Predictor

        return Predictor(ProjectStore(self._settings.model_dir, project_id), project_id)

    def _warm(self, project_id: int) -> None:
        with suppress(RegalError):
            self._predictor(project_id).warm()
