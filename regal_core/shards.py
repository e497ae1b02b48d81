"""Folders of results that are found by the content of a text.

A shard is an immutable safetensors file, so any number of processes can share a folder. It holds
`keys`, arrays with a row for each key, and arrays that `edges` cuts into a stretch for each.
"""

import math
import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from regal_core.arrays import boundaries, ranges
from regal_core.corpus.corpus import KEY_BYTES
from regal_core.files import replacing
from regal_core.permissions import restrict_shard_caches
from regal_core.progress import Progress

Arrays = dict[str, NDArray[Any]]

BY_KEY = "by_key."
"""Starts the name of an array with a row for each key."""
SHARD_BYTES = 120_000
"""Of text: a few seconds of work."""
_HURRIED_SHARD_BYTES = 25_000
"""A deadline is looked at only between shards."""


class ShardCache(ABC):
    def __init__(self, root: Path | None) -> None:
        if root:
            restrict_shard_caches(root)
        self._shards: set[str] = set()
        self._reading = threading.Lock()

    @abstractmethod
    def _get_directory(self) -> Path | None:
        """Return the directory of the shards, or None for a cache in memory."""

    @abstractmethod
    def _add_shard(self, path: Path) -> None: ...

    @abstractmethod
    def _forget(self) -> None: ...

    def _refresh(self) -> None:
        if (directory := self._get_directory()) is None:
            return
        with self._reading:
            present = {path.name for path in directory.glob("*.safetensors")}
            if not self._shards <= present:
                self._shards = set()
                self._forget()
            for name in sorted(present - self._shards):
                try:
                    self._add_shard(directory / name)
                    self._shards.add(name)
                except SafetensorError, FileNotFoundError:
                    # Its texts count as missing, and are read again.
                    (directory / name).unlink(missing_ok=True)

    def _write(self, keys: Sequence[bytes], lengths: Sequence[int], arrays: Arrays) -> None:
        directory = self._get_directory()
        assert directory
        packed = np.frombuffer(b"".join(keys), np.uint8).reshape(-1, KEY_BYTES)
        edges = boundaries(np.array(lengths, np.int64))
        path = _write_shard(directory, {"keys": packed, "edges": edges, **arrays})
        with self._reading:
            self._add_shard(path)
            self._shards.add(path.name)


def work_through(
    sizes: Mapping[bytes, int],
    compute: Callable[[list[bytes]], None],
    step: str,
    progress: Progress,
    seconds: float,
) -> None:
    """At least one shard, and more for about `seconds`."""
    deadline, done = time.monotonic() + seconds, 0
    for keys in portions(sizes, SHARD_BYTES if seconds == math.inf else _HURRIED_SHARD_BYTES):
        progress(step, done, len(sizes))
        compute(keys)
        progress(step, done := done + len(keys), len(sizes))
        if time.monotonic() > deadline:
            return


def portions(sizes: Mapping[bytes, int], limit: int) -> Iterator[list[bytes]]:
    """In order of their key, so that the texts done at any moment are a fair sample."""
    keys, size = [], 0
    for key in sorted(sizes):
        keys.append(key)
        if (size := size + sizes[key]) >= limit:
            yield keys
            keys, size = [], 0
    if keys:
        yield keys


def read_shard(path: Path, names: Sequence[str]) -> Arrays:
    with safe_open(path, "numpy") as shard:
        return {name: shard.get_tensor(name) for name in names}


def keys_of(shard: Arrays) -> list[bytes]:
    packed = shard["keys"].tobytes()
    return [packed[start : start + KEY_BYTES] for start in range(0, len(packed), KEY_BYTES)]


def keep_only(root: Path, wanted: Set[bytes]) -> None:
    """Remove all that the caches under `root` hold of any other text."""
    for path in list(root.glob("*/*.safetensors")):
        with suppress(SafetensorError, FileNotFoundError):
            kept = np.flatnonzero([key in wanted for key in keys_of(read_shard(path, ["keys"]))])
            if len(kept) == len(read_shard(path, ["keys"])["keys"]):
                continue
            if len(kept):
                _write_shard(path.parent, _select(load_file(path), kept))
        path.unlink(missing_ok=True)


def trim(root: Path, most_bytes: float) -> None:
    """Remove the oldest shards until the rest fit."""
    with suppress(FileNotFoundError):
        found = [(path.stat(), path) for path in root.glob("*/*.safetensors")]
        for facts, path in sorted(found, key=lambda pair: -pair[0].st_mtime):
            if (most_bytes := most_bytes - facts.st_size) < 0:
                path.unlink(missing_ok=True)


def _select(shard: Arrays, rows: NDArray[np.integer]) -> Arrays:
    edges = shard.pop("edges")
    lengths = np.diff(edges)[rows]
    stretches = ranges(edges[rows], lengths)
    return {"edges": boundaries(lengths)} | {
        name: array[rows if name == "keys" or name.startswith(BY_KEY) else stretches]
        for name, array in shard.items()
    }


def _write_shard(folder: Path, arrays: Arrays) -> Path:
    path = folder / f"{uuid.uuid4().hex}.safetensors"
    with replacing(path, private=True) as scratch:
        scratch.write_bytes(save(arrays))
    return path
