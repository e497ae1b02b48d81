"""Synonyms by sense, read straight from WordNet's database files."""

import os
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from regal_core.errors import MissingToolError, RuleError

_FILES = {"n": "noun", "v": "verb", "a": "adj", "s": "adj", "r": "adv"}
_SENSE = re.compile(r"(.+?)(?:[.#]([nvasr]))?(?:[.#](\d{1,3}))?")


class Sense(NamedTuple):
    word: str
    part: str
    """n, v, a or r. Empty for every part of speech."""
    number: int

    @classmethod
    def of(cls, written: str) -> Sense:
        """
        >>> Sense.of("car.n.02"), Sense.of("Hard drive")
        (Sense(word='car', part='n', number=2), Sense(word='hard_drive', part='', number=1))
        """
        found = _SENSE.fullmatch("_".join(written.lower().split()))
        if not found:
            raise RuleError('name a word or a sense, such as "car" or "car.n.01".')
        return cls(found[1], found[2] or "", int(found[3] or 1))


def synonyms(sense: Sense) -> list[str]:
    folder = Path(os.environ.get("WNSEARCHDIR") or "/usr/share/wordnet")
    words, known = [], []
    for part in [sense.part] if sense.part else "nvar":
        entry = re.search(
            rf"^{re.escape(sense.word)} \w (\d+) .*", _read(folder, f"index.{_FILES[part]}"), re.M
        )
        # An entry ends with where each sense starts in the data file.
        places = [int(place) for place in entry[0].split()[-int(entry[1]) :]] if entry else []
        for number, place in enumerate(places, 1):
            data = _read(folder, f"data.{_FILES[part]}")
            line, _, gloss = data[place : data.index("\n", place)].partition("|")
            known.append(f"{sense.word}.{part}.{number:02} ({gloss.split(';')[0].strip()})")
            if number == sense.number:
                fields = line.split()
                words += fields[4 : 4 + 2 * int(fields[3], 16) : 2]
    if not words:
        senses = f" It has: {'; '.join(known[:12])}." if known else ""
        raise RuleError(f'WordNet has no such sense of "{sense.word}".{senses}')
    return [word.partition("(")[0].replace("_", " ") for word in words]


@cache
def _read(folder: Path, name: str) -> str:
    try:
        return (folder / name).read_bytes().decode("latin-1")
    except OSError:
        raise MissingToolError(
            f"#synonym needs WordNet, which is not in {folder}. Install it with "
            "`apt-get install wordnet-base`, or set WNSEARCHDIR to the folder that has index.noun."
        ) from None
