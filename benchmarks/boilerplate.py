"""Tickets as they really arrive: python benchmarks/boilerplate.py DIR

All but seven classes of the set in DIR become "Other". It is then run as it is, and again with
model-written greetings, signatures, notices, quoted replies and markup around each text.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from regal_backend.settings import Settings
from regal_core.assess.labelled_set import LabelledSet
from regal_core.assess.simulation import Plan, simulate
from regal_core.corpus.corpus import Corpus
from regal_core.corpus.tokens import tokenize
from regal_core.documents import Documents
from report import replace_section, table

KEPT_CLASSES = 7
GREETINGS = ["", "Hello,\n", "Hi team,\n\n", "Dear Support,\n\n"]
SIGN_OFFS = ["", "\n\nKind regards,\nCustomer {n}\nPhone 555-{n}", "\n\nSent from my phone"]
NOTICES = [
    "",
    "\n\nThis message is confidential and meant only for the account holder named above.",
    " Your request {n} was received through the card and transfer help centre of the app.",
]
QUOTES = ["", "\n\nOn 3 March, at 10:{m}, Support wrote:\n> {other}", "\n\n> {other}\n> Thanks"]


def dressed(corpus: Corpus, seed: int) -> Corpus:
    random = np.random.default_rng(seed)
    texts = []
    for text in corpus.texts:
        other = " ".join(corpus.texts[random.integers(len(corpus))].split())
        slots = {"n": random.integers(1000, 9999), "m": random.integers(10, 59), "other": other}
        greeting, *after = (random.choice(p) for p in (GREETINGS, SIGN_OFFS, NOTICES, QUOTES))
        mail = greeting + text + "".join(after).format(**slots)
        as_html = f'<div style="font: 12px serif">{mail.replace(chr(10), "<br>")}</div>'
        texts.append(as_html if random.random() < 0.2 else mail)
    return Corpus(texts)


def main() -> None:
    data = LabelledSet.read(Path(sys.argv[1]))
    kept = np.sort(np.random.default_rng(0).choice(len(data.labels), KEPT_CLASSES, replace=False))
    names = [data.labels[number] for number in kept]
    clean = replace(
        data,
        labels=[*names, "Other"],
        train_truth=[name if name in names else "Other" for name in data.train_truth],
        scored_truth=[name if name in names else "Other" for name in data.scored_truth],
    )
    mail = replace(clean, train=dressed(clean.train, 1), scored=dressed(clean.scored, 2))
    rows = []
    for name, version in {"As it is": clean, "With boilerplate": mail}.items():
        documents = Documents(version.train, Settings.load().encodings)
        points = list(simulate(version, documents, Plan(60, 100, batch=20)))
        decided = [point for point in points if not point.annotations][-1]
        pairs = zip(documents.content.texts, clean.train.texts, strict=True)
        restored = np.mean([tokenize(found) == tokenize(original) for found, original in pairs])
        scores = (f"{100 * p.figures['macro_f1']:.1f}" for p in (points[0], decided, points[-1]))
        rows.append([name, f"{100 * restored:.1f}", *scores])
        print(rows[-1], "; ".join(map(str, decided.verdicts)), flush=True)
    header = ["", "Texts restored, %", "Label names", "+ 60 decisions", "+ 100 annotations"]
    replace_section("boilerplate", table(header, rows))


if __name__ == "__main__":
    main()
