"""Locks between the processes that share a MODEL_DIR."""

from pathlib import Path

from filelock import FileLock

from regal_backend.store import ProjectStore
from regal_core.permissions import create_private_directory


def create_lock(model_directory: Path, name: str) -> FileLock:
    create_private_directory(model_directory / "locks")
    return FileLock(model_directory / "locks" / f"{name}.lock", mode=0o600)


def create_publishing_lock(store: ProjectStore) -> FileLock:
    """Return the lock that keeps the publish job from writing while a project is disconnected."""
    return create_lock(store.model_dir, f"{store.project_id}.publishing")
