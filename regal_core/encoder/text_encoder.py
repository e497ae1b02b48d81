"""A frozen Hugging Face encoder: texts in, token states and their mean out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regal_core.arrays import Floats, Ints
from regal_core.encoder.quantised import Quantised
from regal_core.encoder.revisions import pin_revision
from regal_core.encoder.transformer import Transformer, shared
from regal_core.machine import has_gpu

WINDOW_TOKENS = 192
"""A longer text is read as its first and last halves of this."""

_WINDOW_CHARACTERS = WINDOW_TOKENS * 16
_WINDOW_BYTES = WINDOW_TOKENS * 4
_OVERHEAD_BYTES = 20


@dataclass(frozen=True)
class Encoding:
    vector: Floats
    states: Floats
    """One row for each wordpiece of the text that was read."""
    offsets: Ints
    """The code point at which each of those wordpieces ends."""


@dataclass(frozen=True)
class Window:
    ids: list[int]
    text_places: Ints
    offsets: Ints


class TextEncoder:
    def __init__(self, name: str) -> None:
        self._name = name = pin_revision(name)
        self.network = (None if has_gpu() else Quantised.load(name)) or shared(Transformer, name)

    def encode(self, texts: Sequence[str]) -> list[Encoding]:
        found = windows(self._name, self.network, texts)
        return [
            Encoding(
                vector=states.mean(axis=0).astype(np.float16),
                states=states[window.text_places].astype(np.float16),
                offsets=window.offsets.astype(np.int32),
            )
            for window, states in zip(
                found, self.network.states([window.ids for window in found]), strict=True
            )
        ]


def windows(name: str, network: Quantised | Transformer, texts: Sequence[str]) -> list[Window]:
    prefix, size = prefix_for(name), min(WINDOW_TOKENS, network.longest)
    half = _WINDOW_CHARACTERS // 2
    found = []
    for text in texts:
        cut = max(0, len(text) - _WINDOW_CHARACTERS)
        pieces = network.tokenizer.encode(prefix + text[:half] + text[half + cut :])
        ids = np.array(pieces.ids, np.int64)
        ends = np.array([end for _, end in pieces.offsets], np.int64) - len(prefix)
        if len(ids) > size:
            kept = np.r_[: size // 2, -size // 2 : 0]
            ids, ends = ids[kept], ends[kept]
        places = np.flatnonzero(ends > 0)
        ends = ends[places]
        found.append(Window(ids.tolist(), places, np.where(ends > half, ends + cut, ends)))
    return found


def read_bytes(text: str) -> int:
    """About how much of a text is read, as a measure of the work."""
    return min(len(text[:_WINDOW_BYTES].encode()), _WINDOW_BYTES) + _OVERHEAD_BYTES


def prefix_for(encoder: str) -> str:
    """The E5 family was trained with a prefix, and is weaker without it."""
    return "query: " if re.search(r"\be5\b", encoder.lower()) else ""


def shared_encoder(name: str) -> TextEncoder:
    return shared(TextEncoder, name)
