"""What the tagger and the reader see of each token of a corpus, cached on disk."""

import json
import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from regal_core.analysis_cache import Analyse, AnalysisCache, shared_analyses
from regal_core.arrays import Floats, Ints, unit_rows
from regal_core.corpus.corpus import Corpus
from regal_core.corpus.tokens import Tokenizer
from regal_core.encoder.revisions import pin_revision
from regal_core.encoder.transformer import shared
from regal_core.encoder.word_readers import AnswerReader, TokenEncoder
from regal_core.progress import Progress, silent

SHAPES = 7
"""The last columns of a token's state. Most encoders see no case, and no spacing."""

_LEVELS = 12
"""A byte's steps to the typical size of a value, which leaves room for the few large ones."""


class TokenStates:
    def __init__(self, corpus: Corpus, folder: Path, encoder: str) -> None:
        self._corpus = corpus
        self._cache, self._encode = analyses(folder, "tokens", encoder)

    def fill(self, progress: Progress = silent) -> None:
        self._cache.fill(self._corpus, self._encode, "Encoding", progress)

    def of_rows(self, rows: Ints) -> NDArray[np.int8]:
        """The rows' tokens, end to end. There must be at least one."""
        selected = self._corpus.select(rows.tolist())
        packed = bytearray().join(self._cache.get(selected, self._encode, "Encoding", silent))
        return np.frombuffer(packed, np.int8).reshape(
            self._corpus.index.row_lengths[rows].sum(), -1
        )


def asked_texts(questions: Sequence[str], corpus: Corpus) -> Corpus:
    """Each question with its text, as the reader's cache knows them."""
    pairs = zip(questions, corpus.texts, strict=True)
    return corpus.with_texts(json.dumps(pair, ensure_ascii=False) for pair in pairs)


def answer_logits(asked: Corpus, folder: Path, reader: str, progress: Progress) -> Floats:
    """For each token of the texts, the logits of starting and of ending the answer."""
    cache, read = analyses(folder, "answers", reader)
    packed = b"".join(cache.get(asked, read, "Reading", progress))
    return np.frombuffer(packed, np.float16).reshape(-1, 2).astype(np.float32)


def analyses(folder: Path, tool: str, model: str) -> tuple[AnalysisCache, Analyse]:
    compute, role = (
        (_states, TokenEncoder.role) if tool == "tokens" else (_logits, AnswerReader.role)
    )
    model = pin_revision(model, role)
    return shared_analyses(folder, tool, model), partial(compute, model)


def _states(encoder: str, corpus: Corpus) -> list[bytes]:
    packed = []
    for text, states in zip(
        corpus.texts, shared(TokenEncoder, encoder).encode(corpus), strict=True
    ):
        levels = unit_rows(states) * (_LEVELS * math.sqrt(states.shape[1]))
        columns = [levels.round().clip(-127, 127).astype(np.int8), _shapes(text, corpus.tokenizer)]
        packed.append(np.hstack(columns).tobytes())
    return packed


def _logits(reader: str, asked: Corpus) -> list[bytes]:
    questions, texts = zip(*map(json.loads, asked.texts), strict=True)
    found = shared(AnswerReader, reader).logits(questions, asked.with_texts(texts))
    return [logits.astype(np.float16).tobytes() for logits in found]


def _shapes(text: str, tokenizer: Tokenizer) -> NDArray[np.int8]:
    spans = tokenizer.find_spans(text)
    shapes = [
        (
            len(word := text[start:end]) > 1 and word.isupper(),
            word[0].isupper() and start > 0 and not text[max(0, start - 2) : start].startswith("."),
            word.isdigit(),
            not word.isalpha() and word.isalnum(),
            not word[0].isalnum(),
            bool(text[max(0, start - 1) : start].strip()),
            bool(text[end : end + 1].strip()),
        )
        for start, end in spans
    ]
    return np.array(shapes, np.int8).reshape(-1, SHAPES)
