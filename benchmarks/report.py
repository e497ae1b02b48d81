"""The tables and the plot of `accuracy.py`."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import mannwhitneyu

DOCS = Path(__file__).parent.parent / "docs"


@dataclass
class SetResult:
    name: str
    metric: str
    values: dict = field(default_factory=lambda: defaultdict(list))
    precisions: dict = field(default_factory=lambda: defaultdict(list))
    steps: list = field(default_factory=list)
    curve: np.ndarray | None = None
    resampled_curves: np.ndarray | None = None

    def add(self, **values):
        for key, value in values.items():
            self.values[key].append(value)

    def mean(self, key) -> float:
        return float(np.mean(self.values[key]))

    def cell(self, key, scale=1, digits=1) -> str:
        return f"{scale * self.mean(key):.{digits}f}" if key in self.values else "–"

    def worst_fall(self) -> str:
        """The largest fall from an earlier point, marked if any fall is beyond the bootstrap."""
        earlier, later = np.triu_indices(len(self.curve), 1)
        falls = self.resampled_curves[:, earlier] - self.resampled_curves[:, later]
        is_real = (np.percentile(falls, 2.5, axis=0) > 0).any()
        return f"{max(0, (self.curve[earlier] - self.curve[later]).max()):.1f}" + " †" * int(
            is_real
        )


def table(header, rows) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def write_report(results: list[SetResult], votes: dict[str, dict[str, float]]) -> None:
    ours = {"seeds": "Seeds", "decisions": "+ 100 decisions", "annotations": "+ annotations"}
    theirs = {"every": "Every label", "active": "Active learning", "snorkel": "Snorkel + TF-IDF"}
    columns = ours | theirs | {"IWS": "IWS", "Snuba": "Snuba"}
    shares = ("rule_accuracy", "rule_coverage", "coverage", "label_accuracy", "label_auc")
    binary = [result for result in results if "IWS" in result.values]
    tables = {
        "accuracy": table(
            ["Set", "Measure", *columns.values()],
            [[r.name, r.metric, *map(r.cell, columns)] for r in results],
        ),
        "review": table(
            ["Set", "Asked", "Accepted, %", "Careless reviewer", "Worst fall", "Calibration error"],
            [
                [
                    *(r.name, r.cell("asked", digits=0), r.cell("accepted", digits=0)),
                    f"{r.mean('careless') - r.mean('decisions'):+.1f}",
                    *(r.worst_fall(), r.cell("calibration", digits=3)),
                ]
                for r in results
            ],
        ),
        "rules": table(
            ["Set", "Rules", "Rule accuracy", "Rule coverage", "Coverage", "Label accuracy", "AUC"],
            [
                [r.name, r.cell("rules", digits=0), *(r.cell(key, 100) for key in shares)]
                for r in results
            ],
        ),
        "rivals": table(
            ["Set", "REGAL", "IWS", "Snuba", "p, REGAL and IWS"],
            [[r.name, *_rule_accuracies(r), _p_value(r, len(binary))] for r in binary],
        ),
        "votes": table(
            ["Set", *(f"`{name}`" for name in next(iter(votes.values()), {}))],
            [
                [name, *(f"{value:.1f}" for value in found.values())]
                for name, found in votes.items()
            ],
        ),
    }
    for name, text in tables.items():
        replace_section(name, text)
    _plot(results)


def replace_section(name: str, text: str) -> None:
    page = DOCS / "benchmarks.md"
    section = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    page.write_text(section.sub(lambda _: f"{text}\n", page.read_text("utf-8"), count=1), "utf-8")


def _rule_accuracies(result: SetResult) -> list[str]:
    runs = len(result.values["IWS"])
    return [f"{100 * np.mean(p):.1f} ({len(p) / runs:.0f})" for p in result.precisions.values()]


def _p_value(result: SetResult, comparisons: int) -> str:
    # A rule that several runs found is one observation.
    ours, theirs = (np.unique(result.precisions[name]) for name in ("REGAL", "IWS"))
    return f"{min(1, comparisons * mannwhitneyu(ours, theirs).pvalue):.2g}"


def _plot(results: list[SetResult]) -> None:
    figure = Figure((13, 5.5), layout="constrained")
    for place, result in enumerate(results, 1):
        axes = figure.add_subplot(2, -(-len(results) // 2), place)
        axes.plot(result.steps, result.curve, marker=".", label="REGAL")
        axes.axhline(result.mean("every"), color="gray", linestyle="--", label="Every label")
        axes.plot(result.steps[-1], result.mean("active"), "s", label="Active learning")
        axes.axvline(100, color="lightgray", zorder=0)
        axes.set_title(f"{result.name}, {result.metric}", fontsize=10)
    figure.supxlabel("Answers: 100 rule decisions, then annotations")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(DOCS / "curves.png", dpi=90)
