"""What this process may use of its machine."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache


@cache
def thread_count() -> int:
    """OMP_NUM_THREADS, or else the cores that affinity and a container's CPU limit allow."""
    if (chosen := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(chosen):
        return int(chosen)
    import joblib

    return int(joblib.cpu_count())


@cache
def has_gpu() -> bool:
    # Importing torch takes seconds, which a machine with no driver is spared.
    if not shutil.which("nvidia-smi"):
        return False
    import torch

    return torch.cuda.is_available()


@contextmanager
def one_thread() -> Iterator[None]:
    """For small products in torch, whose threads stall when another process takes a core."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
