"""The SnippetSelector of the REGAL paper: class-wise attention over frozen token states."""

from dataclasses import dataclass

import numpy as np
import torch

from regal_core.arrays import Floats, Ints, boundaries
from regal_core.machine import one_thread

_ATTENTION_WIDTH = 64
_BATCH_DOCUMENTS = 32
_STEPS = 200
_LEARNING_RATE = 4e-3
_WEIGHT_DECAY = 0.05


@dataclass(frozen=True)
class Snippets:
    attention: Floats
    """Tokens by classes. Each class's attention sums to one over a document."""
    probabilities: Floats
    """Documents by classes."""


class SnippetSelector(torch.nn.Module):
    """Documents are laid end to end, so no work is spent on padding."""

    def __init__(self, width: int, class_count: int, generator: torch.Generator) -> None:
        super().__init__()
        self.w1 = torch.nn.Parameter(
            torch.randn(width, _ATTENTION_WIDTH, generator=generator) / width**0.5
        )
        self.w2 = torch.nn.Parameter(torch.zeros(_ATTENTION_WIDTH, class_count))
        self.wp = torch.nn.Parameter(torch.zeros(width, class_count))
        self.bias = torch.nn.Parameter(torch.zeros(class_count))

    def forward(
        self, states: torch.Tensor, lengths: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Attention, and each document's class logits."""
        document = torch.repeat_interleave(lengths)
        per_document = states.new_zeros(len(lengths), len(self.bias))
        # Equation 2, normalised over each document's tokens.
        scores = (torch.tanh(states @ self.w1) @ self.w2).clamp(-30, 30).exp()
        attention = scores / per_document.index_add(0, document, scores)[document]
        # Equations 3 and 5. Projecting before the sum gives the same logits without
        # a document vector for every class.
        logits = per_document.index_add(0, document, attention * (states @ self.wp))
        return attention, logits + self.bias

    @staticmethod
    def document_embedding(
        states: torch.Tensor, attention: torch.Tensor, class_weights: torch.Tensor
    ) -> torch.Tensor:
        """Equation 4 for one document: its class-specific vectors, mixed by class weight."""
        return class_weights @ (attention.T @ states)


@one_thread()
def select_snippets(states: Floats, lengths: Ints, soft_labels: Floats) -> Snippets:
    """Train a selector on soft labels (equation 7) and read its attention on the same documents.

    The documents must be in random order, since a batch is a run of neighbours.
    """
    generator = torch.Generator().manual_seed(0)
    tokens, sizes = torch.from_numpy(states), torch.from_numpy(lengths)
    spread, centre = torch.std_mean(tokens[:: max(1, len(tokens) // 5000)].float(), 0, correction=0)
    edges = boundaries(lengths)
    # Each class gets the same total weight, so that rare classes get phrases too.
    weighted = soft_labels / np.maximum(soft_labels.mean(axis=0), 1e-3) / soft_labels.shape[1]
    targets = torch.from_numpy(weighted).float()
    selector = SnippetSelector(states.shape[1], soft_labels.shape[1], generator)

    def run(first: int) -> tuple[torch.Tensor, torch.Tensor]:
        last = min(first + _BATCH_DOCUMENTS, len(lengths))
        batch = tokens[edges[first] : edges[last]].sub(centre).div_(spread + 1e-6)
        return selector.forward(batch, sizes[first:last])

    firsts = range(0, len(lengths), _BATCH_DOCUMENTS)
    optimiser = torch.optim.AdamW(
        selector.parameters(), lr=_LEARNING_RATE, weight_decay=_WEIGHT_DECAY
    )
    for step in range(_STEPS):
        first = firsts[step % len(firsts)]
        _, logits = run(first)
        loss = torch.nn.functional.cross_entropy(logits, targets[first : first + len(logits)])
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()

    with torch.no_grad():
        attention, all_logits = zip(*map(run, firsts), strict=True)
    return Snippets(torch.cat(attention).numpy(), torch.cat(all_logits).softmax(dim=1).numpy())
