"""Who may read the report: whoever has a token of our Label Studio, or the backend's password."""

import hmac
import re
import secrets
import threading
import time
from collections import deque
from dataclasses import asdict

from flask import Flask, abort, request, session
from pydantic import SecretStr

from regal_backend.report.sessions import LIFETIME_SECONDS, Session, SessionStore
from regal_backend.server.access import same
from regal_backend.settings import Settings
from regal_core.errors import RegalError

_SESSION_KEY = "session"
_WHOAMI_PATH = "api/current-user/whoami"
_REMOVED_MEMBER_EMAIL = "Deleted"
"""A removed member's tokens keep working, and any page that they open in Label Studio restores
their `active_organization`. Only this placeholder shows the removal."""
_MOST_FAILURES = 10
"""In a minute, from one address."""


class Login:
    def __init__(self, app: Flask, settings: Settings) -> None:
        self._settings = settings
        self._failures: deque[tuple[float, str | None]] = deque(maxlen=10_000)
        self._lock = threading.Lock()
        self._sessions = SessionStore(
            settings.model_dir, lambda token: self._identify_user(token) is not None
        )
        # Every server process derives the same key, and a new token or password ends all sessions.
        token = settings.label_studio_api_key
        secret = f"{token.get_secret_value() if token else secrets.token_hex()}{settings.password}"
        app.secret_key = hmac.digest(secret.encode(), b"report session", "sha256")
        app.config.update(
            SESSION_COOKIE_NAME="regal_session",
            SESSION_COOKIE_SAMESITE="Lax",
            SESSION_COOKIE_SECURE=(settings.public_url or "").startswith("https:"),
            PERMANENT_SESSION_LIFETIME=LIFETIME_SECONDS,
        )

    def attempt(self, secret: str) -> bool:
        """Starts a session if the secret is good."""
        address, now = request.remote_addr, time.monotonic()
        with self._lock:
            if (
                sum(at > now - 60 and own == address for at, own in self._failures)
                >= _MOST_FAILURES
            ):
                abort(429, "Too many failed attempts. Wait a minute.")
            self._failures.append((now, address))
        password, token = self._settings.password, None
        if password and same(secret, password):
            user = self._settings.basic_auth_user
        else:
            user = self._identify_user(token := SecretStr(secret.strip()))
        if user is None:
            return False
        with self._lock:
            self._failures.remove((now, address))
        self.log_out()
        session[_SESSION_KEY] = asdict(self._sessions.create_session(user, token))
        return True

    def log_out(self) -> None:
        if current := read_session_cookie():
            self._sessions.end_session(current)
        session.clear()

    def has_session(self) -> bool:
        """Whether the request's session is still open, even if it is not verified."""
        current = read_session_cookie()
        return current is not None and self._sessions.has_session(current)

    def get_user(self) -> str | None:
        """Return the name of the request's user, or None without a valid session."""
        current = read_session_cookie()
        return current.user if current and self._sessions.is_valid(current) else None

    def _identify_user(self, token: SecretStr) -> str | None:
        """Return the email address of the token's user, if that is a member of our organization.

        Raises:
            RegalError: If Label Studio neither accepts nor refuses the token.
        """
        from regal_backend.studio.client import Studio, StudioError

        if not re.fullmatch(r"[!-~]{1,2000}", token.get_secret_value()):
            return None
        user_settings = self._settings.model_copy(update={"label_studio_api_key": token})
        try:
            # A new client exchanges a personal token again. A cached access token would stay
            # valid for five minutes after the personal token was revoked.
            user = Studio(user_settings).get(_WHOAMI_PATH)
            organization_id = Studio(self._settings).get(_WHOAMI_PATH)["active_organization"]
        except StudioError as error:
            if error.status in (401, 403):
                return None
            raise RegalError(f"The token could not be checked. {error}") from None
        is_member = (
            organization_id is not None
            and user["active_organization"] == organization_id
            and user["email"] != _REMOVED_MEMBER_EMAIL
        )
        return str(user["email"]) if is_member else None


def read_session_cookie() -> Session | None:
    """Return the session that the request's cookie names, whether or not it has ended."""
    return Session(**session[_SESSION_KEY]) if _SESSION_KEY in session else None


def form_token() -> str:
    return str(session.setdefault("form_token", secrets.token_urlsafe()))


def check_form() -> None:
    """Another site can post a form here, but cannot read the token."""
    if "form_token" not in session or not same(request.form.get("form_token"), form_token()):
        abort(403, "This form has expired, or came from another site. Reload the page.")
