"""The REGAL paper's TextEncoder and SnippetSelector, trained together."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
import transformers

from regal_core.arrays import Floats, Ints, Mask
from regal_core.encoder.revisions import split_revision
from regal_core.encoder.text_encoder import Window, windows
from regal_core.encoder.transformer import Transformer, shared
from regal_core.errors import RegalError
from regal_core.learn.snippet_selector import Snippets, SnippetSelector
from regal_core.progress import Progress, silent

_BATCH_DOCUMENTS = 128
_LEARNING_RATE = 1e-4
_RANDOM_SHARE = 0.1
_MIN_STEPS = 8
"""One epoch of a small corpus would be a single step."""
_FRESH_TRAVEL = 0.05
"""Steps times learning rate that the selector needs, since it starts from nothing."""
_AT_ONCE = {"cpu": 16, "cuda": 64}
"""A batch is run in parts, since the masked-word scores take much memory."""
_NOT_MASKED = -100


class TunedEncoder(torch.nn.Module):
    """Always starts from the pretrained weights, as the paper does in each round."""

    def __init__(self, name: str, class_count: int) -> None:
        super().__init__()
        self.reader = shared(Transformer, name)
        self.windows = partial(windows, name, self.reader)
        if self.reader.mask_id is None:
            name = split_revision(name)[0]
            raise RegalError(f'The paper\'s preset needs a masked language model. "{name}" is not.')
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            self.language_model = self.reader.load_pretrained(
                transformers.AutoModelForMaskedLM, dtype=torch.float32
            )
        width = self.language_model.config.hidden_size
        self.selector = SnippetSelector(width, class_count, torch.Generator().manual_seed(0))
        self.centre = torch.nn.Parameter(torch.zeros(width), requires_grad=False)
        self.to(self.reader.device).eval()

    def fit(
        self, windows: Sequence[Window], hidden: Sequence[Mask], labels: Floats, progress: Progress
    ) -> None:
        """One epoch on equation 7 and the masked-language loss. `hidden` marks the rules' words."""
        random, size = np.random.default_rng(0), _AT_ONCE[self.reader.device]
        steps = max(_MIN_STEPS, -(-len(windows) // _BATCH_DOCUMENTS))
        order = np.resize(random.permutation(len(windows)), (steps, _BATCH_DOCUMENTS))
        with torch.no_grad():
            self.centre.copy_(
                self._states([windows[row] for row in order[0, :size].tolist()]).mean(dim=0)
            )
        fresh = {
            "params": self.selector.parameters(),
            "lr": max(_LEARNING_RATE, _FRESH_TRAVEL / steps),
        }
        optimiser = torch.optim.Adam(
            [{"params": self.language_model.parameters()}, fresh], _LEARNING_RATE
        )
        with torch.random.fork_rng():
            torch.manual_seed(0)
            self.train()
            for step, batch in enumerate(order.tolist(), 1):
                optimiser.zero_grad()
                by_length = np.array(sorted(batch, key=lambda row: len(windows[row].ids)))
                for rows in by_length.reshape(-1, size).tolist():
                    part = [windows[row] for row in rows]
                    ids, originals = self.masked(part, [hidden[row] for row in rows], random)
                    torch.autograd.backward(self._loss(part, ids, originals, labels[rows]))
                optimiser.step()
                progress("Fine-tuning", step, steps)
        self.eval()

    def masked(
        self, windows: Sequence[Window], hidden: Sequence[Mask], random: np.random.Generator
    ) -> tuple[Ints, Ints]:
        """Wordpieces with the rules' words and a random tenth hidden as in BERT, and what was."""
        ids, _ = self.reader.padded([window.ids for window in windows])
        chosen = np.zeros(ids.shape, bool)
        for row, (window, of_rules) in enumerate(zip(windows, hidden, strict=True)):
            chosen[row, window.text_places] = of_rules | (
                random.random(len(of_rules)) < _RANDOM_SHARE
            )
        fate = random.random(ids.shape)
        noise = random.integers(self.language_model.config.vocab_size, size=ids.shape)
        changed = np.select([fate < 0.8, fate < 0.9], [np.array(self.reader.mask_id), noise], ids)
        return np.where(chosen, changed, ids), np.where(chosen, ids, _NOT_MASKED)

    @torch.no_grad()
    def read(self, texts: Sequence[str], progress: Progress = silent) -> Snippets:
        found, size = [], _AT_ONCE[self.reader.device]
        for start in range(0, len(texts), size):
            windows = self.windows(texts[start : start + size])
            found.append(self._select(windows, self._states(windows)))
            progress("Predicting", start + len(windows), len(texts))
        attention, logits = (torch.cat(parts).cpu() for parts in zip(*found, strict=True))
        return Snippets(attention.numpy(), logits.softmax(dim=1).numpy())

    def _loss(
        self, windows: Sequence[Window], ids: Ints, originals: Ints, labels: Floats
    ) -> torch.Tensor:
        output = self.language_model(
            input_ids=self._tensor(ids),
            attention_mask=self._tensor(self.reader.padded([window.ids for window in windows])[1]),
            labels=self._tensor(originals),
            output_hidden_states=True,
        )
        _, logits = self._select(windows, _text_states(output.hidden_states[-1], windows))
        by_class = torch.nn.functional.cross_entropy(logits, self._tensor(labels))
        loss: torch.Tensor = (
            by_class + output.loss if (originals != _NOT_MASKED).any() else by_class
        )
        return loss

    def _states(self, windows: Sequence[Window]) -> torch.Tensor:
        ids, mask = map(self._tensor, self.reader.padded([window.ids for window in windows]))
        output = self.language_model.base_model(input_ids=ids, attention_mask=mask)
        return _text_states(output.last_hidden_state, windows)

    def _select(
        self, windows: Sequence[Window], states: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        lengths = self._tensor(np.array([len(window.text_places) for window in windows]))
        return self.selector.forward(states - self.centre, lengths)

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.reader.device)


def _text_states(states: torch.Tensor, windows: Sequence[Window]) -> torch.Tensor:
    return torch.cat([states[row, window.text_places] for row, window in enumerate(windows)])
