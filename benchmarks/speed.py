"""Speed beside the peers, and scaling: python benchmarks/speed.py DIR [PART…]

DIR holds the sets agnews and imdb. Each part rewrites its table in
docs/benchmarks.md. Run it on a machine that is otherwise idle.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import tracemalloc
from itertools import count
from pathlib import Path

import numpy as np
from scipy import sparse

import live
import scaling
from regal_backend.demo.local_studio import free_port
from regal_backend.jobs.queue import Channel, Jobs, connect_redis
from regal_backend.jobs.shards import Orders
from regal_backend.jobs.supervisor import Supervisor
from regal_backend.processes import Child, python_module
from regal_backend.settings import Settings
from regal_backend.store import ProjectStore
from regal_core.assess.labelled_set import LabelledSet
from regal_core.corpus.corpus import Corpus
from regal_core.corpus.readers import read_table
from regal_core.denoise.accuracy_model import AccuracyModel
from regal_core.denoise.denoisers import denoise
from regal_core.denoise.label_matrix import ABSTAIN, LabelMatrix
from regal_core.documents import Documents
from regal_core.encoder.text_encoder import WINDOW_TOKENS, prefix_for, shared_encoder
from regal_core.kinds.protocol import Supervision
from regal_core.options import ENGLISH_ENCODER
from regal_core.readings import Reading
from regal_core.round import run_round
from report import replace_section, table
from timing import HEADER, compared, seconds


def encoding(folder: Path):
    from sentence_transformers import SentenceTransformer

    peer, ours = SentenceTransformer(ENGLISH_ENCODER), shared_encoder(ENGLISH_ENCODER)
    peer.max_seq_length = WINDOW_TOKENS
    for name, size, length in (("agnews", 1000, "short"), ("imdb", 250, "long")):
        texts = read_table(folder / name / "test.jsonl.gz").texts()[:size]
        prefixed = [prefix_for(ENGLISH_ENCODER) + text for text in texts]
        peer.encode(prefixed[:8])
        theirs, own = seconds(peer.encode, prefixed), seconds(ours.encode, texts)
        yield compared(f"Encoding {size:,} {length} texts", own, "sentence-transformers", theirs)


def warm_round(folder: Path):
    """Each of ten rounds has one more verdict and ten more annotations than the last."""
    import pandas as pd
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from snorkel.labeling import LabelingFunction, PandasLFApplier
    from snorkel.labeling.model import LabelModel

    data = LabelledSet.read(folder / "agnews")
    documents, texts = Documents(data.train, Settings.load().encodings), data.train.texts
    first = run_round(documents, Supervision(data.labels, data.seeds), suggestions=300)
    rules = [*data.seeds, *(item.rule for item in first.suggestions)][:300]

    def ours(step: int) -> None:
        annotations = dict(enumerate(data.train_truth[: 10 * step]))
        said = Supervision(data.labels, rules[: 290 + step], annotations)
        run_round(documents, said, suggestions=10, to_annotate=60)

    def vote(x, words: str, label: int) -> int:
        return label if words in x.text.lower() else ABSTAIN

    def snorkel() -> None:
        known = ({"words": r.text.strip('"'), "label": data.labels.index(r.label)} for r in rules)
        functions = [LabelingFunction(str(n), vote, own) for n, own in enumerate(known)]
        votes = PandasLFApplier(functions).apply(pd.DataFrame({"text": texts}), progress_bar=False)
        model = LabelModel(len(data.labels), verbose=False)
        model.fit(votes, progress_bar=False)
        labels, features = model.predict(votes), TfidfVectorizer().fit_transform(texts)
        LogisticRegression().fit(features[labels >= 0], labels[labels >= 0]).predict(features)

    ours(0)
    own = np.mean([seconds(ours, step) for step in range(1, 11)])
    work = f"A warm round, {len(texts):,} texts, {len(rules)} rules"
    yield compared(work, own, "Snorkel and TF-IDF", seconds(snorkel))


def denoising(folder: Path):
    from snorkel.labeling.model import LabelModel

    random, rows, rules, classes = np.random.default_rng(0), 100_000, 500, 4
    truth, owners = random.integers(classes, size=rows), np.arange(rules) % classes
    fired = random.random((rows, rules), np.float32) < np.where(
        truth[:, None] == owners, 0.016, 0.001
    )
    matches, dense = sparse.csc_array(fired, dtype=np.float32), np.where(fired, owners, ABSTAIN)

    def ours() -> None:
        matrix = LabelMatrix(matches, owners, np.full(rows, ABSTAIN), classes, range(rules))
        denoise(matrix, AccuracyModel())

    def snorkel() -> None:
        model = LabelModel(classes, verbose=False)
        model.fit(dense, progress_bar=False)
        model.predict_proba(dense)

    def peak(work) -> float:
        tracemalloc.start()
        work()
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most / 1e6

    work, peer = f"Denoising {rows:,} rows, {rules} rules", "Snorkel's `LabelModel`"
    yield compared(work, seconds(ours), peer, seconds(snorkel))
    yield compared("Its memory", peak(ours), peer, peak(snorkel), "MB")


def starting(folder: Path):
    command = [str(Path(sys.executable).with_name("regal"))]
    helping = [seconds(subprocess.check_output, [*command, "--help"]) for _ in range(5)]
    yield compared("`regal --help`", float(np.median(helping)))
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "log").open("wb") as log:
        port, started = free_port(), time.perf_counter()
        server = Child([*command, "serve", "--port", str(port)], {"MODEL_DIR": scratch}, log)
        live.wait_for(lambda: live.is_up(f"http://127.0.0.1:{port}"))
        yield compared("`regal serve`, until `/health` answers", time.perf_counter() - started)
        server.stop()


def workers(folder: Path):
    texts = read_table(folder / "agnews" / "test.jsonl.gz").texts()
    with tempfile.TemporaryDirectory() as scratch:
        settings, projects = Settings(MODEL_DIR=scratch), count(1)
        jobs, started = Jobs(connect_redis(settings, 5), Channel.ENCODE), []

        def encode(size: int) -> None:
            orders = Orders(ProjectStore(settings.model_dir, next(projects)))
            orders.place([Reading("vectors", ENGLISH_ENCODER, Corpus(texts[:size]))], "", "all")
            orders.hand_out(jobs)
            live.wait_for(lambda: not orders.names)

        taken, variables = [], {"MODEL_DIR": scratch, "OMP_NUM_THREADS": "1"}
        with Supervisor(settings, workers=False):
            for _ in range(2):
                started.append(
                    Child(python_module("regal_backend.jobs.worker", "encode"), variables)
                )
                live.wait_for(lambda: jobs.worker_count() == len(started))
                # Lets each load the encoder.
                encode(500 * len(started))
                taken.append(seconds(encode, 4000))
            for worker in started:
                worker.stop()
    yield compared("4,000 texts on two one-thread workers", taken[1], "one such worker", taken[0])


def main() -> None:
    parts = {
        "library": lambda folder: table(
            HEADER,
            [
                row
                for own in (encoding, warm_round, denoising, starting, workers)
                for row in own(folder)
            ],
        ),
        "live": lambda folder: table(HEADER, live.beside_peers(folder)),
        "live-scaling": live.scaling_table,
        "scaling": scaling.scaling_table,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}. By default, all")
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        print(text := parts[name](arguments.folder), flush=True)
        replace_section(name, text)


if __name__ == "__main__":
    main()
