"""Spans, multi-label and answers: accuracy by stage of the review, and the time of a round."""

import time
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from regal_backend.resources import EXAMPLES
from regal_backend.settings import Settings
from regal_core.assess.labelled_set import LabelledSet
from regal_core.assess.metrics import answer_figures, calibration_error, micro_figures
from regal_core.assess.simulation import Plan, simulate
from regal_core.claims import claims
from regal_core.documents import Documents
from regal_core.kinds.protocol import Supervision
from regal_core.kinds.span_results import by_row
from regal_core.learn.answer_ranking import family, readers_best
from regal_core.round import apply_rules, run_round
from regal_core.rules.rules_file import parse_rule_set
from report import replace_section, table
from running import process_pool, read_arguments

SPAN_SETS = [
    ("semeval14_laptops", "terms", 200),
    ("semeval14_laptops", "terms with polarity", 200),
    ("ncbi_disease", "", 50),
    ("mit_restaurant", "", 200),
]
MIN_SCORE = 0.9
DATES = r"""
program: times
| #import::"dates"
| time() <- date().
| time() <- year().
| time() <- year(), "and" OR "to" OR "–" OR "-", year().
| time() <- ("early" OR "mid" OR "late")?, #regex("\b\d{3}0s\b|\b\d\d?(?:st|nd|rd|th) century\b").
program:times => answer
"""
COUNTS = r"""
program: counts
| number() <- #regex("\b\d[\d,.]*\b").
| number() <- #regex("\b(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve)\b").
| count() <- number(), ("thousand" OR "million" OR "billion")?.
program:counts => answer
"""
FAMILIES = {
    "Counts": (COUNTS, ["how many"]),
    "Dates": (DATES, ["when", "what year", "what century", "what decade", "what date"]),
}


def read(folder: Path, hold_out: bool) -> tuple[LabelledSet, Documents]:
    data = LabelledSet.read(folder, hold_out=hold_out)
    return data, Documents(data.train, Settings.load().encodings)


def stages(data, documents, plan: Plan, runs: int) -> list[str]:
    """Mean F1 at the start, after the decisions and at the end, and the share accepted."""
    found = []
    for seed in range(runs):
        points = list(simulate(data, documents, replace(plan, seed=seed)))
        decided = [points[0], *(point for point in points if not point.annotations)][-1]
        accepted = np.mean([rule.accepted for rule in decided.verdicts] or [0])
        found.append([*(p.figures["f1"] for p in (points[0], decided, points[-1])), accepted])
    return [percent(value) for value in np.mean(found, axis=0)]


def percent(value: float) -> str:
    return f"{100 * value:.1f}"


def span_row(job, root: Path, hold_out: bool, runs: int) -> list[str]:
    name, variant, count = job
    bare, documents = read(root / name, hold_out)
    bare = bare.with_one_label() if variant == "terms" else bare
    data = bare.with_dictionary(100)
    scored = Documents(data.scored, documents.folder)
    matched = apply_rules(scored, Supervision(data.labels, data.seeds), kind="spans")
    plain = micro_figures([item.result for item in matched], data.scored_truth)["f1"]
    *both, accepted = stages(data, documents, Plan(100, count, batch=25), runs)
    alone = stages(bare, documents, Plan(0, count, batch=25), runs)[2]
    title = f"{name}, {variant}" if variant else name
    return [title, percent(plain), *both[:2], f"{both[2]} ({count})", alone, accepted]


def measure_span_scores(job, root: Path, hold_out: bool) -> list[list[str]]:
    """Compare rows' scores with whether they are exactly right, at three stages of supervision."""
    name, variant, annotation_count = job
    data, documents = read(root / name, hold_out)
    data = data.with_one_label() if variant == "terms" else data
    dictionary = data.with_dictionary(100).seeds
    rule_counts, three_terms = Counter(), []
    for rule in data.with_dictionary(2000).seeds:
        rule_counts[rule.label] += 1
        if rule_counts[rule.label] <= 3:
            three_terms.append(rule)
    annotated_rows = np.random.default_rng(0).permutation(len(data.train))[:annotation_count]
    annotations = {row: data.train_truth[row] for row in annotated_rows.tolist()}
    supervisions = {
        "3 terms a label": Supervision(data.labels, three_terms),
        "Dictionary": Supervision(data.labels, dictionary),
        f"+ {annotation_count} annotations": Supervision(data.labels, dictionary, annotations),
    }
    table_rows = []
    for stage, supervision in supervisions.items():
        model = run_round(documents, supervision, kind="spans").model
        predictions = model.predict(data.scored, documents.cache)
        scores = np.array([prediction.score for prediction in predictions])
        pairs = zip(predictions, data.scored_truth, strict=True)
        is_right = np.array([claims(item.result) == claims(truth) for item, truth in pairs])
        is_kept = scores >= MIN_SCORE
        table_rows.append(
            [
                f"{name}, {variant}" if variant else name,
                stage,
                percent(is_right.mean()),
                percent(scores.mean()),
                f"{calibration_error(scores, is_right):.3f}",
                f"{is_kept.sum():,} of {len(scores):,}",
                percent(is_right[is_kept].mean()) if is_kept.any() else "–",
            ]
        )
    return table_rows


