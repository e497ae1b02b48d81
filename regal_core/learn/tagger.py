"""The tagger: a small network that scores every span from the encoder's frozen token states."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from regal_core.arrays import Floats
from regal_core.encoder.token_states import SHAPES
from regal_core.learn.lattice import IMPOSSIBLE, Passages
from regal_core.machine import one_thread

States = NDArray[np.int8]
Lesson = tuple[States, Passages, Callable[[Floats], Floats]]
"""A batch, with the function from its scores to the slope of its loss."""

_HIDDEN = 64
_DROPOUT = 0.6
_SHAPE_SCALE = 3
_LEARNING_RATE = 0.025
_HIDDEN_LEARNING_RATE = 0.004
_CONTEXT_TOKENS = 8
_CONTEXT_WEIGHT = 6.0
_LENGTH_WEIGHT = 0.3
_FIRST_SCORE = -2.5


class Tagger(torch.nn.Module):
    """A span's score sums those of its start, its end and each word inside.

    Each has a part that all classes share, so that they learn together where spans lie. The class
    also depends on the words around, which is where a sentiment stands.
    """

    def __init__(self, width: int, class_count: int, longest: int) -> None:
        super().__init__()
        self.longest, heads = longest, class_count + 1
        start = torch.rand(width, _HIDDEN, generator=torch.Generator().manual_seed(0)) * 2 - 1
        self.hidden = torch.nn.Parameter(start * width**-0.5)
        self.direct = torch.nn.Parameter(torch.zeros(width, 6 * heads))
        self.deep = torch.nn.Parameter(torch.zeros(3 * _HIDDEN, 3 * heads))
        self.by_length = torch.nn.Parameter(torch.zeros(longest, heads))
        self.centre = torch.nn.Parameter(torch.zeros(width), requires_grad=False)
        self.scale = torch.nn.Parameter(torch.ones(width), requires_grad=False)

    def scores(self, states: States, passages: Passages) -> Floats:
        with torch.no_grad(), one_thread():
            return self.forward(self._inputs(states), passages).numpy()

    def learn(self, sample: States, steps: int, lessons: Callable[[], list[Lesson]]) -> None:
        spread, centre = torch.std_mean(torch.from_numpy(sample).float(), 0, correction=0)
        self.centre[:-SHAPES] = centre[:-SHAPES]
        self.scale[:-SHAPES] = 1 / (spread[:-SHAPES].square().mean().sqrt() + 1e-3)
        self.scale[-SHAPES:] = _SHAPE_SCALE
        groups: list[dict[str, Any]] = [
            {"params": [self.direct, self.deep, self.by_length]},
            {"params": [self.hidden], "lr": _HIDDEN_LEARNING_RATE},
        ]
        optimiser = torch.optim.Adam(groups, _LEARNING_RATE, betas=(0.9, 0.99))
        slowing = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda n: min(1, 2 - 2 * n / steps))
        random = np.random.default_rng(0)
        noise = torch.empty(0)
        with one_thread():
            for _ in range(steps):
                optimiser.zero_grad()
                for states, passages, slope in lessons():
                    # Drawing dropout afresh would cost as much as the step, so a stretch is reused.
                    if len(noise) < 2 * states.size:
                        kept = random.random(3 * states.size, np.float32) > _DROPOUT
                        noise = torch.from_numpy(kept) / (1 - _DROPOUT)
                    mask = noise[random.integers(states.size) :][: states.size].view(states.shape)
                    scores = self.forward(self._inputs(states).mul_(mask), passages)
                    torch.autograd.backward(
                        scores, torch.from_numpy(slope(scores.detach().numpy()))
                    )
                optimiser.step()
                slowing.step()

    def _inputs(self, states: States) -> torch.Tensor:
        return torch.from_numpy(states).float().sub_(self.centre).mul_(self.scale)

    def forward(self, inputs: torch.Tensor, passages: Passages) -> torch.Tensor:
        size, width = inputs.shape
        room = torch.from_numpy(passages.room)[:, None]

        def before(values: torch.Tensor) -> torch.Tensor:
            return (values * (room > 1)).roll(1, 0)

        def after(values: torch.Tensor) -> torch.Tensor:
            return values.roll(-1, 0) * (room > 1)

        own = (inputs @ self.direct * width**-0.5).view(size, 6, -1).unbind(1)
        hidden = (inputs @ self.hidden).relu()
        window = torch.cat([hidden, before(hidden), after(hidden)], dim=1)
        deep = (window @ self.deep * _HIDDEN**-0.5).view(size, 3, -1).unbind(1)
        start = _by_class(own[0] + before(own[1]) / 2 + deep[0])
        end = _by_class(own[2] + after(own[3]) / 2 + deep[1])
        inside = _by_class(own[4] + deep[2])
        classes = inside.shape[1]
        if classes > 1:
            context = _nearby(own[5][:, 1:], passages)
            start = start + _CONTEXT_WEIGHT * (context - context.mean(dim=1, keepdim=True))

        totals = inside.cumsum(dim=0)
        ends = torch.cat([end + totals, torch.zeros(self.longest - 1, classes)])
        lengths = torch.arange(self.longest)
        prior = _FIRST_SCORE - np.log(classes) - lengths[:, None]
        scores: torch.Tensor = (
            (start + inside - totals)[:, None]
            + ends.unfold(0, self.longest, 1).transpose(1, 2)
            + (_LENGTH_WEIGHT * _by_class(self.by_length) + prior)
        )
        return scores.masked_fill((lengths >= room)[:, :, None], 2 * IMPOSSIBLE)


def _by_class(heads: torch.Tensor) -> torch.Tensor:
    return heads[:, :1] + heads[:, 1:]


def _nearby(values: torch.Tensor, passages: Passages) -> torch.Tensor:
    """The mean over each token's passage, with nearer tokens counting more."""
    filled = torch.from_numpy(passages.filled)
    steps = torch.arange(filled.shape[1])
    nearness = (-(steps - steps[:, None]).abs() / _CONTEXT_TOKENS).exp()
    stacked = torch.zeros(*filled.shape, values.shape[1]).index_put((filled,), values)
    return (nearness @ stacked)[filled] / (filled.float() @ nearness)[filled][:, None]
