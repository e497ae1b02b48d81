"""What a slow tool said of each text, on disk, found by the content of the text."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np
from safetensors import safe_open

from regal_core.arrays import Mask
from regal_core.corpus.corpus import Corpus
from regal_core.encoder.revisions import get_cache_directory
from regal_core.progress import Progress
from regal_core.shards import ShardCache, keys_of, read_shard, work_through

Analyse = Callable[[Corpus], list[bytes]]

FORMAT = 1
# The server's threads share one spaCy and one tokenizer, and neither is safe for that.
_ONE_AT_A_TIME = threading.Lock()


class AnalysisCache(ShardCache):
    """Only the keys stay in memory. Without a folder, everything does."""

    def __init__(self, folder: Path | None, tool: str, model: str | None = None) -> None:
        """`model` is the pinned name of the pretrained model that `tool` runs, if any."""
        super().__init__(folder)
        self._root, self._name, self._model = folder, f"v{FORMAT}-{tool}", model
        self._places: dict[bytes, tuple[Path, int, int] | bytes] = {}

    def has(self, corpus: Corpus) -> Mask:
        self._refresh()
        return np.array([key in self._places for key in corpus.token_keys], bool)

    def fill(
        self,
        corpus: Corpus,
        analyse: Analyse,
        step: str,
        progress: Progress,
        seconds: float = math.inf,
    ) -> None:
        """Analyse what is missing, for about `seconds`."""
        keys, texts = corpus.token_keys, corpus.texts
        missing = {keys[row]: texts[row] for row in np.flatnonzero(~self.has(corpus)).tolist()}

        def compute(part: list[bytes]) -> None:
            with _ONE_AT_A_TIME:
                values = analyse(Corpus(map(missing.__getitem__, part), tokenizer=corpus.tokenizer))
            if self._root is None:
                self._places.update(zip(part, values, strict=True))
            else:
                packed = np.frombuffer(b"".join(values), np.uint8)
                self._write(part, [*map(len, values)], {"values": packed})

        sizes = {key: len(text.encode()) for key, text in missing.items()}
        work_through(sizes, compute, step, progress, seconds)

    def get(self, corpus: Corpus, analyse: Analyse, step: str, progress: Progress) -> list[bytes]:
        found, wanted = {}, defaultdict(list)
        self.fill(corpus, analyse, step, progress)
        for row, key in enumerate(corpus.token_keys):
            if isinstance(place := self._places[key], bytes):
                found[row] = place
            else:
                wanted[place[0]].append((row, *place[1:]))
        for path, parts in wanted.items():
            with safe_open(path, "numpy") as shard:
                values = shard.get_slice("values")
                found |= {n: values[a:b].tobytes() if a < b else b"" for n, a, b in parts}
        return [found[row] for row in range(len(corpus))]

    def _get_directory(self) -> Path | None:
        if self._root and self._model:
            return get_cache_directory(self._root, f"{self._name}-", self._model)
        return self._root and self._root / self._name

    def _add_shard(self, path: Path) -> None:
        shard = read_shard(path, ["keys", "edges"])
        edges = shard["edges"].tolist()
        for key, start, end in zip(keys_of(shard), edges, edges[1:], strict=False):
            self._places[key] = (path, start, end)

    def _forget(self) -> None:
        self._places = {}


shared_analyses = lru_cache(maxsize=16)(AnalysisCache)
