"""File permissions that keep stored texts and models unreadable to other accounts."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

_GROUP_AND_OTHER_BITS = stat.S_IRWXG | stat.S_IRWXO
_SHARD_PATTERN = f"{'[0-9a-f]' * 32}.safetensors"


def copy_permissions(source: Path, destination: Path) -> None:
    """Make `destination` accessible to the same accounts as `source`, and never to more."""
    status = source.stat()
    # Only root may set the owner, and only a member may set the group.
    for user_id, group_id in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):
            os.chown(destination, user_id, group_id)
    # Some file systems have no modes. The file then stays at least as private as `source`.
    with suppress(PermissionError):
        if destination.stat().st_gid == status.st_gid:
            # Unlike copymode, copystat includes access control lists, but also timestamps.
            shutil.copystat(source, destination)
            os.utime(destination)
        else:
            destination.chmod(stat.S_IMODE(status.st_mode) & ~stat.S_IRWXG)


def create_private_directory(directory: Path) -> None:
    """Create `directory` and its missing parents with mode 0700. Existing ones are not changed."""
    if not directory.parent.exists():
        create_private_directory(directory.parent)
    directory.mkdir(mode=0o700, exist_ok=True)


def restrict_to_owner(path: Path) -> None:
    """Remove the group's and others' permissions from a file or tree that REGAL created.

    A directory that is already private is not traversed. Symbolic links are skipped, and so are
    paths that are missing or whose mode this account cannot change.
    """
    with suppress(OSError):
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode) or not mode & _GROUP_AND_OTHER_BITS:
            return
        path.chmod(stat.S_IMODE(mode) & ~_GROUP_AND_OTHER_BITS)
        if stat.S_ISDIR(mode):
            for child in path.iterdir():
                restrict_to_owner(child)


def find_shard_caches(cache_directory: Path) -> list[Path]:
    """Return the subdirectories that hold shards. Anything else may belong to the user."""
    return [path for path in cache_directory.glob("v[0-9]*-*") if any(path.glob(_SHARD_PATTERN))]


def restrict_shard_caches(cache_directory: Path) -> None:
    """Make the existing shard caches private. `cache_directory` itself is not changed."""
    for directory in find_shard_caches(cache_directory):
        restrict_to_owner(directory)
