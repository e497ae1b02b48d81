"""A project's models: the latest, the earlier ones, the pinned ones, and which is served."""

import json
import shutil
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel

from regal_backend.store import Assessed, Current, Held, HeldCopy, ProjectStore, Records, kept
from regal_core.assess.findings import Figure
from regal_core.errors import DataError, RegalError
from regal_core.labels import unknown
from regal_core.permissions import create_private_directory, restrict_to_owner

LATEST = "latest"
RULES_FILE = "rules.rules"

_MOST_KEPT = 30
_LEAST_KEPT = 2
"""A reader may have taken the pointer a moment ago."""


class Listed(BaseModel):
    version: str
    trained_at: datetime
    rules: int
    annotations: int
    quality: Figure | None
    is_served: bool
    is_pinned: bool


class Shelf:
    def __init__(self, store: ProjectStore, uid: str) -> None:
        self._store, self._uid = store, uid
        self._kept = kept(store.model_dir, uid)

    def models(self) -> list[Current]:
        """Oldest first."""
        folders = [*self._store.models.glob("[!.]*"), *self._kept.models.glob("[!.]*")]
        found = {own.version: own for path in folders if (own := Records(path).read(Current))}
        ours = (model for model in found.values() if model.uid == self._uid)
        return sorted(ours, key=lambda model: model.trained_at)

    def find(self, name: str) -> Current:
        """By its version, by the number of its round, or as "latest"."""
        models = self.models()
        for model in reversed(models):
            if name in (LATEST, model.version, str(model.round), f"r{model.round}"):
                return model
        raise RegalError(unknown("model", name, [model.version for model in models]))

    def describe(self) -> list[Listed]:
        served, listed = self._store.current(self._uid), []
        for model in self.models():
            assessed = Records(self._store.folder_of(model)).read(Assessed)
            item = Listed(
                **model.model_dump(),
                quality=assessed.findings.quality if assessed else None,
                is_served=bool(served and served.version == model.version),
                is_pinned=(self._kept.models / model.version).is_dir(),
            )
            listed.append(item)
        return listed

    @property
    def held(self) -> str | None:
        return held.version if (held := self._kept.read(Held)) else None

    def add(self, model: Current, scratch: Path, most_bytes: float) -> None:
        """Make a finished folder the latest model."""
        Records(scratch).write(model)
        for directory in (self._store.folder, self._store.models, scratch):
            restrict_to_owner(directory)
        shutil.rmtree(folder := self._store.models / model.version, ignore_errors=True)
        scratch.rename(folder)
        self._store.write(model)
        self.evict(most_bytes)

    def evict(self, most_bytes: float) -> None:
        """Pinned models are copies, and stay."""
        for path in self._store.models.glob(".*"):
            shutil.rmtree(path, ignore_errors=True)
        folders = set(self._store.models.glob("*"))
        models = {path: Records(path).read(Current) for path in folders}
        times = {
            path: model.trained_at
            for path, model in models.items()
            if model and model.uid == self._uid
        }
        newest_first = sorted(folders & times.keys(), key=times.__getitem__, reverse=True)
        for place, folder in enumerate(newest_first):
            most_bytes -= sum(path.stat().st_size for path in folder.iterdir())
            if place < _LEAST_KEPT or (place < _MOST_KEPT and most_bytes >= 0):
                folders.remove(folder)
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)

    def pin(self, model: Current) -> Path:
        folder = self._kept.models / model.version
        if not folder.is_dir():
            scratch = folder.with_name(f".{folder.name}")
            source = Records(self._store.folder_of(model))
            # A corrupt assessment is ignored where it is, but would be an error under `keep/`.
            excluded_names = [] if source.read(Assessed) else [source.get_path(Assessed).name]
            create_private_directory(self._kept.models)
            ignore = shutil.ignore_patterns(*excluded_names)
            shutil.copytree(source.folder, scratch, ignore=ignore, dirs_exist_ok=True)
            scratch.rename(folder)
        return folder

    def unpin(self, model: Current) -> None:
        if self.held == model.version:
            raise RegalError(f"{model.version} is held. First run: regal models serve {LATEST}")
        pinned = Records(self._kept.models / model.version)
        for kind in (Current, Assessed):
            pinned.read(kind)  # Raises for a file that must be preserved.
        shutil.rmtree(pinned.folder, ignore_errors=True)

    def serve(self, model: Current | None) -> None:
        """This one from now on, or with None, each new one."""
        if model is None:
            self._kept.remove(Held)
        else:
            self.pin(model)
            self._kept.write(Held(version=model.version))
        self._copy_hold()

    def _copy_hold(self) -> None:
        if self.held and (model := Records(self._kept.models / self.held).read(Current)):
            self._store.write(HeldCopy(**model.model_dump()))
        else:
            self._store.remove(HeldCopy)

    def forget(self, task_ids: Collection[int] | None) -> None:
        """What the models quote of these tasks, or with None, of all."""
        from regal_backend.labelled import LabelledTasks

        for folder in (*self._store.models.glob("[!.]*"), *self._kept.models.glob("[!.]*")):
            with suppress(DataError):
                LabelledTasks.forget(folder, task_ids)

    def repair(self) -> bool:
        """Point at the newest intact model, and return whether one was damaged.

        Raises:
            RecordError: If the hold or a model's record is unreadable. Nothing is changed.
        """
        models, lost_hold = self.models(), False
        if self.held:
            directory = self._kept.models / self.held
            if lost_hold := not (Records(directory).read(Current) and _is_whole(directory)):
                self._store.note(f"The held model in {directory} is damaged. The latest is served.")
                self.serve(None)
        self._copy_hold()
        if (latest := self._store.latest(self._uid)) and _is_whole(self._store.folder_of(latest)):
            return lost_hold
        for model in reversed(models):
            if _is_whole(self._store.folder_of(model)):
                # With no fingerprint it is trained again, in case a newer one was lost.
                self._store.write(model.model_copy(update={"fingerprint": ""}))
                return True
            shutil.rmtree(self._store.models / model.version, ignore_errors=True)
        self._store.remove(Current)
        return latest is not None


def _is_whole(folder: Path) -> bool:
    from safetensors import SafetensorError, safe_open

    from regal_backend import labelled
    from regal_backend.tables import read_parquet
    from regal_core.saved_model import ARRAYS, VALUES

    try:
        json.loads((folder / VALUES).read_bytes())
        read_parquet(folder / labelled.FILE, ["task"])
        with safe_open(folder / ARRAYS, "numpy"):
            return True
    except OSError, ValueError, SafetensorError, DataError:
        return False
