"""How the library's and the command line's times grow with the corpus. A part of `speed.py`."""

import json
import os
import resource
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

from mixed_texts import mixed_texts
from regal_backend.resources import EXAMPLES
from regal_backend.settings import Settings
from regal_core.assess.assessment import assess
from regal_core.assess.labelled_set import LabelledSet
from regal_core.corpus.table import Table
from regal_core.documents import Documents
from regal_core.exports import Export
from regal_core.inputs import read_inputs
from regal_core.kinds.protocol import Supervision
from regal_core.round import apply_rules, run_round
from regal_core.rules.query_parser import parse_query
from regal_core.rules.rules_file import read_rules
from report import table
from timing import figure, seconds

SIZES = (1000, 25_000, 250_000)
_MILLION = 1_000_000
_QUERY = "oil NEAR/5 (price* OR barrel) AND NOT crude"


def prepare(folder: Path, size: int, scratch: Path) -> None:
    texts, labels = mixed_texts(LabelledSet.read(folder / "agnews"), size, scratch / "encodings")
    rows = ({"text": t, "label": labels[n] if n < 200 else None} for n, t in enumerate(texts))
    (scratch / "data.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def classification(folder: Path, size: int, scratch: Path) -> dict[str, float]:
    inputs = read_inputs(scratch / "data.jsonl", [folder / "agnews" / "seeds.rules"])
    documents, said, kept = Documents(inputs.corpus, scratch / "encodings"), inputs.supervision, []

    def train() -> None:
        kept[:] = [run_round(documents, said, suggestions=10, to_annotate=60)]

    found = {"Classes: first round": seconds(train), "Classes: warm round": seconds(train)}
    [outcome] = kept
    found["Assessing"] = seconds(assess, documents, outcome)
    found["Search"] = seconds(documents.matcher.rows, parse_query(_QUERY))
    told = outcome.predictions, said.labels, said.rules, outcome.fit.chances
    export = Export(inputs.table, documents, outcome.kind, *told)
    found["Export to Parquet"] = seconds(export.write, scratch / "out.parquet")
    found["Memory for those"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    if size < _MILLION:
        several = replace(said, annotations={n: [own] for n, own in said.annotations.items()})
        found["Several labels: warm round"] = seconds(
            lambda: run_round(documents, several, kind="multilabel", suggestions=10)
        )
        program = Supervision([], read_rules(EXAMPLES / "amounts.tal"), may_add_labels=True)
        found["TAL, `amounts.tal`"] = seconds(lambda: apply_rules(documents, program, kind="spans"))
    return found


def places(folder: Path, size: int, scratch: Path) -> dict[str, float]:
    """On a few texts repeated, which the cache reads once."""
    found, encodings = {}, Settings.load().encodings
    for name, kind in (("recipes", "spans"), ("notices", "answers")):
        path = EXAMPLES / f"{name}.jsonl"
        inputs = read_inputs(path, [path.with_suffix(".rules")], kind=kind)
        run_round(Documents(inputs.corpus, encodings), inputs.supervision, kind=kind)
        corpus = inputs.corpus.select(row % len(inputs.corpus) for row in range(size))
        documents, kept = Documents(corpus, encodings), []

        def train(documents=documents, said=inputs.supervision, kind=kind, kept=kept) -> None:
            kept.append(run_round(documents, said, kind=kind, suggestions=10))

        found[f"{kind.title()}: first round"] = seconds(train)
        export = Export(
            Table(name, corpus.fields), documents, kept[0].kind, kept[0].predictions, [], []
        )
        found[f"{kind.title()}: export to CoNLL"] = seconds(export.write, scratch / "out.conll")
    return found


def commands(folder: Path, size: int, scratch: Path) -> dict[str, float]:
    def run(*arguments) -> None:
        command = [Path(sys.executable).with_name("regal"), *arguments]
        variables = os.environ | {"MODEL_DIR": str(scratch)}
        subprocess.run(command, env=variables, check=True, capture_output=True)

    data, rules = scratch / "data.jsonl", ["--rules", folder / "agnews" / "seeds.rules"]
    return {
        "`regal search`": seconds(run, "search", data, _QUERY),
        "`regal label`": seconds(run, "label", data, *rules, "-o", scratch / "out.csv"),
    }


def scaling_table(folder: Path) -> str:
    by_size = {}
    for size in (*SIZES, _MILLION):
        steps = (prepare, classification, *((places, commands) if size < _MILLION else ()))
        by_size[size] = {}
        with tempfile.TemporaryDirectory() as scratch:
            for step in steps:
                # A process for each, so that none finds what another has left in memory.
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    by_size[size] |= pool.submit(step, folder, size, Path(scratch)).result() or {}
        print(size, by_size[size], flush=True)
    return growth_table(by_size)


def growth_table(by_size: dict[int, dict[str, float]]) -> str:
    """The last column is for ten times the data."""
    rows = []
    for work in by_size[SIZES[0]]:
        unit = "GB" if "emory" in work else "s"
        cells = [figure(own[work], unit) if work in own else "" for own in by_size.values()]
        rows.append([work, *cells, f"{by_size[SIZES[2]][work] / by_size[SIZES[1]][work]:.1f}×"])
    return table(["Documents", *(f"{size:,}" for size in by_size), "250,000 against 25,000"], rows)
