"""Server-side state of report sessions, shared by all servers on one MODEL_DIR.

A session is valid while its empty marker file exists. The file's modification time is when the
credential was last verified. A user's token stays in the memory of the process that accepted it,
which verifies it periodically on behalf of all servers.
"""

import hashlib
import os
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import SecretStr

from regal_backend.logs import explain
from regal_core.permissions import create_private_directory

LIFETIME_SECONDS = 12 * 60 * 60
VERIFICATION_INTERVAL_SECONDS = 15.0
MAX_UNVERIFIED_SECONDS = 50.0
"""Access ends this long after the last successful verification, also if Label Studio is down."""


@dataclass(frozen=True)
class Session:
    """The part of a session that its signed cookie holds."""

    id: str
    user: str
    expires_at: float
    has_token: bool


class SessionStore:
    """`is_token_valid` raises if it cannot decide."""

    def __init__(self, model_dir: Path, is_token_valid: Callable[[SecretStr], bool]) -> None:
        self._directory = model_dir / "report-sessions"
        self._is_token_valid = is_token_valid
        self._tokens: dict[Session, SecretStr] = {}
        self._lock = threading.Lock()
        self._verifier: threading.Thread | None = None

    def create_session(self, user: str, token: SecretStr | None) -> Session:
        """`token` is None for a login with the backend's password."""
        create_private_directory(self._directory)
        for path in self._directory.glob("*.session"):
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - LIFETIME_SECONDS:
                    path.unlink()
        expires_at = time.time() + LIFETIME_SECONDS
        session = Session(secrets.token_urlsafe(), user, expires_at, has_token=token is not None)
        self._get_path(session).touch(0o600)
        if token is not None:
            with self._lock:
                self._tokens[session] = token
                if self._verifier is None:
                    self._verifier = threading.Thread(target=self._run_verifier, daemon=True)
                    self._verifier.start()
        return session

    def end_session(self, session: Session) -> None:
        with self._lock:
            self._tokens.pop(session, None)
        self._get_path(session).unlink(missing_ok=True)

    def has_session(self, session: Session) -> bool:
        """Whether `session` has neither ended nor expired. It may still be unverified."""
        return time.time() < session.expires_at and os.path.exists(self._get_path(session))

    def is_valid(self, session: Session) -> bool:
        # The verifier thread is behind after the machine was suspended.
        if not self._is_verified(session) and (token := self._tokens.get(session)):
            self._verify_sessions(token, [session])
        return self._is_verified(session)

    def _is_verified(self, session: Session) -> bool:
        try:
            age_seconds = abs(time.time() - self._get_path(session).stat().st_mtime)
        except OSError:
            return False
        is_recent = not session.has_token or age_seconds < MAX_UNVERIFIED_SECONDS
        return is_recent and self.has_session(session)

    def _run_verifier(self) -> None:
        while True:
            time.sleep(VERIFICATION_INTERVAL_SECONDS)
            sessions_by_token: dict[SecretStr, list[Session]] = {}
            with self._lock:
                self._tokens = {s: t for s, t in self._tokens.items() if self.has_session(s)}
                if not self._tokens:
                    self._verifier = None
                    return
                for session, token in self._tokens.items():
                    sessions_by_token.setdefault(token, []).append(session)
            for token, sessions in sessions_by_token.items():
                self._verify_sessions(token, sessions)

    def _verify_sessions(self, token: SecretStr, sessions: list[Session]) -> None:
        started_at, is_valid = time.time(), None
        try:
            is_valid = self._is_token_valid(token)
        except Exception as error:
            # Logs an unexpected error without its message, which could quote the token.
            explain(error)
        for session in sessions:
            with suppress(OSError):
                if is_valid:
                    # Unlike a write, this cannot recreate a file that another server removed.
                    os.utime(self._get_path(session), (started_at, started_at))
                elif is_valid is False or not self._is_verified(session):
                    self.end_session(session)

    def _get_path(self, session: Session) -> Path:
        return self._directory / f"{hashlib.sha256(session.id.encode()).hexdigest()}.session"
