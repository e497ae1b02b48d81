"""Every classification set in a folder, beside the baselines: python benchmarks/accuracy.py DIR

Writes its tables into docs/benchmarks.md, and the learning curves into docs/curves.png.
"""

import warnings
from dataclasses import fields
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

from baselines import Baselines
from regal_backend.settings import Settings
from regal_core.assess.labelled_set import LabelledSet
from regal_core.assess.metrics import class_numbers, macro_f1
from regal_core.assess.reviewer import Reviewer, RuleTable, shared_accuracy
from regal_core.assess.simulation import Plan, simulate
from regal_core.corpus.readers import read_table
from regal_core.denoise.denoisers import denoise, new_denoisers
from regal_core.denoise.label_matrix import ABSTAIN, LabelMatrix
from regal_core.documents import Documents
from regal_core.kinds.protocol import Supervision
from regal_core.round import run_round
from regal_core.rules.matcher import Matcher
from report import SetResult, write_report
from running import classification_sets, process_pool, read_arguments

_SCORED_BY_ACCURACY = ("agnews", "imdb", "yelp", "banking77", "thucnews_zh")
_MANY_CLASSES = 50
_BATCH = 20
_RESAMPLES = 400


def open_set(folder: Path, hold_out: bool):
    data = LabelledSet.read(folder, hold_out=hold_out)
    return data, Documents(data.train, Settings.load().encodings)


def run_set(folder: Path, runs: int, hold_out: bool) -> SetResult:
    warnings.simplefilter("ignore")
    data, documents = open_set(folder, hold_out)
    baselines, truth = Baselines(data, documents), class_numbers(data.scored_truth, data.labels)
    reviewer = Reviewer(Matcher(data.train), data.train_truth, data.labels)
    by_accuracy = folder.name in _SCORED_BY_ACCURACY
    annotations = 200 if len(data.labels) > _MANY_CLASSES else 100

    def score(predicted, rows=slice(None)) -> float:
        pair = predicted[rows], truth[rows]
        return 100 * (float(np.mean(pair[0] == pair[1])) if by_accuracy else macro_f1(*pair))

    result = SetResult(folder.name, "accuracy" if by_accuracy else "macro-F1")
    curves = []
    for seed in range(runs):
        points = list(simulate(data, documents, Plan(100, annotations, _BATCH, seed=seed)))
        decided = [point for point in points if not point.annotations][-1]
        *_, careless = simulate(data, documents, Plan(100, 0, _BATCH, careless=True, seed=seed))
        # A review that ran out of questions keeps its last model for the rest of the decisions.
        steps = [(n, 0) for n in range(0, 101, _BATCH)]
        steps += [(100, n) for n in range(_BATCH, annotations + 1, _BATCH)]
        reached = [
            [p for p in points if p.decisions <= d and p.annotations <= a][-1] for d, a in steps
        ]
        curves.append([class_numbers(point.results, data.labels) for point in reached])
        verdicts = decided.verdicts
        by_label = [[v.accepted for v in verdicts if v.label == label] for label in data.labels]
        result.add(
            seeds=score(curves[-1][0]),
            decisions=score(class_numbers(decided.results, data.labels)),
            annotations=score(curves[-1][-1]),
            careless=score(class_numbers(careless.results, data.labels)),
            snorkel=score(baselines.snorkel_tfidf(baselines.rule_matrix(data.seeds + verdicts))),
            active=score(baselines.active_learning(100 + annotations, seed)),
            asked=len(verdicts),
            accepted=100 * np.mean([np.mean(answers) for answers in by_label if answers]),
            calibration=points[-1].figures["calibration_error"],
            **{column.name: decided.figures[column.name] for column in fields(RuleTable)},
        )
        result.precisions["REGAL"] += [reviewer.precision(v) for v in verdicts if v.accepted]
        for name, method in {"IWS": baselines.iws, "Snuba": baselines.snuba}.items():
            if len(data.labels) == 2:
                predicted, precisions = method(100, seed)
                result.add(**{name: score(predicted)})
                result.precisions[name] += list(precisions)

    every = {row: reviewer.annotate(row) for row in range(len(data.train))}
    model = run_round(documents, Supervision(data.labels, [], every)).model
    result.add(every=score(model.probabilities(data.scored, documents.cache).argmax(axis=1)))

    def mean_curve(rows):
        return np.mean(
            [[score(predicted, rows) for predicted in curve] for curve in curves], axis=0
        )

    result.steps, result.curve = [sum(step) for step in steps], mean_curve(slice(None))
    resamples = np.random.default_rng(0).integers(len(truth), size=(_RESAMPLES, len(truth)))
    result.resampled_curves = np.array([mean_curve(rows) for rows in resamples])
    print(folder.name, {key: round(result.mean(key), 2) for key in result.values}, flush=True)
    return result


def run_votes(folder: Path) -> dict[str, float]:
    """Each denoiser sees the published votes of all rows, and is scored on covered test rows."""
    train, test = (read_table(folder / f"{part}.jsonl.gz").records for part in ("train", "test"))
    votes = np.array([row["weak_labels"] for row in train + test])
    _, truth = np.unique([row["label"] for row in test], return_inverse=True)
    # A published rule can vote either way, which makes it two of ours.
    columns, classes = np.hstack([votes == 0, votes == 1]), np.repeat([0, 1], votes.shape[1])
    used = np.flatnonzero(columns.any(axis=0))
    matches = sparse.csc_array(columns[:, used].astype(np.float32))
    matrix = LabelMatrix(matches, classes[used], np.full(len(votes), ABSTAIN), 2, used.tolist())
    scores = {}
    for name, denoiser in new_denoisers().items():
        soft = denoise(matrix, denoiser)[len(train) :]
        scores[name] = 100 * shared_accuracy(soft[soft.any(axis=1)], truth[soft.any(axis=1)])
    return scores


def main() -> None:
    arguments = read_arguments(__doc__)
    sets, voted = classification_sets(arguments.folder), sorted(arguments.folder.glob("wrench_*"))

    with process_pool() as pool:
        work = partial(run_set, runs=arguments.runs, hold_out=arguments.hold_out)
        results = sorted(pool.map(work, sets), key=lambda result: result.name)
        if not arguments.hold_out:
            votes = dict(
                zip((folder.name for folder in voted), pool.map(run_votes, voted), strict=True)
            )
            write_report(results, votes)


if __name__ == "__main__":
    main()
