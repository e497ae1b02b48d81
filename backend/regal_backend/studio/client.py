"""The only code that holds the Label Studio token, which it sends to LABEL_STUDIO_URL alone.

Requests go through the SDK, which exchanges personal access tokens and retries. Replies stay plain
JSON: the SDK's models cost more than the request when a page holds a thousand tasks.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from typing import Any

import httpx
from label_studio_sdk.core.api_error import ApiError
from label_studio_sdk.core.client_wrapper import SyncClientWrapper

from regal_backend.http_client import create_http_client, is_loopback_url
from regal_backend.settings import Settings
from regal_core.corpus.annotations import Json
from regal_core.errors import RegalError

_READ_SECONDS = 120
_WRITE_SECONDS = 1800
_PROJECT_FIELDS = (
    "id,title,description,label_config,created_at,model_version,show_collab_predictions,"
    "evaluate_predictions_automatically,start_training_on_annotation_update,sampling"
)
UNCERTAINTY_SAMPLING = "Uncertainty sampling"
TOKEN_REMEDY = (
    "Create a personal access token in Label Studio (Account & Settings) and put it in "
    "LABEL_STUDIO_API_KEY. A legacy token works only where Organization > API Tokens Settings "
    "allows it."
)


class StudioError(RegalError):
    """`status` is the HTTP status, or 0 when there was no reply."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


@contextmanager
def suppress_not_found() -> Iterator[None]:
    """Suppress a 404, as for a task or a prediction that was deleted meanwhile."""
    try:
        yield
    except StudioError as error:
        if error.status != httpx.codes.NOT_FOUND:
            raise


@dataclass(frozen=True)
class Project:
    fields: Json

    @property
    def id(self) -> int:
        return int(self.fields["id"])

    @property
    def uid(self) -> str:
        """As Label Studio names a project to a backend. An id alone can be used again."""
        return f"{self.id}.{int(datetime.fromisoformat(self.fields['created_at']).timestamp())}"


class Studio:
    def __init__(self, settings: Settings) -> None:
        if settings.label_studio_api_key is None:
            raise StudioError(f"LABEL_STUDIO_API_KEY is not set. {TOKEN_REMEDY}", 401)
        self.url = settings.label_studio_url
        self._token = settings.label_studio_api_key
        self._http = create_http_client(use_proxy=not is_loopback_url(self.url))
        self._sdk: SyncClientWrapper | None = None

    def get(self, path: str, **params: Any) -> Any:
        return self.request("GET", path, params=params).json()

    def find(self, path: str, **params: Any) -> Any:
        """Like `get`, but None for what does not exist."""
        with suppress_not_found():
            return self.get(path, **params)
        return None

    def post(self, path: str, body: Any) -> Any:
        return self.request("POST", path, body=body).json()

    def patch(self, path: str, body: Any) -> Any:
        return self.request("PATCH", path, body=body).json()

    def delete(self, path: str) -> None:
        self.request("DELETE", path)

    def project(self, project_id: int) -> Project | None:
        # The list can leave out the counters, which take a scan of the project's tasks.
        found = self.get("api/projects/", ids=project_id, include=_PROJECT_FIELDS)["results"]
        return next((Project(item) for item in found if item["id"] == project_id), None)

    def require_project(self, project_id: int) -> Project:
        project = self.project(project_id)
        if project is None:
            raise StudioError(
                f"{self.url} has no project {project_id}. "
                "The id is the number after /projects/ in the project's address.",
                404,
            )
        return project

    def projects(self) -> Iterator[Project]:
        for page in count(1):
            reply = self.get("api/projects/", page=page, page_size=100, include=_PROJECT_FIELDS)
            yield from map(Project, reply["results"])
            if not reply["next"]:
                return

    def headers(self) -> dict[str, str]:
        return self._connected().get_headers()

    def request(
        self, method: str, path: str, *, params: Mapping[str, Any] | None = None, body: Any = None
    ) -> httpx.Response:
        response = self._send(method, path, params, body)
        if response.status_code == httpx.codes.UNAUTHORIZED:
            # An exchanged token can expire on its way.
            self._sdk = None
            response = self._send(method, path, params, body)
        if response.status_code == httpx.codes.UNAUTHORIZED:
            raise self._refused_token()
        is_json = "json" in response.headers.get("content-type", "")
        if not response.is_success or (response.content and not is_json):
            raise StudioError(
                f"{self.url} answered {response.status_code} to {method} /{path}: "
                f"{_reason(response) if is_json else 'not a Label Studio API reply.'}",
                response.status_code,
            )
        return response

    def _connected(self) -> SyncClientWrapper:
        self._sdk = self._sdk or SyncClientWrapper(
            api_key=self._token.get_secret_value(), base_url=self.url, httpx_client=self._http
        )
        return self._sdk

    def _send(
        self, method: str, path: str, params: Mapping[str, Any] | None, body: Any
    ) -> httpx.Response:
        reading = method == "GET"
        try:
            return self._connected().httpx_client.request(
                path,
                method=method,
                params=dict(params or {}),
                content=None if body is None else json.dumps(body).encode(),
                headers={"Content-Type": "application/json"},
                request_options={
                    # A repeated write could double an import.
                    "max_retries": 2 if reading else 0,
                    "timeout_in_seconds": _READ_SECONDS if reading else _WRITE_SECONDS,
                },
            )
        except ApiError:
            raise self._refused_token() from None
        except (httpx.HTTPError, json.JSONDecodeError) as error:
            raise StudioError(
                f"Cannot reach Label Studio at {self.url} ({type(error).__name__}). "
                "Check that it runs, and that LABEL_STUDIO_URL is its address from here."
            ) from None

    def _refused_token(self) -> StudioError:
        return StudioError(f"{self.url} refused LABEL_STUDIO_API_KEY. {TOKEN_REMEDY}", 401)


def _reason(response: httpx.Response) -> str:
    reply = response.json()
    if isinstance(reply, dict):
        reply = reply.get("validation_errors") or reply.get("detail") or reply
    return str(reply)[:600]
