"""Progress bars and remarks. They go to standard error, which leaves the output clean."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from regal_core.progress import Progress


def remark(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def remark_sources(written: str, sources: Iterable[str]) -> None:
    shares = ", ".join(f"{source} {count:,}" for source, count in Counter(sources).most_common())
    remark(f"Wrote {written}. Rows by source: {shares}.")


def printable(text: str) -> str:
    """A text could otherwise move the terminal's cursor, or set its title."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    from rich import progress
    from rich.console import Console

    columns = [
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    ]
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, disable=not console.is_terminal) as bars:
        steps: dict[str, progress.TaskID] = {}

        def report(step: str, done: int, total: int) -> None:
            if step not in steps:
                steps[step] = bars.add_task(step)
            bars.update(steps[step], completed=done, total=total)

        yield report
