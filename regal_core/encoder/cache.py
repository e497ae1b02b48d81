"""Encodings on disk, found by the content of the text."""

import math
from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from regal_core.arrays import Floats, Ints, Mask
from regal_core.corpus.corpus import Corpus
from regal_core.encoder.revisions import get_cache_directory, pin_local_revision, pin_revision
from regal_core.encoder.text_encoder import WINDOW_TOKENS, Encoding, read_bytes, shared_encoder
from regal_core.progress import Progress, silent
from regal_core.shards import BY_KEY, ShardCache, keys_of, read_shard, work_through

FORMAT = 1
SAMPLE_TOKENS = 200_000
"""Token states are kept for a sample of about this many tokens, whatever the size of the corpus."""

_VECTORS, _SAMPLED = f"{BY_KEY}vectors", f"{BY_KEY}sampled"


@dataclass(frozen=True)
class TokenSample:
    """Wordpiece states of some rows, end to end."""

    rows: Ints
    lengths: Ints
    states: Floats
    offsets: Ints


class EncodingCache(ShardCache):
    def __init__(self, folder: Path, encoder: str) -> None:
        super().__init__(folder)
        self.local_encoder = pin_local_revision(encoder)
        """Not pinned if it was never downloaded. For a task that may never need vectors."""
        self.root = folder
        self._forget()

    @cached_property
    def encoder(self) -> str:
        """The pinned name."""
        return pin_revision(self.local_encoder)

    def has(self, keys: Sequence[bytes], sampled: Set[bytes] = frozenset()) -> Mask:
        """The `sampled` texts need their token states too."""
        self._refresh()
        vectors, states = self._vectors, self._states
        return np.array([key in (states if key in sampled else vectors) for key in keys], bool)

    def fill(
        self,
        corpus: Corpus,
        sampled: Set[bytes] = frozenset(),
        *,
        seconds: float = math.inf,
        progress: Progress = silent,
    ) -> None:
        """Encode what is missing, for about `seconds`."""
        rows = np.flatnonzero(~self.has(corpus.keys, sampled)).tolist()
        missing = {corpus.keys[row]: corpus.texts[row] for row in rows}

        if not missing:
            return
        progress("Loading the encoder", 0, 1)
        encoder = shared_encoder(self.encoder)
        progress("Loading the encoder", 1, 1)

        def compute(keys: list[bytes]) -> None:
            self.add(keys, encoder.encode([missing[key] for key in keys]), sampled)

        sizes = {key: read_bytes(text) for key, text in missing.items()}
        work_through(sizes, compute, "Encoding", progress, seconds)

    def add(
        self, keys: Sequence[bytes], found: Sequence[Encoding], sampled: Set[bytes] = frozenset()
    ) -> None:
        pairs = zip(keys, found, strict=True)
        parts = [(item, len(item.offsets) * (key in sampled)) for key, item in pairs]
        arrays = {
            _VECTORS: np.array([item.vector for item in found]),
            _SAMPLED: np.array([key in sampled for key in keys]),
            "states": np.concatenate([item.states[:length] for item, length in parts]),
            "offsets": np.concatenate([item.offsets[:length] for item, length in parts]),
        }
        self._write(keys, [length for _, length in parts], arrays)

    def vectors(self, corpus: Corpus, progress: Progress = silent) -> Floats:
        """One mean-pooled state for each row."""
        self.fill(corpus, progress=progress)
        packed = b"".join(map(self._vectors.__getitem__, corpus.keys))
        return np.frombuffer(packed, np.float16).reshape(len(corpus), -1).astype(np.float32)

    def token_sample(self, corpus: Corpus, rows: Ints, progress: Progress = silent) -> TokenSample:
        chosen = corpus.select(rows.tolist())
        self.fill(chosen, set(chosen.keys), progress=progress)
        places = [self._states[key] for key in chosen.keys]
        shards = {path: read_shard(path, ["states", "offsets"]) for path in {p for p, _ in places}}
        return TokenSample(
            rows=rows,
            lengths=np.array([part.stop - part.start for _, part in places]),
            states=np.concatenate([shards[path]["states"][part] for path, part in places]),
            offsets=np.concatenate([shards[path]["offsets"][part] for path, part in places]),
        )

    def _get_directory(self) -> Path:
        return get_cache_directory(self.root, f"v{FORMAT}-", self.encoder)

    def _add_shard(self, path: Path) -> None:
        shard = read_shard(path, ["keys", "edges", _VECTORS, _SAMPLED])
        keys, edges = keys_of(shard), shard["edges"].tolist()
        self._vectors.update(zip(keys, map(bytes, shard[_VECTORS]), strict=True))
        for row in np.flatnonzero(shard[_SAMPLED]).tolist():
            self._states[keys[row]] = (path, slice(edges[row], edges[row + 1]))

    def _forget(self) -> None:
        self._vectors: dict[bytes, bytes] = {}
        self._states: dict[bytes, tuple[Path, slice]] = {}


_get_cache = lru_cache(maxsize=32)(EncodingCache)


def shared_cache(folder: Path, encoder: str) -> EncodingCache:
    return _get_cache(folder, pin_local_revision(encoder))


def sample_rows(corpus: Corpus) -> Ints:
    """The distinct texts with the lowest keys: as a corpus grows, no old text joins them."""
    keys = corpus.keys
    row_by_key = {keys[row]: row for row in np.flatnonzero(corpus.has_text).tolist()}
    rows = np.array([row_by_key[key] for key in sorted(row_by_key)], np.int64)
    lengths = np.minimum(corpus.index.row_lengths[rows], WINDOW_TOKENS)
    return rows[np.cumsum(lengths) <= SAMPLE_TOKENS]
