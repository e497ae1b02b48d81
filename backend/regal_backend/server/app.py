"""The ML backend protocol, on Flask."""

import logging
import re
from functools import lru_cache
from typing import Any

from flask import Flask, Response, abort, jsonify, request
from pydantic import BaseModel, ValidationError
from werkzeug.exceptions import HTTPException

from regal_backend.logs import explain
from regal_backend.report import pages
from regal_backend.server import access
from regal_backend.server.messages import Event, Predict, Setup
from regal_backend.server.metrics import add_metrics
from regal_backend.service import Service
from regal_backend.settings import PROBE_REPLY, Settings, describe
from regal_core.errors import RegalError

MAX_REQUEST_BYTES = 512 << 20
"""Retrieving predictions sends the whole selection in one request."""
_MAX_SMALL_REQUEST_BYTES = 32 << 20


def create_app(settings: Settings) -> Flask:
    app = Flask(__name__, static_folder=None)
    service = Service(settings)
    add_metrics(app, settings)
    pages.add_report(app, settings)

    @app.before_request
    def check_access() -> None:
        if not settings.password:
            if not access.names_this_machine(request, settings):
                abort(403, "Unknown host name. Set REGAL_BACKEND_URL to this address.")
        elif not (
            request.endpoint == "health"
            or request.blueprint == pages.NAME
            or access.has_password(request, settings)
            or (request.endpoint == "webhook" and access.has_webhook_secret(request, settings))
        ):
            abort(401, "Choose Basic Authentication, with BASIC_AUTH_USER and BASIC_AUTH_PASS.")

    @app.route("/")
    @app.route("/health")
    @app.route("/probe/health")
    def health() -> Response:
        return jsonify(status="UP", model_class="REGAL")

    @app.route("/setup", methods=["POST"])
    def setup() -> Response:
        sent = _read(Setup)
        version = service.setup(sent.project_id, sent.uid, sent.label_config, sent.extra_params)
        return jsonify(model_version=version)

    @app.route("/probe/setup", methods=["POST"])
    def probe() -> Response:
        """Lets `regal doctor` have Label Studio try a connection that it then does not save."""
        return _failure(409, PROBE_REPLY)

    @app.route("/predict", methods=["POST"])
    def predict() -> Response:
        sent = _read(Predict, MAX_REQUEST_BYTES)
        tasks: Any = sent.tasks
        found = service.predict(sent.project_id, sent.uid, sent.label_config, tasks)
        # A reply with fewer results than tasks is discarded whole.
        return jsonify(results=[prediction or [] for prediction in found])

    @app.route("/webhook", methods=["POST"])
    def webhook() -> Response:
        project_id = access.webhook_project(request)
        queued = service.notify(_read(Event).project.id if project_id is None else project_id)
        return jsonify(queued=queued)

    @app.route("/versions")
    def versions() -> Response:
        # The request names no project, and one project's versions are not another's business.
        return jsonify(versions=[])

    @app.errorhandler(Exception)
    def refuse(error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return _failure(error.code or 500, str(error.description))
        message = explain(error)
        # Label Studio sends people to this log. It asks before every task, so say each thing once.
        _log_once(f"Refused {request.path}: {message}")
        return _failure(422 if isinstance(error, RegalError) else 500, message)

    return app


def _read[Message: BaseModel](
    kind: type[Message], limit: int = _MAX_SMALL_REQUEST_BYTES
) -> Message:
    if (request.content_length or 0) > limit:
        abort(413, f"The request is over {limit >> 20} MB.")
    # A page on another site cannot send this content type.
    if not request.is_json:
        abort(415, "Send JSON, with Content-Type: application/json.")
    try:
        return kind.model_validate(request.get_json())
    except ValidationError as error:
        abort(400, f"Bad request: {describe(error)}")
    except RecursionError:
        abort(400, "Bad request: it is nested too deeply.")


@lru_cache(maxsize=16)
def _log_once(message: str) -> None:
    logging.getLogger(__name__).warning("%r", message[:500])


def _failure(code: int, message: str) -> Response:
    response = jsonify(error=message)
    # Label Studio shows the status line, as HTML, and not the body.
    response.status = f"{code} {re.sub(r'[^ -~]|[<>&]', '?', message)[:400].rstrip('.')}"
    if code == 401:
        response.headers["WWW-Authenticate"] = 'Basic realm="REGAL"'
    return response
