"""The learning curve, as coordinates for an SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from regal_backend.store import CurvePoint

LEFT, RIGHT, TOP, BOTTOM = 44, 510, 10, 190


@dataclass(frozen=True)
class Curve:
    points: list[tuple[float, float, CurvePoint]]
    band: list[tuple[float, float]]
    levels: list[tuple[float, str]]
    ends: tuple[int, int]
    """The fewest and the most answers."""

    @classmethod
    def of(cls, history: Sequence[CurvePoint]) -> Curve:
        by_answers = {point.decisions + point.annotations: point for point in history}
        steps, first, last = sorted(by_answers.items()), min(by_answers), max(by_answers)
        floor = min(0.9, math.floor(10 * min(p.quality.interval[0] for _, p in steps)) / 10)

        def x(answers: int) -> float:
            share = (answers - first) / (last - first) if last > first else 0.5
            return round(LEFT + (RIGHT - LEFT) * share, 1)

        def y(value: float) -> float:
            return round(BOTTOM - (BOTTOM - TOP) * (value - floor) / (1 - floor), 1)

        low, high = ([(x(n), y(p.quality.interval[side])) for n, p in steps] for side in (0, 1))
        return cls(
            [(x(n), y(point.quality.value), point) for n, point in steps],
            low + high[::-1],
            [(y(level), f"{level:.0%}") for level in (floor, (1 + floor) / 2, 1)],
            (first, last),
        )
