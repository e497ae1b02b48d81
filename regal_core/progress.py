"""How long work reports to whoever started it."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with a step's name, the units done and the units in all."""


def silent(step: str, done: int, total: int) -> None:
    """Report nothing."""
