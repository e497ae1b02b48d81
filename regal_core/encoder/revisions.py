"""Identifying a pretrained model by its weights, as `name@revision`.

The revision of a hub model is its commit in the Hugging Face cache. That of a directory is a digest
of its files. A pinned name is the key of every cache, and is what a saved model records.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from regal_core.errors import RegalError
from regal_core.files import write_text

_DIGEST_PREFIX = "sha256:"
_PINNED_NAME = re.compile(rf"(.+)@([0-9a-f]{{40}}|{_DIGEST_PREFIX}[0-9a-f]{{64}})", re.DOTALL)
_CONFIG_FILE = "config.json"
# What `transformers` reads. A README, a training log or a saved REGAL model is not part of it.
_MODEL_FILE = re.compile(
    r"(config|special_tokens_map|added_tokens|tokenizer\w*)\.json|(vocab|merges)\.\w+|.+\.model"
    r"|(pytorch_|adapter_)?model.*\.(safetensors|bin)(\.index\.json)?|adapter_config\.json"
)
_MARKER_FILE = "revision.txt"


def split_revision(model: str) -> tuple[str, str | None]:
    """Return the name and the revision, which is None if `model` is not pinned."""
    match = _PINNED_NAME.fullmatch(model)
    return (match[1], match[2]) if match and not os.path.isdir(model) else (model, None)


def join_revision(name: str, revision: str | None) -> str:
    return f"{name}@{revision}" if revision else name


def pin_local_revision(model: str) -> str:
    """Pin `model` to the revision on this machine, if there is one. Makes no network request."""
    name, revision = split_revision(model)
    return join_revision(name, revision or _find_local_revision(name))


def pin_revision(model: str, role: str = "encoder") -> str:
    """Pin `model`, and ask the hub for its revision only if it has never been downloaded."""
    name, revision = split_revision(pin_local_revision(model))
    if revision is None:
        if os.path.isabs(name) or name.startswith("."):
            raise build_load_error(name, role, FileNotFoundError("No such directory."))
        from huggingface_hub import HfApi

        with _translate_hub_errors(name, role):
            revision = HfApi().resolve_revision(name).resolved
    return join_revision(name, revision)


def download_revision(model: str, role: str) -> None:
    """Download the files of a pinned hub model, unless the cache has its weights."""
    name, revision = split_revision(model)[0], get_hub_revision(model)
    if revision is None:
        return
    snapshot = _get_hub_directory(name) / "snapshots" / revision
    if any(path.suffix in (".safetensors", ".bin") for path in snapshot.glob("*")):
        return
    from huggingface_hub import hf_hub_download, list_repo_files

    with _translate_hub_errors(model, role):
        paths = list_repo_files(name, revision=revision)
        file_names = [path for path in paths if "/" not in path and _MODEL_FILE.fullmatch(path)]
        has_safetensors = any(file_name.endswith(".safetensors") for file_name in file_names)
        for file_name in file_names:
            if not (has_safetensors and ".bin" in file_name):
                hf_hub_download(name, file_name, revision=revision)


@contextmanager
def _translate_hub_errors(model: str, role: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # The errors of the hub's HTTP client and of its argument validation have no common base.
        raise build_load_error(model, role, error) from error


def build_load_error(model: str, role: str, cause: Exception) -> RegalError:
    name, revision = split_revision(model)
    reason = str(cause).partition("\n")[0]
    return RegalError(
        f'Cannot load the {role} "{name}"{f" at revision {revision}" if revision else ""}: '
        f"{reason} Set REGAL_{role.upper()} to a Hugging Face model or to a folder with one."
    )


def check_revision(model: str, role: str) -> None:
    """Raise RegalError if `model` is pinned to files that its directory no longer has."""
    name, revision = split_revision(model)
    if revision is None:
        return
    is_directory = os.path.isdir(name)
    if is_directory or revision.startswith(_DIGEST_PREFIX):
        current = _digest_directory(Path(name)) if is_directory else None
        if current != revision:
            state = f"now holds {current}" if current else "does not exist"
            raise RegalError(
                f'The model needs the {role} "{name}" with the weights {revision}, but that '
                f"directory {state}. Restore the {role}'s files, or train the model again."
            )


def get_hub_revision(model: str) -> str | None:
    """Return the `revision` argument of `from_pretrained`."""
    revision = split_revision(model)[1]
    return None if revision is None or revision.startswith(_DIGEST_PREFIX) else revision


def get_assets_directory() -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE, "regal").expanduser()


def get_cache_directory(root: Path, prefix: str, model: str) -> Path:
    """Return the directory under `root` for what the pinned `model` computes."""
    digests = (
        hashlib.sha256(key.encode()).hexdigest()[:12] for key in (model, split_revision(model)[0])
    )
    directory, legacy_directory = (root / f"{prefix}{digest}" for digest in digests)
    return select_cache_directory(directory, legacy_directory, model)


def select_cache_directory(directory: Path, legacy_directory: Path, model: str) -> Path:
    """Return `legacy_directory` if the pinned `model` filled it, and `directory` otherwise.

    The first release keyed caches by name alone. Such a cache is valid if the model's files are
    older than all of it. The result is recorded, because rewriting a shard changes its timestamp.
    """
    if directory.exists() or not legacy_directory.exists():
        return directory
    marker = legacy_directory / _MARKER_FILE
    with suppress(OSError):
        if not marker.exists():
            # A lock file is created before the model is first downloaded.
            paths = (path for path in legacy_directory.iterdir() if path.suffix != ".lock")
            write_times = [path.stat().st_mtime_ns for path in paths]
            name = split_revision(model)[0]
            is_valid = _is_unchanged_since(name, min(write_times, default=0))
            write_text(marker, pin_local_revision(name) if is_valid else "", private=True)
        if marker.read_text(encoding="utf-8") == model:
            return legacy_directory
    return directory


def _is_unchanged_since(name: str, time_ns: int) -> bool:
    if os.path.isdir(name):
        paths = _list_model_files(Path(name))
    else:
        paths = list(_get_hub_directory(name).glob(f"snapshots/*/{_CONFIG_FILE}"))
        if len(paths) != 1:
            return False
    # A copy can preserve mtime, but never ctime. The snapshot's own entry is a symbolic link.
    return all(max(p.lstat().st_ctime_ns, p.stat().st_ctime_ns) < time_ns for p in paths)


def _find_local_revision(name: str) -> str | None:
    if os.path.isdir(name):
        return _digest_directory(Path(name))
    with suppress(OSError, ValueError):
        return (_get_hub_directory(name) / "refs" / "main").read_text().strip() or None
    return None


def _get_hub_directory(name: str) -> Path:
    # The library's own lookup imports an HTTP client, which costs each command 0.2 s.
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}")


def _list_model_files(directory: Path) -> list[Path]:
    return sorted(p for p in directory.iterdir() if _MODEL_FILE.fullmatch(p.name) and p.is_file())


def _digest_directory(directory: Path) -> str:
    try:
        paths = tuple(_list_model_files(directory.resolve()))
        stats = [(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(os.stat, paths)]
        return _digest_files(paths, repr(stats))
    except OSError as error:
        raise RegalError(f"Cannot read the model in {directory}: {error.strerror}.") from error


@lru_cache(maxsize=16)
def _digest_files(paths: tuple[Path, ...], stats: str) -> str:
    """Hash the files only if no process has done so since `stats` last changed."""
    key = hashlib.sha256(repr((paths, stats)).encode()).hexdigest()
    memo_path = get_assets_directory() / "digests" / key
    with suppress(OSError):
        if revision := memo_path.read_text():
            return revision
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(os.fsencode(path.name) + hashlib.file_digest(file, "sha256").digest())
    revision = _DIGEST_PREFIX + digest.hexdigest()
    with suppress(OSError):
        write_text(memo_path, revision)
    return revision
