"""Permissions under MODEL_DIR, which may be a directory that the user shares with others."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from regal_core.permissions import find_shard_caches, restrict_to_owner

_PROJECT_FILE_NAMES = ("link.json", "activity.json", "current.json", "texts.parquet")


def restrict_model_directory(model_dir: Path) -> None:
    """Make REGAL's existing entries in `model_dir` private, whichever release wrote them.

    `model_dir` itself is not changed, nor is a subdirectory that has other entries too: a name
    such as `projects` may have been in use before.
    """
    restrict_to_owner(model_dir / "listening.json")
    with suppress(OSError):
        entries = set(_find_entries(model_dir))
        for path in entries:
            restrict_to_owner(path.resolve())
        for parent in {path.parent for path in entries}:
            if entries.issuperset(parent.iterdir()):
                restrict_to_owner(parent)


def _find_entries(model_dir: Path) -> Iterator[Path]:
    """Yield the paths that REGAL created two levels below `model_dir`."""
    for path in model_dir.glob("projects/*"):
        if path.name.isdecimal() and any((path / name).exists() for name in _PROJECT_FILE_NAMES):
            yield path
    yield from (path for path in model_dir.glob("keep/*") if re.fullmatch(r"\d+\.\d+", path.name))
    yield from (path for path in model_dir.glob("locks/*.lock") if path.stem.isdecimal())
    yield from find_shard_caches(model_dir / "encodings")
    if (model_dir / "demo/label-studio/login.json").exists():
        yield from (
            model_dir / "demo" / name for name in ("backend", "label-studio", "running.lock")
        )
