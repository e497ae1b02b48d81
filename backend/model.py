"""REGAL as a `LabelStudioMLBase`, for hosting in label-studio-ml's own server.

That server shares one model object between projects and builds it anew for many requests. So the
object holds nothing, and each task and event is routed by the project that it names.
"""

import multiprocessing
from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import Any

from flask import has_request_context
from label_studio_ml.model import LabelStudioMLBase

from regal_backend.connection.webhooks import DOCUMENT_EVENTS
from regal_backend.jobs.supervisor import Supervisor
from regal_backend.logs import start_logging
from regal_backend.service import Service
from regal_backend.settings import Settings


class RegalModel(LabelStudioMLBase):  # type: ignore[misc]
    TRAIN_EVENTS = (*DOCUMENT_EVENTS, "START_TRAINING")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Events are handled in short-lived processes, which must not start workers of their own.
        if has_request_context() and multiprocessing.parent_process() is None:
            _start_workers()

    def predict(
        self, tasks: Sequence[dict[str, Any]], context: Any = None, **kwargs: Any
    ) -> list[Any]:
        found = [
            prediction
            for project_id, own in groupby(tasks, key=lambda task: int(task["project"]))
            for prediction in _service().predict(project_id, None, None, list(own))
        ]
        # This server reports a version of its own. With ours, each opening would add a prediction.
        return [
            {"result": item["result"], "score": item["score"]} if item else [] for item in found
        ]

    def fit(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Queue a round. Release 1 calls `fit((), data=…)`, and release 2 `fit(event, data)`."""
        event = kwargs["data"] if "data" in kwargs else args[1]
        return {"queued": _service().notify(int(event["project"]["id"]))}


@cache
def _service() -> Service:
    return Service(Settings.load())


@cache
def _start_workers() -> None:
    start_logging()
    # Its /webhook reads the project from the payload. The children end when this process does.
    Supervisor(Settings.load(), variables={"REGAL_WEBHOOK_PAYLOADS": "true"}).__enter__()
