"""Timing work, and the rows that report it."""

import statistics
import time

HEADER = ["Work", "REGAL", "Peer", "Its figure", "Ratio"]


def seconds(work, *arguments, repeats: int = 1) -> float:
    taken = []
    for _ in range(repeats):
        started = time.perf_counter()
        work(*arguments)
        taken.append(time.perf_counter() - started)
    return statistics.median(taken)


def figure(value: float, unit: str = "s") -> str:
    if unit == "s" and value < 0.1:
        value, unit = 1000 * value, "ms"
    return f"{value:,.{0 if value >= 10 else 1 if value >= 1 else 2}f} {unit}".strip()


def compared(work: str, ours: float, peer: str = "", theirs: float = 0, unit: str = "s"):
    beside = [peer, figure(theirs, unit), f"{theirs / ours:,.1f}×"] if peer else [""] * 3
    print(row := [work, figure(ours, unit), *beside], flush=True)
    return row
