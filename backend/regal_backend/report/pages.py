"""The report's addresses."""

import threading
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from flask import (
    Blueprint,
    Flask,
    Response,
    abort,
    flash,
    g,
    redirect,
    render_template,
    request,
    url_for,
)
from werkzeug.exceptions import HTTPException

from regal_backend.logs import explain
from regal_backend.records import RecordError
from regal_backend.report.curve import Curve
from regal_backend.report.login import Login, check_form, form_token, read_session_cookie
from regal_backend.settings import Settings
from regal_backend.shelf import Shelf
from regal_backend.status import Status, project_status
from regal_backend.store import Current, History, Link, ProjectStore, known_projects
from regal_backend.studio.label_config import parse_config
from regal_core.assess.findings import RuleFindings
from regal_core.errors import RegalError
from regal_core.rules.excerpts import marked

if TYPE_CHECKING:
    from regal_backend.report.explorer import Explorer

NAME = "report"

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
        "img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_MAX_FORM_BYTES = 1 << 20
_MOST_RULES_SHOWN = 500
_MOST_CHARACTERS_SHOWN = 20_000
_SLOW_AT_ONCE = 4
"""Searches and explanations. The server's other threads stay free for annotators."""


def add_report(app: Flask, settings: Settings) -> None:
    pages = Blueprint(NAME, __name__, static_folder="static", template_folder="templates")
    login, slow = Login(app, settings), threading.BoundedSemaphore(_SLOW_AT_ONCE)

    @lru_cache(maxsize=4)
    def explorer(project_id: int, uid: str) -> Explorer:
        from regal_backend.report.explorer import Explorer

        return Explorer(ProjectStore(settings.model_dir, project_id))

    def explore(project_id: int, method: str, asked: object) -> Any:
        model = _require_model(settings, project_id)
        if not slow.acquire(blocking=False):
            raise RegalError("Too many searches are running. Try again in a moment.")
        try:
            return getattr(explorer(project_id, model.uid), method)(model, asked)
        finally:
            slow.release()

    def matches(project_id: int) -> dict[str, Any]:
        query = request.args.get("q", "").strip()
        try:
            return {"query": query, "found": query and explore(project_id, "search", query)}
        except RegalError as error:
            return {"query": query, "problem": str(error)}

    @pages.before_request
    def guard() -> Any:
        if request.endpoint == f"{NAME}.static":
            return None
        # A session must be able to end while its token cannot be verified.
        is_logout = request.endpoint == f"{NAME}.log_out" and login.has_session()
        g.user = None if is_logout else login.get_user()
        if not (g.user or is_logout or request.endpoint == f"{NAME}.log_in"):
            project_id = (request.view_args or {}).get("project_id")
            return redirect(url_for(".log_in", project=project_id))
        if request.method == "POST":
            if (request.content_length or _MAX_FORM_BYTES) >= _MAX_FORM_BYTES:
                abort(413, "The form is over 1 MB.")
            check_form()
        return None

    @pages.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @pages.context_processor
    def shared() -> dict[str, Any]:
        return {"form_token": form_token, "studio": settings.studio_link, "marked": marked}

    @pages.errorhandler(Exception)
    def refuse(error: Exception) -> tuple[str, int]:
        if isinstance(error, HTTPException):
            return render_template("error.html", message=error.description), error.code or 500
        status = 422 if isinstance(error, RegalError) else 500
        return render_template("error.html", message=explain(error)), status

    @pages.route("/login", methods=["GET", "POST"])
    def log_in() -> Any:
        is_sent, project_id = request.method == "POST", request.args.get("project", type=int)
        if is_sent and login.attempt(request.form.get("secret", "")):
            known = project_id in known_projects(settings.model_dir)
            return redirect(
                url_for(".project", project_id=project_id) if known else url_for(".home")
            )
        page = render_template(
            "login.html",
            failed=is_sent,
            has_password=bool(settings.password),
            has_session_ended=read_session_cookie() is not None and not g.user,
        )
        return page, 401 if is_sent else 200

    @pages.route("/logout", methods=["POST"])
    def log_out() -> Any:
        login.log_out()
        return redirect(url_for(".log_in"))

    @pages.route("", strict_slashes=False)
    def home() -> str:
        statuses = [_get_list_entry(settings, n) for n in known_projects(settings.model_dir)]
        return render_template("projects.html", statuses=statuses)

    @pages.route("/<int:project_id>")
    def project(project_id: int) -> str:
        store = _require_store(settings, project_id)
        known: dict[str, Any] = {"status": project_status(settings, project_id)}
        if model := store.current():
            assessed, history = store.assessed(model), store.read(History)
            config = parse_config(model.label_config, model.control, model.question)
            known |= matches(project_id) | {
                "labels": config.labels,
                "models": Shelf(store, model.uid).describe()[::-1],
                "curve": history and history.curve and Curve.of(history.curve),
                "findings": assessed and assessed.findings,
                "rules": _sorted(assessed.findings.rules if assessed else []),
            }
        return render_template("project.html", **known)

    @pages.route("/<int:project_id>/progress")
    def progress(project_id: int) -> str:
        _require_store(settings, project_id)
        return render_template("progress.html", status=project_status(settings, project_id))

    @pages.route("/<int:project_id>/matches")
    def search(project_id: int) -> str:
        return render_template("matches.html", project_id=project_id, **matches(project_id))

    @pages.route("/<int:project_id>/rules", methods=["POST"])
    def add_rule(project_id: int) -> Any:
        from regal_backend.review.team_rules import TeamRules
        from regal_core.rules.source import Stamp

        _require_store(settings, project_id)
        query, label = request.form.get("q", ""), request.form.get("label", "")
        try:
            stamp = Stamp(g.user, datetime.now(UTC))
            TeamRules(settings, project_id).add_query(query, label, stamp, flash)
        except RegalError as error:
            flash(f"The rule was not added: {error}")
        return redirect(
            url_for(".project", project_id=project_id, q=query[:2000], _anchor="search")
        )

    @pages.route("/<int:project_id>/tasks/<int(max=9223372036854775807):task_id>")
    def task(project_id: int, task_id: int) -> str:
        if (found := explore(project_id, "explain", task_id)) is None:
            abort(404, f"Project {project_id} has no task {task_id}.")
        return render_template(
            "task.html",
            status=project_status(settings, project_id),
            task_id=task_id,
            why=found[0],
            annotated=found[1],
            longest=_MOST_CHARACTERS_SHOWN,
        )

    app.register_blueprint(pages, url_prefix=f"/{NAME}")


