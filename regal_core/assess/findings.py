"""What an assessment finds, as plain values that can be stored and shown."""

from typing import Any, Literal

from pydantic import BaseModel

MIN_ANNOTATIONS = 30
"""With fewer, an interval would span too much to say anything."""
NO_LABEL = "(none)"

Measure = Literal["accuracy", "f1"]


class Figure(BaseModel):
    value: float
    interval: tuple[float, float]
    """It holds the true value nine times in ten."""

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.value:.1%} (90% interval {low:.1%} to {high:.1%})"


class LabelFindings(BaseModel):
    label: str
    documents: int
    """That have the label, from people or from the model."""
    annotated: int
    rules: int
    f1: Figure | None


class RuleFindings(BaseModel):
    query: str
    label: str
    documents: int
    coverage: float
    overlap: float
    conflict: float
    """Both are shares of its own matches."""
    agreeing: int
    annotated: int
    weight: float
    """In log-odds."""
    sole: int
    """Matches that would have no vote without it."""
    decisive: int
    """Matches that the other rules would give another label."""

    @property
    def precision(self) -> float | None:
        return self.agreeing / self.annotated if self.annotated else None

    def __str__(self) -> str:
        checked = f"right on {self.agreeing:,} of {self.annotated:,} annotated matches"
        return (
            f"Covers {self.coverage:.1%}, overlap {self.overlap:.0%}, conflict {self.conflict:.0%}"
            f", {checked if self.annotated else 'no annotated match'}, weight {self.weight:.1f}. "
            f"Without it, matches with no vote: {self.sole:,}; with another: {self.decisive:,}."
        )


class Suspect(BaseModel):
    id: int
    annotated: str
    predicted: str
    disbelief: float


class Prefills(BaseModel):
    shown: int = 0
    unchanged: int = 0


class Assessment(BaseModel):
    """Documents are named by their ids, which for a file are its rows, counted from 0."""

    measure: Measure
    quality: Figure | None
    annotations: int
    blind_annotations: int
    """Those made without a prefill, which alone are scored."""
    decisions: int
    prefills: Prefills
    labels: list[LabelFindings]
    confusion: list[tuple[str, str, int]]
    """Annotated label, predicted label, count."""
    rules: list[RuleFindings]
    suspects: list[Suspect]
    conflicts: list[int]
    novel: list[int]
    held_out: dict[int, Any]
    """For the blind annotations: the result of a model that had not seen them."""

    @property
    def measure_name(self) -> str:
        return "Accuracy" if self.measure == "accuracy" else "F1"

    @property
    def headline(self) -> str:
        count = f"{self.blind_annotations:,} annotations made without a prefill"
        if self.quality:
            return f"{self.measure_name} {self.quality}, from {count}."
        if self.blind_annotations < MIN_ANNOTATIONS:
            return f"Too few annotations for a figure: {count}, of the {MIN_ANNOTATIONS} needed."
        return f"No figure: the {count} miss too much of the corpus. Annotate some at random."

    @property
    def on_prefills(self) -> str | None:
        shown, unchanged = self.prefills.shown, self.prefills.unchanged
        if not shown:
            return None
        return f"{unchanged:,} of {shown:,} prefills ({unchanged / shown:.0%}) were left unchanged."
