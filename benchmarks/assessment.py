"""Whether the 90% interval holds, and suspects are wrong: python benchmarks/assessment.py DIR

Each run draws an audit sample, and annotates as the label stream orders it. The tired annotator
confirms a third of the wrong prefills. Writes its tables into docs/benchmarks.md.
"""

from functools import partial
from pathlib import Path

import numpy as np

from regal_backend.audit import compute_audit_share
from regal_backend.settings import Settings
from regal_core.assess.assessment import Circumstances, assess
from regal_core.assess.labelled_set import LabelledSet
from regal_core.documents import Documents
from regal_core.kinds.protocol import Supervision
from regal_core.round import run_round
from report import replace_section, table
from running import classification_sets, process_pool, read_arguments

_ANNOTATIONS = 200
_BATCH = 50
_CONFIRMED = 1 / 3
_FLIPPED = 0.05
_CHECKED = 1000
_SUSPECT_SETS = ("agnews", "yelp")


def annotate(data: LabelledSet, documents: Documents, seed: int, is_tired: bool):
    """Returns the last round, and which annotations were prefilled."""
    random, truth = np.random.default_rng([seed, is_tired]), data.train_truth
    lots = np.where(documents.corpus.has_text, random.random(len(truth)), 1)
    is_audited = lots < compute_audit_share(Settings.load().audit_share, range(len(truth)), 0)
    audits, annotations, prefills = np.argsort(lots)[: is_audited.sum()].tolist(), {}, {}
    while True:
        said = Supervision(data.labels, data.seeds, dict(annotations))
        outcome = run_round(documents, said, to_annotate=_BATCH)
        if len(annotations) >= _ANNOTATIONS:
            return outcome, prefills
        for row in [row for row in outcome.to_annotate if not is_audited[row]][: _BATCH // 2]:
            shown = outcome.predictions[row].result
            annotations[row] = shown if is_tired and random.random() < _CONFIRMED else truth[row]
            prefills[row] = "unchanged" if annotations[row] == shown else "changed"
        unread = [row for row in audits if row not in annotations]
        annotations |= {row: truth[row] for row in unread[: _BATCH - len(annotations) % _BATCH]}


def interval_run(data: LabelledSet, documents: Documents, seed: int, is_tired: bool):
    """Whether the interval holds the accuracy on the unannotated rows, its half, and its error."""
    outcome, prefills = annotate(data, documents, seed, is_tired)
    pairs = zip(outcome.predictions, data.train_truth, strict=True)
    true = np.mean([item.result == label for item, label in pairs if item.source != "human"])
    quality = assess(documents, outcome, Circumstances(prefills)).quality
    low, high = quality.interval
    return low <= true <= high, (high - low) / 2, quality.value - true


def suspect_run(data: LabelledSet, documents: Documents, seed: int):
    """Of the listed suspects, of the first ten, and of the flips: the share that are both."""
    random = np.random.default_rng([seed, 2])
    rows = random.choice(len(data.train), _CHECKED, replace=False).tolist()
    annotations, flipped = (
        {row: data.train_truth[row] for row in rows},
        rows[: int(_FLIPPED * _CHECKED)],
    )
    for row in flipped:
        annotations[row] = str(random.choice([n for n in data.labels if n != annotations[row]]))
    outcome = run_round(documents, Supervision(data.labels, data.seeds, annotations))
    hits = [item.id in flipped for item in assess(documents, outcome).suspects]
    return len(hits), np.mean(hits), np.mean(hits[:10]), sum(hits) / len(flipped)


def run_set(folder: Path, runs: int, first_seed: int):
    data = LabelledSet.read(folder)
    documents, seeds = (
        Documents(data.train, Settings.load().encodings),
        range(first_seed, first_seed + runs),
    )
    intervals = [
        [interval_run(data, documents, n, tired) for n in seeds] for tired in (False, True)
    ]
    suspects = [suspect_run(data, documents, n) for n in seeds if folder.name in _SUSPECT_SETS]
    print(folder.name, np.mean(intervals, axis=1).round(3).tolist(), flush=True)
    return np.array(intervals, float), suspects


def main() -> None:
    arguments = read_arguments(__doc__)
    sets = sorted(classification_sets(arguments.folder))
    # Tuning uses other draws than those that are reported.
    work = partial(run_set, runs=arguments.runs, first_seed=0 if arguments.hold_out else 100)
    with process_pool() as pool:
        found = dict(zip((folder.name for folder in sets), pool.map(work, sets), strict=True))
    runs = {name: intervals for name, (intervals, _) in found.items()}
    runs["**All**"] = np.concatenate(list(runs.values()), axis=1)
    columns = ["Holds, %", "± points", "Bias"]
    intervals = table(
        ["Set", "Runs", *columns, *(f"Tired: {name.lower()}" for name in columns)],
        [
            [name, str(own.shape[1]), *(f"{100 * v:.1f}" for v in own.mean(axis=1).ravel())]
            for name, own in runs.items()
        ],
    )
    means = {name: np.mean(own, axis=0) for name, (_, own) in found.items() if own}
    suspects = table(
        ["Set", "Listed", "Flipped, %", "Of the first ten, %", "Flips found, %"],
        [[n, f"{m[0]:.0f}", *(f"{100 * v:.0f}" for v in m[1:])] for n, m in means.items()],
    )
    print(intervals, suspects, sep="\n\n")
    if not arguments.hold_out:
        replace_section("intervals", intervals)
        replace_section("suspects", suspects)


if __name__ == "__main__":
    main()