def multilabel_rows(root: Path, hold_out: bool, runs: int) -> list[list[str]]:
    data, documents = read(root / "goemotions", hold_out)
    return [["goemotions", *stages(data, documents, Plan(100, 500, batch=50), runs)]]


def answer_rows(root: Path, hold_out: bool, runs: int) -> list[list[str]]:
    data, _ = read(root / "squad", hold_out)
    sets, rows = {"All": data}, []
    for name, (program, openings) in FAMILIES.items():
        chosen = [
            np.flatnonzero([family(row["question"]) in openings for row in corpus.fields])
            for corpus in (data.train, data.scored)
        ]
        rules = parse_rule_set(program, folders=[EXAMPLES]).rules
        sets[name] = replace(data.select(*chosen), seeds=rules)
    for name, own in sets.items():
        folder = Settings.load().encodings
        scored, index = Documents(own.scored, folder), own.scored.index
        logits = own.kind.question.logits(scored, Settings.load().reader).of_all(scored.progress)
        spans = readers_best(index, logits)
        sums = logits[spans.firsts, 0] + logits[spans.afters - 1, 1]
        best = [found[:1] for found in by_row(index, spans[np.argsort(-sums)])]
        alone = answer_figures(best, own.scored_truth, own.scored.texts)["f1"]
        start, _, end, _ = stages(own, Documents(own.train, folder), Plan(0, 50, batch=25), runs)
        rows.append([name, f"{len(own.scored):,}", percent(alone), start, end])
    return rows


def speed_rows(root: Path) -> list[list[str]]:
    """A round beside spaCy's entity recogniser, on the same annotations."""
    import spacy
    from spacy.training import Example

    data, documents = read(root / "semeval14_laptops", hold_out=False)
    data = data.with_one_label().with_dictionary(100)
    answers = {row: data.train_truth[row] for row in range(0, len(data.train), 15)[:200]}
    said = Supervision(data.labels, data.seeds, answers)
    run_round(documents, said, kind="spans")
    started = time.perf_counter()
    model = run_round(documents, said, kind="spans", suggestions=10).model
    ours = time.perf_counter() - started
    results = [item.result for item in model.predict(data.scored, documents.cache)]

    spacy.util.fix_random_seed(0)
    started, pipeline, examples = time.perf_counter(), spacy.blank("en"), []
    pipeline.add_pipe("ner")
    for row, spans in answers.items():
        marked = pipeline.make_doc(data.train.texts[row])
        found = (marked.char_span(s["start"], s["end"], s["label"]) for s in spans)
        marked.ents = spacy.util.filter_spans(filter(None, found))
        examples.append(Example(pipeline.make_doc(marked.text), marked))
    pipeline.initialize(lambda: examples)
    for batch in spacy.util.minibatch(examples * 20, 16):
        pipeline.update(batch, drop=0.2)
    list(pipeline.pipe(data.train.texts))
    theirs = time.perf_counter() - started
    tagged = [
        [
            {"start": span.start_char, "end": span.end_char, "label": span.label_}
            for span in doc.ents
        ]
        for doc in pipeline.pipe(data.scored.texts)
    ]
    return [
        [name, f"{seconds:.1f} s", percent(micro_figures(found, data.scored_truth)["f1"])]
        for name, seconds, found in (
            ("REGAL: the dictionary too, and ten suggestions", ours, results),
            ("spaCy's `ner` from scratch, 20 epochs", theirs, tagged),
        )
    ]


def main() -> None:
    arguments = read_arguments(__doc__)
    common = {"root": arguments.folder, "hold_out": arguments.hold_out, "runs": arguments.runs}

    tables = {}
    if not arguments.hold_out:
        tables["span-round"] = table(["", "Train and label", "F1"], speed_rows(arguments.folder))
    with process_pool() as pool:
        multilabel, answers = (
            pool.submit(rows, **common) for rows in (multilabel_rows, answer_rows)
        )
        spans = list(pool.map(partial(span_row, **common), SPAN_SETS))
        measure = partial(measure_span_scores, root=arguments.folder, hold_out=arguments.hold_out)
        span_scores = [row for rows in pool.map(measure, SPAN_SETS) for row in rows]
    later = ["+ 100 decisions", "+ annotations"]
    header = ["Set", "Plain matching", "Dictionary", *later, "Annotations alone", "Accepted, %"]
    tables["spans"] = table(header, spans)
    header = ["Set", "Supervision", "Rows right, %", "Mean score, %", "Calibration error"]
    tables["span-scores"] = table(
        [*header, f"Kept at {MIN_SCORE}", "Of those right, %"], span_scores
    )
    tables["multilabel"] = table(["Set", "Label names", *later, "Accepted, %"], multilabel.result())
    header = ["Questions", "Scored", "The reader alone", "REGAL", "+ 50 annotations"]
    tables["answers"] = table(header, answers.result())
    for name, text in tables.items():
        print(text, end="\n\n")
        if not arguments.hold_out:
            replace_section(name, text)


if __name__ == "__main__":
    main()
