"""The ML backends that a project has under Settings → Model, and which of them is ours."""

import re
from dataclasses import dataclass

from regal_backend.settings import Settings
from regal_backend.store import VERSION_PREFIX, Link, backend_url
from regal_backend.studio.client import Project, Studio
from regal_core.corpus.annotations import Json

TITLE = "REGAL"


@dataclass(frozen=True)
class Backends:
    ours: Json | None
    others: list[Json]

    @classmethod
    def read(
        cls, studio: Studio, settings: Settings, project: Project, link: Link | None = None
    ) -> Backends:
        """Label Studio calls /health and /setup on each of them before it answers."""
        listed = sorted(studio.get("api/ml/", project=project.id), key=lambda item: item["id"])
        addresses = {_address(backend_url(settings)), _address(link.url if link else "")}
        by_address = (item for item in listed if _address(item["url"]) in addresses)
        by_reply = (item for item in listed if answers_as_regal(item))
        ours = next(by_address, None) or next(by_reply, None)
        return cls(ours, [item for item in listed if item is not ours])

    @property
    def rival(self) -> Json | None:
        """The backend that predicts in our place. Label Studio asks only a project's first."""
        earlier = (item for item in self.others if not self.ours or item["id"] < self.ours["id"])
        return next(earlier, None)

    @property
    def title(self) -> str:
        if self.ours:
            return str(self.ours["title"])
        taken = {item["title"] for item in self.others}
        names = [TITLE, *(f"{TITLE} {number}" for number in range(2, len(taken) + 2))]
        return next(name for name in names if name not in taken)


def answers_as_regal(connection: Json) -> bool:
    return str(connection["model_version"]).startswith(VERSION_PREFIX)


def same_address(first: str, second: str) -> bool:
    return _address(first) == _address(second)


def _address(url: str) -> str:
    return re.sub(r"//(127\.0\.0\.1|\[::1\])", "//localhost", url.lower().rstrip("/"))
