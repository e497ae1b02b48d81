"""REGAL as a library. `regal_core.round.run_round` trains, and `load_model` opens what it saved."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from regal_core.estimator import RegalClassifier
    from regal_core.saved_model import load_model

__all__ = ["RegalClassifier", "load_model"]

_HOMES = {"RegalClassifier": "estimator", "load_model": "saved_model"}


def __getattr__(name: str) -> Any:
    # On demand, so that `regal --help` does not wait for numpy.
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"regal_core.{_HOMES[name]}"), name)
