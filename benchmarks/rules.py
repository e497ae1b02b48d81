"""The rule languages: speed beside Snorkel, and MANTRA's example program on laptop reviews.

python benchmarks/rules.py DATA_DIR PROGRAM.tal
"""

import argparse
import statistics
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from snorkel.labeling import LabelingFunction, PandasLFApplier

from regal_core.corpus.corpus import Corpus
from regal_core.corpus.readers import read_table
from regal_core.denoise.label_matrix import LabelMatrix
from regal_core.documents import Documents
from regal_core.kinds.protocol import Supervision
from regal_core.round import apply_rules
from regal_core.rules.knowledge.dictionaries import read_terms
from regal_core.rules.library import Library, read_source
from regal_core.rules.matcher import Matcher
from regal_core.rules.query_parser import parse_query
from regal_core.rules.rule import OWN_LABEL, Rule, program_query
from regal_core.rules.rules_file import parse_rules
from regal_core.rules.source import Source
from report import replace_section, table
from timing import seconds

QUERIES = [
    "the",
    "s*",
    '"prime minister"',
    "oil AND price* AND NOT (crude OR barrel)",
    "the NEAR/10 of",
    "(the NEAR/5 a) BEFORE/20 (of NEAR/3 in)",
    "the NEAR/s to",
    "^the",
]


def keyword_rules(texts):
    counts = Counter(word for text in texts for word in set(text.lower().split()) if word.isalpha())
    words = [word for word, _ in counts.most_common(400)][100:]

    def ours():
        rules = parse_rules("\n".join(f"{word} => A" for word in words))
        LabelMatrix.build(Matcher(Corpus(texts)), rules, {}, ["A", "B"])

    def has(x, word):
        # The cheapest way to write one. It also matches inside longer words.
        return 0 if word in x.text.lower() else -1

    functions = [LabelingFunction(word, has, resources={"word": word}) for word in words]
    frame = pd.DataFrame({"text": texts})
    peer = seconds(lambda: PandasLFApplier(functions).apply(frame, progress_bar=False))
    own = seconds(ours, repeats=3)
    return [
        ["300 keyword rules, with building the index", f"{own:.2f} s"],
        ["The same with Snorkel's `PandasLFApplier`", f"{peer:.1f} s, {peer / own:.0f} times that"],
    ]


def single_queries(corpus):
    matcher = Matcher(corpus)
    first = seconds(lambda: matcher.rows(parse_query("a NEAR/s an")))
    taken = {query: seconds(lambda q=query: matcher.rows(parse_query(q))) for query in QUERIES}
    slowest = max(taken, key=taken.get)
    return [
        [
            f"One indexed query, median of {len(taken)}",
            f"{statistics.median(taken.values()) * 1000:.0f} ms",
        ],
        [f"The slowest, `{slowest}`", f"{taken[slowest] * 1000:.0f} ms"],
        ["Finding offsets and sentences, once for a corpus", f"{first:.2f} s"],
        ["A regex, `/\\$\\d+/`", f"{seconds(lambda: matcher.rows(parse_query(_MONEY))):.2f} s"],
    ]


_MONEY = r"/\$\d+/"


def dictionaries(corpus):
    """Terms of one to three words that are drawn from the corpus, so every one of them matches."""
    random, terms = np.random.default_rng(0), {}
    while len(terms) < 100_000:
        words = corpus.texts[random.integers(len(corpus))].lower().split()
        start = random.integers(len(words))
        terms[" ".join(words[start : start + random.integers(1, 4)])] = None
    rows, taken = [], {}
    for size in (100, 100_000):
        library = Library([Source.of("terms", "\n".join(list(terms)[:size]))])

        def whole(library=library):
            read_terms.cache_clear()
            Matcher(Corpus(corpus.texts)).rows(parse_query("dict:terms", library))

        def warm(library=library):
            Matcher(corpus).rows(parse_query("dict:terms", library))

        taken[size] = seconds(whole, repeats=5), seconds(warm, repeats=5)
        rows.append(
            [
                f"A dictionary of {size:,} terms, with reading it and building the index",
                f"{taken[size][0]:.2f} s, of which matching is {taken[size][1] * 1000:.0f} ms",
            ]
        )
    return rows


def aspects(folder, program, split):
    data = read_table(folder / "semeval14_laptops" / f"{split}.jsonl.gz")
    truth = {
        (row, span["start"], span["end"], span["label"])
        for row, record in enumerate(data.records)
        for span in record["spans"]
    }
    printed = read_source(program)
    for suffix in ("SPACY", "NLTK", "STANFORD", "ALLEN"):
        source = Source.of(printed.file_name, printed.text.replace("SPACY", suffix))
        rule = Rule.of(program_query(source), OWN_LABEL, Library([source], [program.parent]))
        found = []
        with tempfile.TemporaryDirectory() as cache:

            def run(rule=rule, found=found, cache=cache):
                supervision = Supervision([], [rule], may_add_labels=True)
                found[:] = apply_rules(Documents(data.corpus(), cache), supervision, kind="spans")

            cold, warm = seconds(run), seconds(run)
        marked = {
            (row, *span.values()) for row, item in enumerate(found) for span in item.result or []
        }
        placed = len({span[:3] for span in marked} & {span[:3] for span in truth})
        shares = [n / len(of) for n in (placed, len(marked & truth)) for of in (marked, truth)]
        yield [f"`{suffix}`", *(f"{100 * x:.1f}" for x in shares), f"{cold:.1f} s", f"{warm:.2f} s"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("program", type=Path)
    arguments = parser.parse_args()
    corpus = read_table(arguments.folder / "agnews" / "train.jsonl.gz").corpus()
    rows = [*keyword_rules(corpus.texts), *single_queries(corpus), *dictionaries(corpus)]
    replace_section("matching", table(["Work", "Time"], rows))
    columns = ["Classifier", "Precision", "Recall", "With polarity: precision", "Recall"]
    rows = list(aspects(arguments.folder, arguments.program, "test"))
    replace_section("aspects", table([*columns, "First run", "Cached"], rows))


if __name__ == "__main__":
    main()