def _get_list_entry(settings: Settings, project_id: int) -> Status | dict[str, Any]:
    """Return the project's status, or its error so that the other projects are still listed."""
    try:
        return project_status(settings, project_id)
    except RecordError as error:
        title = f"Project {project_id}"
        return {"project": project_id, "title": title, "quality": None, "doing": str(error)}


def _require_store(settings: Settings, project_id: int) -> ProjectStore:
    if project_id not in known_projects(settings.model_dir):
        abort(404, f"Project {project_id} is not connected.")
    return ProjectStore(settings.model_dir, project_id)


def _require_model(settings: Settings, project_id: int) -> Current:
    store = _require_store(settings, project_id)
    link = store.read(Link)
    return store.current(link.uid if link else None) or abort(404, "There is no model yet.")


def _sorted(rules: Sequence[RuleFindings]) -> list[RuleFindings]:
    asked = request.args.get("sort", "-coverage")
    column = asked.removeprefix("-")
    column = column if column in (*RuleFindings.model_fields, "precision") else "coverage"
    known = [rule for rule in rules if getattr(rule, column) is not None]
    known.sort(key=lambda rule: getattr(rule, column), reverse=asked.startswith("-"))
    return (known + [rule for rule in rules if getattr(rule, column) is None])[:_MOST_RULES_SHOWN]
