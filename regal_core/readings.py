"""The slow work on texts, as values that any process with the cache's folder can do a part of."""

import math
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from regal_core.analysis_cache import Analyse, AnalysisCache, shared_analyses
from regal_core.arrays import Mask
from regal_core.corpus.corpus import Corpus
from regal_core.encoder import token_states
from regal_core.encoder.cache import shared_cache
from regal_core.encoder.text_encoder import read_bytes
from regal_core.progress import Progress, silent
from regal_core.rules.knowledge import english
from regal_core.shards import SHARD_BYTES, portions

Tool = Literal["vectors", "tokens", "answers", "grammar"]


@dataclass(frozen=True)
class Reading:
    tool: Tool
    model: str
    corpus: Corpus
    sampled: Set[bytes] = frozenset()
    """For vectors, the keys of the texts whose token states are kept too."""

    def done(self, folder: Path) -> Mask:
        if self.tool == "vectors":
            return shared_cache(folder, self.model).has(self.corpus.keys, self.sampled)
        return self._analyses(folder)[0].has(self.corpus)

    def do(self, folder: Path, seconds: float = math.inf, progress: Progress = silent) -> None:
        if self.tool == "vectors":
            cache = shared_cache(folder, self.model)
            cache.fill(self.corpus, self.sampled, seconds=seconds, progress=progress)
        else:
            analyses, analyse = self._analyses(folder)
            analyses.fill(self.corpus, analyse, "Encoding", progress, seconds)

    def parts(self, folder: Path) -> Iterator[Reading]:
        """What is not done yet, a few seconds of work each."""
        keys, texts = self.corpus.keys, self.corpus.texts
        missing = {keys[row]: texts[row] for row in np.flatnonzero(~self.done(folder)).tolist()}
        size = read_bytes if self.tool == "vectors" else lambda text: len(text.encode())
        for part in portions({key: size(text) for key, text in missing.items()}, SHARD_BYTES):
            corpus = Corpus((missing[key] for key in part), tokenizer=self.corpus.tokenizer)
            yield Reading(self.tool, self.model, corpus, {*part} & self.sampled)

    def _analyses(self, folder: Path) -> tuple[AnalysisCache, Analyse]:
        if self.tool == "grammar":
            return shared_analyses(folder, self.model), english.analyse
        return token_states.analyses(folder, self.tool, self.model)


def rows_done(readings: Sequence[Reading], folder: Path) -> Mask:
    """The readings must be of the same rows."""
    done: Mask = np.logical_and.reduce([reading.done(folder) for reading in readings])
    return done


def do_all(
    readings: Sequence[Reading], folder: Path, seconds: float, progress: Progress = silent
) -> Mask:
    """For about `seconds` in all. Returns `rows_done`."""
    for reading in readings:
        reading.do(folder, seconds / len(readings), progress)
    return rows_done(readings, folder)
