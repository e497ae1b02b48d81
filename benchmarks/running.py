"""The arguments and the processes of a benchmark that runs on many sets."""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import joblib

from regal_core.corpus.readers import read_table


def read_arguments(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument(
        "--hold-out", action="store_true", help="score training rows, and only print"
    )
    return parser.parse_args()


def classification_sets(folder: Path) -> list[Path]:
    """Largest first, and without those that hold only published votes."""
    files = sorted(folder.glob("*/test.jsonl.gz"), key=lambda path: -path.stat().st_size)
    own = (path for path in files if not path.parent.name.startswith("wrench_"))
    return [path.parent for path in own if "label" in read_table(path).columns]


def process_pool() -> ProcessPoolExecutor:
    # One thread for each of several sets is faster than all threads on each in turn.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    return ProcessPoolExecutor(joblib.cpu_count(), get_context("spawn"))
