"""Regular expressions, within limits of size and time."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import regex

from regal_core.arrays import Mask
from regal_core.errors import LimitError, RuleError
from regal_core.rules.query import Cost, Term
from regal_core.rules.spans import Spans, check_count, spans_at

if TYPE_CHECKING:
    from regal_core.rules.matcher import Matcher

MAX_LENGTH = 2000
MAX_REPEATS = 100_000
_LEAST_SECONDS = 1
_SECONDS_A_CHARACTER = 1e-6
_MATCHES_AT_ONCE = 100_000

_COUNT = regex.compile(r"(\))?\{(\d+)[,}]")
_VERBOSE = regex.compile(r"\(\?[a-zA-Z\d]*x|\(\?#")


@dataclass(frozen=True)
class Regex(Term):
    """Reads the untouched text. White space at either end of a match is left out."""

    pattern: str
    cost = Cost.SCAN

    @classmethod
    def of(cls, pattern: str) -> Regex:
        if len(pattern) > MAX_LENGTH:
            raise RuleError(f"the regex is longer than {MAX_LENGTH:,} characters. Split it.")
        # Counted repeats are unrolled in memory. Comments and free spacing could hide them.
        if hidden := _VERBOSE.search(pattern):
            raise RuleError("a regex cannot have comments or the x flag.", hidden.start() + 1)
        counts = [(bool(group), int(count)) for group, count in _COUNT.findall(pattern)]
        of_groups = math.prod(max(1, count) for is_group, count in counts if is_group)
        if of_groups * (sum(n for is_group, n in counts if not is_group) or 1) > MAX_REPEATS:
            raise RuleError(f"the regex's counted repeats multiply to over {MAX_REPEATS:,}.")
        try:
            regex.compile(pattern)
        except regex.error as error:
            found = vars(error)
            raise RuleError(f"bad regex: {found['msg']}.", (found["pos"] or 0) + 1) from None
        except RecursionError, ValueError, KeyError, RuntimeError:
            raise RuleError("bad regex: it is nested too deep, or its flags clash.") from None
        return cls(pattern)

    @property
    def groups(self) -> int:
        return regex.compile(self.pattern).groups

    def find(self, matcher: Matcher, rows: Mask) -> Spans:
        return Spans.union(self.captures(matcher, rows, groups=0))

    def captures(self, matcher: Matcher, rows: Mask, groups: int) -> list[Spans]:
        """The whole matches, then each group's part in them."""
        found: list[tuple[int, ...]] = []
        blocks, count = [np.empty((0, 2 * groups + 3), np.int64)], 0
        matches = self._scan(matcher, rows, groups)
        while found := list(islice(matches, _MATCHES_AT_ONCE)):
            check_count(count := count + len(found), matcher.index)
            blocks.append(np.array(found, np.int64))
        row, *edges = np.concatenate(blocks).T
        spans = [spans_at(matcher.index, row, *edges[2 * n : 2 * n + 2]) for n in range(groups + 1)]
        return [part[spans[0].ends > 0] for part in spans]

    def _scan(self, matcher: Matcher, rows: Mask, groups: int) -> Iterator[tuple[int, ...]]:
        compiled, texts = regex.compile(self.pattern), matcher.corpus.texts
        # Each text earns time as it is reached, so a runaway is stopped about a second in.
        spare, last = float(_LEAST_SECONDS), time.thread_time()
        try:
            for row in np.flatnonzero(rows).tolist():
                earned = _SECONDS_A_CHARACTER * (len(texts[row]) + 20)
                now = time.thread_time()
                spare, last = min(spare - (now - last), _LEAST_SECONDS) + earned, now
                for match in compiled.finditer(texts[row], timeout=max(spare, 0)):
                    spare += 5 * _SECONDS_A_CHARACTER
                    yield (row, *sum(match.regs[: groups + 1], ()))
        except TimeoutError, MemoryError:
            raise LimitError(
                "its regex takes too long. A repeat inside a repeat, such as (a+)+, often does."
            ) from None
