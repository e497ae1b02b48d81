"""Models that say something of every token of a text, however long, by reading it in windows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from regal_core.arrays import Floats, Ints, boundaries, ranges
from regal_core.corpus.corpus import Corpus
from regal_core.encoder.text_encoder import prefix_for
from regal_core.encoder.transformer import Transformer

if TYPE_CHECKING:
    import torch

_QUESTION_PIECES = 64
_DEPTH = 2 / 3
"""The last layers of a sentence encoder blur its words together."""


@dataclass(frozen=True)
class _Pieces:
    """A row of values for each wordpiece, and the range of wordpieces that each token has."""

    values: Floats
    firsts: Ints
    afters: Ints


class _WindowReader(Transformer):
    window: int
    margin: int
    """Wordpieces at each end of a window that are there only as context."""

    def _take(self, output: Any) -> torch.Tensor:
        raise NotImplementedError

    def _read(
        self, corpus: Corpus, frames: Sequence[tuple[list[int], list[int]]], are_pairs: bool
    ) -> list[_Pieces]:
        """A frame is the ids that stand before and after each window of a text."""
        pieces = self.tokenizer.encode_batch(corpus.texts, add_special_tokens=False)
        inputs, kept, owners = [], [], []
        for row, (found, (before, after)) in enumerate(zip(pieces, frames, strict=True)):
            ids = found.ids or [self.padding_id]
            room = min(self.window, self.longest - len(before) - len(after))
            margin = min(self.margin, room // 4)
            count = 1 if len(ids) <= room else -(-len(ids) // (room - 2 * margin))
            for first, last in pairwise(len(ids) * n // count for n in range(count + 1)):
                start = max(0, first - margin)
                inputs.append(before + ids[start : last + margin] + after)
                kept.append(slice(len(before) + first - start, len(before) + last - start))
                owners.append(row)

        def read(rows: list[int], output: Any) -> list[Floats]:
            values = self._take(output).float().cpu().numpy()
            return [values[place, kept[row]] for place, row in enumerate(rows)]

        parts = self.run(inputs, read, [len(frames[row][0]) for row in owners if are_pairs])
        edges = np.searchsorted(owners, np.arange(len(corpus) + 1))
        spans = map(corpus.tokenizer.find_spans, corpus.texts)
        return [
            _Pieces(np.concatenate(parts[first:after]), *_ranges(own, found.offsets or [(0, 0)]))
            for own, found, first, after in zip(spans, pieces, edges, edges[1:], strict=False)
        ]


def _ranges(
    token_spans: list[tuple[int, int]], offsets: list[tuple[int, int]]
) -> tuple[Ints, Ints]:
    """A token that the tokenizer dropped takes the wordpiece after it."""
    starts, ends = np.array(token_spans, np.int64).reshape(-1, 2).T
    piece_starts, piece_ends = np.array(offsets).T
    firsts = piece_ends.searchsorted(starts, "right").clip(max=len(offsets) - 1)
    return firsts, np.maximum(piece_starts.searchsorted(ends), firsts + 1)


class TokenEncoder(_WindowReader):
    """A state for each token: the mean of its wordpieces over the encoder's middle layers."""

    window, margin = 184, 20

    def __init__(self, name: str) -> None:
        super().__init__(name)
        prefix = prefix_for(name)
        sample = self.tokenizer.encode(f"{prefix}a")
        own = [n for n, (_, end) in enumerate(sample.offsets) if end > len(prefix)]
        self._frame = sample.ids[: own[0]], sample.ids[own[-1] + 1 :]

    def _configure(self, config: Any) -> None:
        config.num_hidden_layers = max(1, round(config.num_hidden_layers * _DEPTH))
        config.output_hidden_states = True

    def _take(self, output: Any) -> torch.Tensor:
        import torch

        depth = len(output.hidden_states) - 1
        layers = {-(-depth * quarters // 4) for quarters in (2, 3, 4)}
        states = torch.stack([output.hidden_states[layer] for layer in sorted(layers)]).float()
        return torch.nn.functional.normalize(states, dim=-1).sum(dim=0)

    def encode(self, corpus: Corpus) -> list[Floats]:
        states = []
        for pieces in self._read(corpus, [self._frame] * len(corpus), are_pairs=False):
            counts = pieces.afters - pieces.firsts
            cells = (
                np.ones(counts.sum(), np.float32),
                ranges(pieces.firsts, counts),
                boundaries(counts),
            )
            states.append(
                sparse.csr_array(cells, (len(counts), len(pieces.values))) @ pieces.values
            )
        return states


class AnswerReader(_WindowReader):
    """A pretrained extractive model: how likely each token is to start or end the answer."""

    role, auto_class = "reader", "AutoModelForQuestionAnswering"
    window, margin = 400, 64

    def _take(self, output: Any) -> torch.Tensor:
        import torch

        return torch.stack([output.start_logits, output.end_logits], dim=-1)

    def logits(self, questions: Sequence[str], corpus: Corpus) -> list[Floats]:
        read = self._read(corpus, [self._frame(question) for question in questions], are_pairs=True)
        return [
            np.c_[item.values[item.firsts, 0], item.values[item.afters - 1, 1]] for item in read
        ]

    def _frame(self, question: str) -> tuple[list[int], list[int]]:
        sample = self.tokenizer.encode(question, "a")
        asked = [n for n, part in enumerate(sample.sequence_ids) if part == 0]
        own, cut = sample.sequence_ids.index(1), set(asked[_QUESTION_PIECES:])
        ids = sample.ids
        return [ids[n] for n in range(own) if n not in cut], ids[own + 1 :]
