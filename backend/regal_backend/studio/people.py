"""The names of Label Studio's users."""

from regal_backend.studio.client import Studio


class People:
    def __init__(self, studio: Studio) -> None:
        self._studio = studio
        self._names: dict[int, str] = {}

    def name_of(self, person: int) -> str:
        if person not in self._names:
            self._names |= {user["id"]: user["email"] for user in self._studio.get("api/users/")}
        return self._names.setdefault(person, f"user {person}")
